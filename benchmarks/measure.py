"""Timing and printing."""

from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")


def fastest(work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The least time in seconds over some repeats, and the result."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return min(times), result


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def require(condition: object, fault: str) -> None:
    if not condition:
        raise SystemExit(f"The comparison is void: {fault}")
