"""What reproduces a run, told without the folders of the machine that it ran on."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

_START = r"(?:[A-Za-z]:|~|\.\.)?[/\\]"
#: The folders of a path that is absolute or leads upward: in quotes, where they may hold spaces, or bare.
_FOLDERS = re.compile(
    rf"""(?<=["']){_START}[^"'\n]*[/\\](?=[^"'\n/\\]+["'])|(?<![\w:/\\.<]){_START}(?:[^\s"'/\\]+[/\\]+)+"""
)


def without_folders(value: Any) -> Any:
    """A whole value that is such a path, or any in a text."""
    if not isinstance(value, str):
        return value
    flag, start, rest = re.match(rf"(?s)((?:[\w-]+=)?)({_START})?(.*)", value).groups()  # type: ignore[union-attr]
    is_path = start and "\n" not in rest and ": " not in rest and (start != "\\" or rest.startswith("\\"))
    return flag + PureWindowsPath(rest).name if is_path else _FOLDERS.sub("", value)


def told_apart(values: list[Any]) -> list[Any]:
    """Each without its folders, but for the last few where two paths would otherwise be one."""
    shown = list(map(without_folders, values))
    for depth in range(2, 100):
        clashes = [
            len({repr(entry) for entry, name in zip(values, shown, strict=True) if name == one}) > 1 for one in shown
        ]
        if not any(clashes):
            break
        tails = ("/".join(PureWindowsPath(str(entry)).parts[-depth:]) for entry in values)
        shown = [tail if clash else name for tail, clash, name in zip(tails, clashes, shown, strict=True)]
    return shown


def _portable(text: str) -> str:
    """A relative path stays as it is, even if it leads upward. An absolute one keeps only its file's name."""
    hidden = re.sub(r"(?<![\w/\\])\.\.(?=[/\\])", "\0up", text)
    return str(without_folders(hidden)).replace("\0up", "..")


def recipe(origin: Mapping[str, Any], versions: Mapping[str, str]) -> list[tuple[str, str]]:
    """Titled pieces of text, from what a manifest or a command knows of a run."""
    texts = {"Study file": origin.get("study_file") or "", "In Python": origin.get("program", "")}
    parts = {"From its folder": "banditmeta run FOLDER --out NEW" * ("data" in origin)}
    parts["Command"] = shlex.join(map(_portable, origin.get("command") or ()))
    parts |= {title: _portable(text) for title, text in texts.items()}
    if any(_portable(text) != text for text in [*(origin.get("command") or ()), *texts.values()]):
        parts["Paths"] = "Absolute paths are cut to the file's name. Run it in a folder that has those files."
    parts["Plug-in files"] = ", ".join(origin.get("plugins", ()))
    parts["Versions"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    return [(title, text) for title, text in parts.items() if text]
