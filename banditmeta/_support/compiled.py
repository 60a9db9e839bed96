"""Loops that Numba compiles when they are first called. It keeps them on disk, if it may write anywhere."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

#: Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: F) -> F:
    """Indices are not checked. A stored loop is renewed only when its own file changes, so it calls none in another.

    `multiply` is the exception: after changing it, delete the `.nbi` files.
    """
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS))
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return cast(F, numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS))


def subroutine(function: F) -> F:
    """A part of compiled loops that allocates nothing. It counts no references, which would take most of its time."""
    return cast(F, register_jitable(_nrt=False, **_OPTIONS)(function))
