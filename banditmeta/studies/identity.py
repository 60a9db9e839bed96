"""What a result depends on: settings in readable form, and digests of data and code."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from platform import python_version
from types import FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from banditmeta._support.files import file_digest, protect
from banditmeta._version import __version__
from banditmeta.studies.plugins import local_modules

#: Of a folder that a plug-in names, this many files count.
MOST_FILES = 10_000


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """Of the code that computes results, so that a corrected fault is never hidden by a stored piece."""
    root = Path(__file__).parents[1]
    files = sorted(path for path in root.rglob("*.py") if path.parent.name not in ("cli", "report"))
    return digest([path.read_text(encoding="utf-8") for path in files])


@cache
def package_versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("numpy", "scipy", "numba", "pandas", "pyarrow")}
    return {"banditmeta": __version__, "python": python_version(), **packages}


class Identity:
    """A part's `settings` as JSON values, the user's `modules` behind it, and a `key` that changes with either.

    If the part has a `dataset`, that is loaded and counts too. Otherwise any file or folder that it names does.
    """

    def __init__(self, part: object) -> None:
        self._code: list[object] = []
        self._paths: set[Path] = set()
        self._open: set[int] = set()
        self.settings = self._describe(part)
        data = self._describe(getattr(part, "dataset", None))
        self.modules: list[ModuleType] = local_modules(self._code)
        for path in self._paths:
            for file in [path, *(path.iterdir() if path.is_dir() and self.modules else ())]:
                protect(file, "file")
        files = [] if data else sorted(_path_digest(path) for path in self._paths if self.modules or path.is_file())
        self.key = digest([self.settings, data, files, sorted(map(_source_digest, self.modules))])

    def _describe(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | os.PathLike):
            # Unlike Path's, this `exists` takes any text without raising.
            if os.path.exists(value) and (not isinstance(value, str) or value.strip("./")):  # noqa: PTH110
                self._paths.add(Path(value))
            return os.fspath(value)
        if value is None or isinstance(value, int | float):
            return value if value is None or np.isfinite(float(value)) else repr(value)
        if isinstance(value, pd.DataFrame | pd.Series):
            try:
                hashes = pd.util.hash_pandas_object(value).to_numpy()
            except (TypeError, ValueError):  # Groups that hold lists.
                return _state_digest(value)
            return [list(map(str, getattr(value, "columns", ()))), self._describe(hashes)]
        if isinstance(value, np.ndarray):
            content = repr(value.tolist()).encode() if value.dtype.hasobject else value.ravel().view(np.uint8).data
            return f"array {value.shape} {hashlib.sha256(content).hexdigest()[:32]}"
        if id(value) in self._open:
            return "..."
        self._open.add(id(value))
        described = self._describe_compound(value)
        self._open.remove(id(value))
        return described

    def _describe_compound(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): self._describe(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            items = [self._describe(item) for item in value]
            return items if isinstance(value, list | tuple) else sorted(items, key=repr)
        if isinstance(value, type | ModuleType):
            self._code.append(value)
            return value.__name__
        if isinstance(value, FunctionType):
            self._code.append(value)
            captured = [value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())]
            return [value.__qualname__, value.__code__.co_firstlineno, self._describe(captured)]
        self._code += type(value).__mro__
        if is_dataclass(value):
            settings = {field.name: getattr(value, field.name, None) for field in fields(value)}
        elif hasattr(value, "__dict__") and local_modules([value]):
            settings = {name: item for name, item in vars(value).items() if name != "dataset"}
        else:
            settings = {"state": _state_digest(value)}
        return {"class": type(value).__name__, **self._describe(settings)}


def _source_digest(module: ModuleType) -> str:
    """Code typed into a notebook has no file. It gets a new digest each time, so its results are never stale."""
    path = Path(getattr(module, "__file__", None) or "")
    return _path_digest(path) if path.is_file() else os.urandom(16).hex()


def _state_digest(value: object) -> str:
    try:
        return str(joblib.hash(value))
    except Exception:  # What cannot be pickled cannot be recognised again: its pieces always run afresh.
        return os.urandom(16).hex()


def _path_digest(path: Path) -> str:
    """Of a file's content, or of the names, sizes and dates of a folder's files."""
    if path.is_file():
        return file_digest(path)
    files = sorted(islice(filter(Path.is_file, path.rglob("*")), MOST_FILES))
    return digest([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
