"""Users' own code: loading `FILE.py:Class`, finding the modules behind it, and sending it to workers."""

import ast
import hashlib
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import invalidate_caches
from importlib.util import resolve_name
from io import BytesIO
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from banditmeta._support.checks import suggest
from banditmeta._support.files import protect
from banditmeta._support.optional import forwards

_LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_INSTALLED = [Path(folder).resolve() for folder in _LIBRARIES] + [Path(__file__).resolve().parents[1]]
#: The user's modules that each plug-in file imported, by the name of its own module.
_SIBLINGS: dict[str, list[ModuleType]] = {}


def is_reference(text: str) -> bool:
    return ".py:" in text or text.endswith(".py")


def load_class(reference: str, folder: Path) -> Any:
    return _load(reference, folder, type, "Class")


def load_function(reference: str, folder: Path) -> Any:
    return _load(reference, folder, FunctionType, "function")


def _load(reference: str, folder: Path, kind: type, word: str) -> Any:
    """Run the file, as Python would on import, and return what is named. It may import the files beside it."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise ValueError(f"write a plug-in as FILE.py:{word}, not {reference!r}")
    path = (folder / Path(file).expanduser()).resolve()
    if not path.is_file():
        raise ValueError(f"{folder / file}: there is no such file")
    protect(path, "plug-in")
    source = path.read_bytes()
    module_name = f"_plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path)
        try:
            with _importing_from(path.parent) as _SIBLINGS[module_name]:
                exec(compile(source, path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[module_name]
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            place = f"{file}, line {lines[-1]}" if lines else file
            raise ValueError(f"{place}: {type(error).__name__}: {error}") from None
    for sibling in _SIBLINGS[module_name]:
        protect(Path(sibling.__file__ or ""), "plug-in")
    found = {key: value for key, value in vars(sys.modules[module_name]).items() if isinstance(value, kind)}
    if name not in found:
        raise ValueError(f"{file} has no {word.lower()} {name!r}; {suggest(name, found)}")
    return found[name]


def run_program(source: str, path: Path) -> dict[str, Any]:
    """The names that a program sets. It imports the files beside it, even if modules of their names were loaded."""
    beside = {file.stem for file in path.parent.iterdir()}
    loaded = {name: module for name, module in sys.modules.items() if name.partition(".")[0] in beside}
    _SIBLINGS[f"before {path}"] = [module for module in loaded.values() if _is_local(module)]
    names: dict[str, Any] = {}
    invalidate_caches()
    with _importing_from(path.parent) as _SIBLINGS[str(path)]:
        try:
            exec(compile(source, path, "exec"), names)
        except Exception as error:
            raise ValueError(f"{path}: {type(error).__name__}: {error}") from None
    return names


@contextmanager
def _importing_from(folder: Path) -> Iterator[list[ModuleType]]:
    """Collect the user's modules that are imported. Other plug-ins' are set aside: two may have a `helper.py`."""
    others = {module.__name__ for modules in _SIBLINGS.values() for module in modules}
    aside = {name: sys.modules.pop(name) for name in others if name in sys.modules}
    before = set(sys.modules)
    imported: list[ModuleType] = []
    sys.path.insert(0, str(folder))
    try:
        yield imported
    finally:
        sys.path.remove(str(folder))
        new = [module for name, module in sys.modules.copy().items() if name not in before]
        imported += [module for module in new if isinstance(module, ModuleType) and _is_local(module)]
        sys.modules.update({name: module for name, module in aside.items() if name not in sys.modules})


def _is_local(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if module.__name__.startswith("_plugin_"):  # Wherever its file lies, no worker could import it by this name.
        return True
    if file is None:
        return module.__name__ == "__main__"
    path = Path(file).resolve()
    return "site-packages" not in path.parts and not any(path.is_relative_to(folder) for folder in _INSTALLED)


def local_modules(code: Iterable[object]) -> list[ModuleType]:
    """The user's own modules that these classes and functions come from, and those that they import."""
    found: list[ModuleType] = []
    waiting = list(code)
    while waiting:
        item = waiting.pop()
        if not isinstance(item, ModuleType | type | FunctionType):
            item = type(item)
        module = item if isinstance(item, ModuleType) else sys.modules.get(item.__module__)
        if module is not None and module not in found and _is_local(module):
            found.append(module)
            waiting += [*vars(module).values(), *_SIBLINGS.get(module.__name__, ()), *_imported_by(module)]
    return found


def _imported_by(module: ModuleType) -> list[ModuleType]:
    """Its packages, and the loaded modules that its source names. One that only gave a number leaves no other trace."""
    names = [module.__name__.rpartition(".")[0]]
    with suppress(OSError, SyntaxError, ImportError):
        for node in ast.walk(ast.parse(Path(getattr(module, "__file__", None) or "").read_bytes())):
            if isinstance(node, ast.ImportFrom):
                names.append(resolve_name("." * node.level + (node.module or ""), module.__package__))
            elif isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
    return [sys.modules[name] for name in names if name in sys.modules]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if forwards(value):
            return object.__new__, (type(value),), vars(value), None, None, _fill
        if type(value) is cached_property:  # Before Python 3.12 it holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _fill(wrapper: object, state: dict[str, Any]) -> None:
    vars(wrapper).update(state)


def pack(value: object, modules: Iterable[ModuleType]) -> bytes:
    """Pickle for a worker that has none of the user's files: their code travels along."""
    names = {module.__name__ for module in modules} - cloudpickle.list_registry_pickle_by_value()
    by_value = [sys.modules[name] for name in names]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(stream := BytesIO()).dump(value)
        return stream.getvalue()
    except Exception as error:
        raise ValueError(f"a plug-in cannot be sent to workers ({error}); run it with one job") from None
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
