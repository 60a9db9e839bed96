"""Loops that Numba compiles when they are first called, and the cache that keeps their machine code on disk.

Numba's own cache looks only at a loop's own file, and its index can name a file that other code left. Here a file is
named by a digest of all that the machine code depends on, so there is no index, and stale code is never found.
"""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.extending import register_jitable

from banditmeta._support.files import write_atomically

F = TypeVar("F", bound=Callable[..., Any])

#: Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: F) -> F:
    """Indices are not checked, so the caller checks shapes."""
    kernel = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    with suppress(Exception):  # As when neither the package's folder nor the user's cache can be written.
        kernel._cache = _Cache(function)  # noqa: SLF001 - Numba has no public way to give a function its cache.
    # Compiled arithmetic never warns, so that under NUMBA_DISABLE_JIT does not either.
    return cast(F, np.errstate(all="ignore")(function) if kernel is function else kernel)


def subroutine(function: F) -> F:
    """A part of compiled loops that allocates nothing. It counts no references, which would take most of its time."""
    return cast(F, register_jitable(_nrt=False, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Whatever goes wrong here, the loop is compiled afresh. A file is a SHA-256, and the pickle that has it."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(Exception):
            stored = self._path(sig, target_context.codegen()).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return self._impl.rebuild(target_context, pickle.loads(stored[32:]))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            if self._impl.check_cachable(data):
                content = dumps(self._impl.reduce(data))
                write_atomically(self._path(sig, data.codegen), hashlib.sha256(content).digest() + content)

    def _path(self, signature: Any, codegen: Any) -> Path:
        # These two kinds of Numba's variables change no machine code, and workers set them.
        names = [name for name in os.environ if name.startswith("NUMBA_") and not name.endswith(("_DIR", "THREADS"))]
        settings = [(name, os.environ[name]) for name in names]
        compiler = numba.__version__, np.__version__, codegen.magic_tuple(), sorted(settings), _OWN_SOURCE
        digest = hashlib.sha256(repr([signature, compiler, *_definition(self._py_func)]).encode())
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest.hexdigest()[:32]}.nbc")


#: It holds the compiler's options.
_OWN_SOURCE = __loader__.get_data(__file__)  # type: ignore[name-defined]


def _definition(function: FunctionType, code: CodeType | None = None) -> Iterator[object]:
    """A function's code, and that of the functions and constants that it names, in whichever file they are."""
    code = code or function.__code__
    yield code.co_code, code.co_names, code.co_varnames, function.__defaults__
    values = [function.__globals__.get(name) for name in code.co_names]
    for module in values:  # The list grows, so `package.module.CONSTANT` is reached too.
        if isinstance(module, ModuleType) and module.__name__.startswith("banditmeta"):
            values += [vars(module).get(name) for name in code.co_names]
    for value in (*code.co_consts, *values, *(cell.cell_contents for cell in function.__closure__ or ())):
        value = getattr(value, "py_func", value)
        if isinstance(value, CodeType):
            yield from _definition(function, value)
        elif isinstance(value, FunctionType):
            yield from _definition(value)
        elif not isinstance(value, ModuleType):
            yield pickle.dumps(value)
