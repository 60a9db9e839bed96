"""Atomic writes, and the versioned JSON that priors, agents and studies are stored in."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

import numpy as np

FilePath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")

#: The newest version of each stored format. Every older one must stay readable.
VERSIONS = {"prior": 3, "agent": 4, "study": 1, "piece": 3}


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Leave either the old file or the whole new one, with the old one's mode, whatever stops the process."""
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
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def write_atomically(path: FilePath, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


class MissingFileError(FileNotFoundError, ValueError):
    """Bad input raises `ValueError`, and a missing file `FileNotFoundError`. This is both."""


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise ValueError(f"a {type(value).__name__} cannot be stored as JSON")


def dump_document(kind: str, body: Mapping[str, Any], version: int | None = None) -> bytes:
    document = {"format": f"banditmeta-{kind}", "version": version or VERSIONS[kind], **body}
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


def save_document(kind: str, body: Mapping[str, Any], path: FilePath, version: int | None = None) -> None:
    write_atomically(path, dump_document(kind, body, version))


def load_document(kind: str, path: FilePath, build: Callable[[dict[str, Any]], T]) -> T:
    try:
        content = Path(path).expanduser().read_bytes()
    except FileNotFoundError as error:
        raise MissingFileError(error.errno, error.strerror, os.fspath(path)) from None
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
