"""The checksums by which results know their data."""

import glob
import os
import re
from pathlib import Path

from banditmeta._support.files import file_digest


def checksums(path: str) -> dict[str, str]:
    """The SHA-256 of a file, under the name ""; or of each one in a folder or a pattern, by its name within that."""
    path = os.path.expanduser(path)  # noqa: PTH111
    if Path(path).is_file():
        return {"": file_digest(Path(path))}
    root = Path(re.split(r"[^/\\]*[*?[]", path)[0] if not Path(path).is_dir() else path)
    matches = [Path(path)] if Path(path).is_dir() else map(Path, glob.glob(path, recursive=True))  # noqa: PTH207
    files = sorted(file for match in matches for file in [match, *match.rglob("*")] if file.is_file())
    return {file.relative_to(root).as_posix(): file_digest(file) for file in files if not file.name.startswith(".")}
