"""Checks on arguments, made once where they enter the package."""

import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from math import inf, isfinite, prod
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
FLOAT = np.dtype(float)

#: In one array of a simulation: 8 GB. And the rounds of one task.
MOST_NUMBERS, MOST_ROUNDS = 10**9, 10**7


def check_integer(name: str, value: object, low: int = 0, *, optional: bool = False) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}")


def check_number(name: str, value: object, low: float = 0, high: float = inf, *, strict: bool = False) -> None:
    """Require a finite number in [low, high]; with `strict`, above `low`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if isfinite(number) and low <= number <= high and not (strict and number == low):
            return
    bounds = f"above {low:g}" if strict else f"of at least {low:g}"
    if high < inf:
        bounds += f" and at most {high:g}"
    raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}")


def check_jobs(jobs: int) -> None:
    if jobs != -1:
        check_integer("jobs, unless -1,", jobs, 1)


def check_limit(name: str, value: int, most: int) -> None:
    if value > most:
        raise ValueError(f"{name} is {value:,}, and the limit is {most:,}")


def check_size(axes: list[tuple[str, int]]) -> None:
    """Refuse an array with these named axes before it is made, if it would pass MOST_NUMBERS."""
    count = prod([int(size) for _, size in axes])
    if count > MOST_NUMBERS:
        names = " × ".join(name for name, _ in axes)
        sizes = " × ".join(f"{size:,}" for _, size in axes)
        raise ValueError(
            f"{names} is {sizes}, which would take {count * 8 / 1e9:,.0f} GB; the limit is "
            f"{MOST_NUMBERS:,} numbers in one array, so lower one of them"
        )


def check_choice(kind: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {kind} {value!r}; {suggest(str(value), choices)}")


def check_rank(name: str, rank: int | None, dim: int) -> None:
    if rank is not None and rank > dim:
        raise ValueError(f"{name} {rank} is above the dimension {dim}")


def as_generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a whole number of at least 0, a NumPy generator or None, not {rng!r}") from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the nearest right word, or else the list of them."""
    known = list(choices)
    nearest = get_close_matches(word.casefold(), known, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return "choose from " + ", ".join(known[:20]) + ", ..." * (len(known) > 20) if known else "there are none"


def _fits(found: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    if len(found) != len(wanted):
        return False
    for axis, size in enumerate(wanted):  # noqa: SIM110 - a generator would double the cost of a check.
        if size != found[axis] and type(size) is not str:
            return False
    return True


def as_array(name: str, value: object, *shape: int | str) -> Array:
    """`value` as finite floats of the given shape, where a letter stands for any length. May not copy."""
    try:
        array = np.asarray(value)
        if array.dtype is not FLOAT:
            if array.dtype.char == "O" and hasattr(value, "toarray"):  # A sparse matrix.
                array = value.toarray()
            if array.dtype.kind not in "biufO":
                raise TypeError
            array = array.astype(FLOAT, copy=False)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a rectangular array of real numbers") from None
    if array.shape != shape and not _fits(array.shape, shape):
        raise ValueError(f"{name} must have shape ({', '.join(map(str, shape))}), not {array.shape}")
    if array is not value and isinstance(value, np.ma.MaskedArray) and np.ma.getmaskarray(value).any():
        raise ValueError(f"{name} has masked entries")
    # The sum of squares is finite only if every entry is, and BLAS finds it faster than `isfinite` would.
    distinct = array[:1] if array.ndim == 3 and not array.strides[0] else array  # Tasks may share one array of arms.
    if not isfinite(np.vdot(distinct, distinct)):
        where = np.unravel_index(np.argmax(np.nan_to_num(np.abs(array), nan=inf, posinf=inf)), array.shape)
        entry = f"{name}[{', '.join(map(str, where))}]" if where else name
        raise ValueError(f"{entry} is {array[where]}; it must be finite, and small enough to square")
    return array


def as_covariance(name: str, value: object, dim: int | str = "d") -> Array:
    """`value` as a symmetric positive semi-definite matrix."""
    matrix = as_array(name, value, dim, dim)
    if matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    # Judged on a unit diagonal, so that a large feature cannot hide a fault among the small ones.
    scale = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-14 * np.abs(matrix).max()))
    scale[scale == 0] = 1
    unit = matrix / scale / scale[:, None]
    if np.abs(unit - unit.T).max() > 1e-6:
        raise ValueError(f"{name} must be symmetric")
    if np.linalg.eigvalsh(unit)[0] < -1e-6:
        lowest = np.linalg.eigvalsh(matrix)[0]
        raise ValueError(f"{name} must be positive semi-definite, but has the eigenvalue {lowest:.3g}")
    return (matrix + matrix.T) / 2


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Freeze an array that nobody else holds. The view that is returned cannot be unfrozen."""
    array.flags.writeable = False
    return array.view()


def is_built_in(part: object) -> bool:
    """Whether it is ours. A user's subclass is not."""
    return type(part).__module__.startswith("banditmeta.")


class DataWarning(UserWarning):
    """The data was used, but something about it may spoil the result."""


def tell(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
