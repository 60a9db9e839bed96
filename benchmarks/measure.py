"""Timing and printing."""

import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")


def fastest(work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The least time in seconds over some repeats, and the result."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = work()
        times.append(perf_counter() - start)
    return min(times), result


def _measured(work: Callable[..., Any], *arguments: Any) -> str:
    seconds = fastest(lambda: work(*arguments), 1)[0]
    # Unlike getrusage, this does not inherit the peak of the parent process.
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return f"{peak / 1e9:.2f} GB, {seconds:.0f} s"


def alone(work: Callable[..., Any], *arguments: Any) -> str:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, work, *arguments).result()


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def require(condition: object, fault: str) -> None:
    if not condition:
        raise SystemExit(f"The comparison is void: {fault}")
