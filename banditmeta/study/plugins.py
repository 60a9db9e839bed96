"""Users' own code: loading `FILE.py:Class`, noticing when it changes, and sending it to workers."""

import hashlib
import site
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from banditmeta._checks import suggest

_LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_INSTALLED = [Path(folder).resolve() for folder in _LIBRARIES] + [Path(__file__).resolve().parents[1]]


def is_reference(text: str) -> bool:
    return ".py:" in text or text.endswith(".py")


def load_class(reference: str, folder: Path) -> Any:
    """Run the file, as Python would on import, and return the class. It may import the files beside it."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise ValueError(f"write a plug-in as FILE.py:Class, not {reference!r}")
    path = (folder / Path(file).expanduser()).resolve()
    if not path.is_file():
        raise ValueError(f"{folder / file}: there is no such file")
    source = path.read_bytes()
    module_name = f"_plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path)
        sys.path.insert(0, str(path.parent))
        try:
            exec(compile(source, path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[module_name]
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            place = f"{file}, line {lines[-1]}" if lines else file
            raise ValueError(f"{place}: {type(error).__name__}: {error}") from None
        finally:
            sys.path.remove(str(path.parent))
    classes = {key: value for key, value in vars(sys.modules[module_name]).items() if isinstance(value, type)}
    if name not in classes:
        raise ValueError(f"{file} has no class {name!r}; {suggest(name, classes)}")
    return classes[name]


def _is_local(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if file is None:
        return module.__name__ == "__main__"
    path = Path(file).resolve()
    return "site-packages" not in path.parts and not any(path.is_relative_to(folder) for folder in _INSTALLED)


def local_modules(code: Iterable[object]) -> list[ModuleType]:
    """The user's own modules that these classes and functions come from, and those that they import."""
    found: dict[str, ModuleType] = {}
    waiting = list(code)
    while waiting:
        item = waiting.pop()
        if not isinstance(item, ModuleType | type | FunctionType):
            item = type(item)
        module = item if isinstance(item, ModuleType) else sys.modules.get(item.__module__)
        if module is not None and module.__name__ not in found and _is_local(module):
            found[module.__name__] = module
            waiting += vars(module).values()
    return list(found.values())


def source_digests(modules: Iterable[ModuleType]) -> list[str]:
    """Of each module's file and of its code as loaded, which an edit since the import has not reached.

    Code typed into a notebook has no file. It gets a new digest each time, so its results are never stale.
    """
    digests = []
    for module in modules:
        path = Path(getattr(module, "__file__", None) or "")
        own = [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]
        constants = {name: value for name, value in vars(module).items() if name.isupper()}
        loaded = repr([_loaded(value) for value in [*own, *constants.values()]]).encode()
        digests.append(hashlib.sha256(path.read_bytes() + loaded if path.is_file() else uuid.uuid4().bytes).hexdigest())
    return sorted(digests)


def _loaded(value: object) -> object:
    """The bytecode and plain constants of a function or class, in a form that is the same in every process."""
    if isinstance(value, type):
        return [
            _loaded(member)
            for name, member in vars(value).items()
            if name[0] != "_" or isinstance(member, FunctionType)
        ]
    if isinstance(value, FunctionType):
        return _loaded(value.__code__)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_loaded(constant) for constant in value.co_consts]
    return value if isinstance(value, int | float | str) else None


def pack(value: object, modules: Iterable[ModuleType]) -> bytes:
    """Pickle for a worker that has none of the user's files: their code travels along."""
    by_value = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ValueError(f"a plug-in cannot be sent to workers ({error}); run it with one job") from None
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
