"""The folders `environments/` and `examples/`: beside the package in a clone, and within it once it is installed."""

import re
from pathlib import Path

from banditmeta._support.checks import suggest
from banditmeta._support.files import write_atomically
from banditmeta._support.outputs import Outputs

_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "bundled_files" if (_PACKAGE / "bundled_files").is_dir() else _PACKAGE.parent


def bundled(folder: str) -> dict[str, Path]:
    """Its files by their names, such as `low-rank` and `softmax-policy`."""
    files = (path for path in (FOLDER / folder).iterdir() if path.suffix in (".py", ".toml"))
    return {name_of(path.name): path for path in sorted(files)}


def name_of(file: str) -> str:
    return re.sub(r"\.(py|toml)$", "", Path(file).name.lower()).replace("_", "-")


def about(path: Path) -> str:
    """The first sentence of a file's opening comment or docstring."""
    opening = path.read_text("utf-8").partition("\n")[0].strip('#" ')
    return re.split(r"(?<=[.?])(?<!al\.) ", opening)[0]


def copy_out(name: str, folder: Path) -> list[Path]:
    """Write an example or an environment into `folder`, with the plug-ins that it names. No edit is ever lost."""
    folders = ["examples", "environments"] if name.endswith(".toml") else ["environments", "examples"]
    known = bundled(folders[0]) | bundled(folders[1])  # One name, `shared-mean`, is in both.
    source = known.get(name_of(name))
    if source is None:
        raise ValueError(f"there is no example {name!r}; {suggest(name, known)}")
    plug_ins = re.findall(r'kind = "(\w+\.py):', source.read_text("utf-8"))
    contents = {file: source.with_name(file).read_bytes() for file in [source.name, *plug_ins]}
    Outputs(folder, "example").check(contents=contents)
    for file, content in contents.items():
        if not (folder / file).is_file() or (folder / file).read_bytes() != content:
            write_atomically(folder / file, content)
    return [folder / file for file in contents]
