"""What reproduces a run, told without the folders of the machine that it ran on."""

import re
import shlex
from pathlib import PureWindowsPath
from typing import Any

from banditmeta.study.store import Manifest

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


def command_of(words: list[str] | None) -> str | None:
    return shlex.join(map(without_folders, words)) if words else None


def recipe(manifest: Manifest, call: str | None = None) -> list[tuple[str, str]]:
    """Titled pieces of text. A run that no command made gets the `call`, or else that of its first setting."""
    parts = {
        "Command": command_of(manifest.origin.get("command")),
        "Study file": without_folders(manifest.origin.get("study_file")),
    }
    if call and not any(parts.values()):
        parts["In Python"] = call
    if not any(parts.values()):
        first = manifest.settings[0]
        methods = [
            f"        Method({name!r}, {as_call(own['learner'])}, {as_call(own['policy'])}),"
            for name, own in first.methods.items()
        ]
        options = f"    protocol={first.protocol!r}, repeats={manifest.repeats}, seed={manifest.seed},"
        lines = ["compare(", f"    {as_call(first.environment)},", "    [", *methods, "    ],", options, ")"]
        parts["In Python" + ", for the first setting" * (len(manifest.settings) > 1)] = "\n".join(lines)
    parts["Plug-in files"] = ", ".join(manifest.origin.get("plugins", ()))
    parts["Versions"] = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return [(title, text) for title, text in parts.items() if text]
