"""Noticing when a user's code changes, or the values that it reads."""

import dis
import hashlib
import inspect
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType


def source_digests(modules: list[ModuleType]) -> list[str]:
    """Of each module's file and of its code as loaded, which an edit since the import has not reached.

    Code typed into a notebook has no file. It gets a new digest each time, so its results are never stale.
    """
    digests = []
    for module in modules:
        path = Path(getattr(module, "__file__", None) or "")
        loaded = [(code.co_code, code.co_names, _plain_constants(code)) for code in _code_in(module)]
        content = path.read_bytes() + repr(loaded).encode() if path.is_file() else uuid.uuid4().bytes
        digests.append(hashlib.sha256(content).hexdigest())
    return sorted(digests)


def values_read(modules: list[ModuleType]) -> list[tuple[str, object]]:
    """The globals and class attributes that the modules' functions name. A file or a flag may have set them."""
    codes = [code for module in modules for code in _code_in(module)]
    names = {name for code in codes for name in code.co_names if not name.startswith("__")}
    # A script has globals of every kind, and its `start = time()` is not what `policy.start` reads.
    as_globals = {op.argval for code in codes for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    found = []
    for module in modules:
        wanted = names & as_globals if module.__name__ == "__main__" else names
        found += [(name, value) for name, value in vars(module).items() if name in wanted]
        for own in filter(inspect.isclass, _defined_in(module)):
            found += [(name, value) for name, value in vars(own).items() if name in names]
    return [(name, value) for name, value in found if _is_data(value)]


def _is_data(value: object) -> bool:
    tests = inspect.ismodule, inspect.isclass, inspect.isroutine, inspect.isdatadescriptor
    return not any(test(value) for test in tests)


def _defined_in(module: ModuleType) -> list[object]:
    return [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]


def _code_in(module: ModuleType) -> Iterator[CodeType]:
    """The code of the module's own functions and methods, nested and decorated ones included."""
    waiting, seen = _defined_in(module), set()
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, CodeType):
            yield item
            waiting += item.co_consts
        elif isinstance(item, type):
            waiting += vars(item).values() if item.__module__ == module.__name__ else ()
        elif not _is_data(item):
            waiting += [getattr(item, name, None) for name in ("__code__", "__wrapped__", "fget", "func")]


def _plain_constants(code: CodeType) -> list[object]:
    """Those whose text is the same in every process."""
    return [constant for constant in code.co_consts if isinstance(constant, int | float | str)]
