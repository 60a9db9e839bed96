"""What reproduces a run, told without the folders of the machine that it ran on."""

import re
import shlex
from pathlib import PureWindowsPath
from typing import Any

from banditmeta.studies.store import Manifest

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


def as_call(settings: Any) -> str:
    """A described part, as the Python call that makes it. Settings that are None or empty are left out."""
    if not isinstance(settings, dict) or "class" not in settings:
        return text if len(text := repr(without_folders(settings))) <= 200 else text[:200] + "…"
    if settings["class"] == "TaskLogs":
        return "logs"
    # An algorithm's None means that it is told, which is not always its default.
    given = {
        k: v
        for k, v in settings.items()
        if k != "class" and (v not in (None, []) or k in ("mean_std", "task_std", "noise"))
    }
    return f"{settings['class']}({', '.join(f'{key}={as_call(value)}' for key, value in given.items())})"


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


def command_of(words: list[str] | None) -> str | None:
    return shlex.join(map(_portable, words)) if words else None


def recipe(manifest: Manifest, call: str | None = None) -> list[tuple[str, str]]:
    """Titled pieces of text. A run that neither a command nor a file made gets the `call`, or else its program."""
    origin = manifest.origin
    parts = {"Command": command_of(origin.get("command")), "Study file": _portable(origin.get("study_file") or "")}
    if not any(parts.values()):
        parts["In Python"] = call or _portable(origin.get("program", ""))
    given = [
        *(origin.get("command") or ()),
        origin.get("study_file") or "",
        origin.get("program", "") * ("In Python" in parts),
    ]
    if any(_portable(text) != text for text in given):
        parts["Paths"] = "Absolute paths are cut to the file's name. Run it in a folder that has those files."
    parts["Plug-in files"] = ", ".join(origin.get("plugins", ()))
    parts["Versions"] = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return [(title, text) for title, text in parts.items() if text]
