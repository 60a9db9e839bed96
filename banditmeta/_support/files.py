"""Which paths may be written, atomic writes, and the versioned JSON that priors, agents and studies are stored in."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

FilePath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")

#: The newest version of each stored format. Every older one must stay readable.
VERSIONS = {"prior": 5, "agent": 5, "study": 5, "piece": 5}
#: The names of files that are still being written, as a pattern for `glob`.
DRAFTS = f".{'[0-9a-f]' * 32}.part"
#: Seconds between tries to replace a file. Windows refuses that while another program, such as a scanner, reads it.
PAUSES = 0.01, 0.05, 0.2, 0.7

#: What each file that was read held, by its `identity`. The command line empties it for each command.
INPUTS: dict[tuple[int, ...], str] = {}


def identity(path: Path) -> tuple[int, ...]:
    """The same under any spelling of the path and through any link, and another once the file is rewritten."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def protect(path: Path, kind: str) -> None:
    """Note that a file is an input, such as the "logs" or the "prior". Only another of its kind may then replace it."""
    if path.is_file():
        INPUTS.setdefault(identity(path), kind)


def check_writable(path: FilePath, kind: str | None = None) -> None:
    """What any write needs: a new file, or an ordinary one that is neither read-only nor an input. See `outputs`."""
    target = Path(path).expanduser().resolve()
    folder = next(parent for parent in target.parents or [target] if parent.exists())
    if target.is_file() and (held := INPUTS.get(identity(target), kind)) != kind:
        fault = f"would overwrite the {held}"
    elif target.exists() and not target.is_file():
        fault = "is a folder" if target.is_dir() else "is a pipe or a device, and no ordinary file"
    elif target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        fault = "is read-only"
    elif not folder.is_dir() or not os.access(folder, os.W_OK):
        fault = f"is in {folder}, which is no folder that can be written to"
    else:
        return
    raise RefusedPathError(f"{path} {fault}; write to another place")


@contextmanager
def replacing(path: FilePath, kind: str | None = None) -> Iterator[BinaryIO]:
    """Leave either the old file or the whole new one, with the old one's mode, whatever stops the process."""
    check_writable(path, kind)
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _put_in_place(draft, target)
    except RefusedPathError:
        raise
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def _put_in_place(draft: Path, target: Path) -> None:
    for pause in PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    try:
        draft.replace(target)
    except PermissionError as error:
        raise PermissionError(error.errno, f"{error.strerror}; close it in any other program") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: FilePath, content: bytes, kind: str | None = None) -> None:
    with replacing(path, kind) as file:
        file.write(content)


class MissingFileError(FileNotFoundError, ValueError):
    """Bad input raises `ValueError`, and a missing file `FileNotFoundError`. This is both."""


class RefusedPathError(OSError, ValueError):
    """Likewise, for a path that may not be written."""


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise ValueError(f"a {type(value).__name__} cannot be stored as JSON")


def dump_document(kind: str, body: Mapping[str, Any]) -> bytes:
    document = {"format": f"banditmeta-{kind}", "version": VERSIONS[kind], **body}
    return json.dumps(document, default=_plain, allow_nan=False).encode() + b"\n"


def parse_document(kind: str, content: bytes, build: Callable[[dict[str, Any]], T], source: FilePath) -> T:
    """Check a document's format and version, and `build` its value; any fault names the `source`."""
    try:
        document = json.loads(content)
        found, version = document["format"], document["version"]
        if found == f"banditmeta-{kind}" and 1 <= version <= VERSIONS[kind]:
            return build(document)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} is damaged, or is not a banditmeta {kind}: {cause}") from None
    if found != f"banditmeta-{kind}":
        raise ValueError(f"{source} holds a {found}, not a banditmeta-{kind}")
    raise ValueError(
        f"{source} has format version {version}, and this banditmeta reads versions up to {VERSIONS[kind]}; "
        "a newer version needs a newer banditmeta"
    )


def save_document(kind: str, body: Mapping[str, Any], path: FilePath) -> None:
    write_atomically(path, dump_document(kind, body), kind)


def load_document(kind: str, path: FilePath, build: Callable[[dict[str, Any]], T]) -> T:
    try:
        content = Path(path).expanduser().read_bytes()
    except FileNotFoundError as error:
        raise MissingFileError(error.errno, error.strerror, os.fspath(path)) from None
    protect(Path(path).expanduser(), kind)
    return parse_document(kind, content, build, path)


@contextmanager
def naming(path: FilePath, *faults: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong in reading a user's file into a ValueError that names it."""
    expected: tuple[type[Exception], ...] = (ValueError, OSError, *faults)
    try:
        yield
    except expected as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def check_path(name: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name} must be a path, not {type(value).__name__}")
