"""The files of a report, and the check that a folder can take them."""

import re
from pathlib import Path

from banditmeta._support.files import check_writable

STUDY_FILES = re.compile(
    r"(axes|regret|gaps|spread|differences|spectrum|arrival|cumulative|sweep-\d+-(regret|rank))\.(png|pdf)"
    r"|(sweep-\d+-)?measure-\d+(-arrival|-curves)?\.(png|pdf)"
    r"|(axes|worlds|summary|curves|differences|tuned)\.csv|summary\.md|(summary|differences)\.tex|report\.html"
)
EVALUATION_FILES = re.compile(r"evaluation\.(csv|tex)|lift\.(png|pdf)|report\.html")


def check_folder(folder: Path, names: re.Pattern[str]) -> None:
    """Before any work: every file that a report would replace or remove there may be written."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file; results need a folder")
    for path in [folder / "report.html", *(folder.iterdir() if folder.is_dir() else ())]:
        if names.fullmatch(path.name):
            check_writable(path)
