"""The work here is many small products, which BLAS's own threads only slow down."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# The limit belongs to the whole process: the first holder sets it, and the last gives back what it found.
_lock, _limit, _holders, _allowed = threading.Lock(), ExitStack(), 0, 1


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Yields the threads that BLAS was allowed.

    NumPy and SciPy each bring a pool of threads. When an optimiser calls them in turn they fight for the cores,
    and a small fit takes three times as long. On one thread, the rounding does not depend on the cores either.
    """
    global _holders, _allowed
    libraries = _libraries(len(sys.modules))
    with _lock:
        counts = [library["num_threads"] for library in libraries.info()]
        if not _holders:
            _allowed = min(counts) if counts else _unseen_threads()
        if any(count > 1 for count in counts):
            _limit.enter_context(libraries.limit(limits=1))
        _holders += 1
    try:
        yield _allowed
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def in_threads(work: Callable[[T], R], batches: Iterable[T]) -> list[R]:
    """`map`, on the threads that BLAS was allowed, for batches that spend their time outside Python."""
    batches = list(batches)
    if len(batches) < 2:
        return list(map(work, batches))
    with one_blas_thread() as allowed, ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(work, batches) if allowed > 1 else map(work, batches))


def _unseen_threads() -> int:
    """Those of a BLAS that threadpoolctl cannot find, as Apple's Accelerate: what its variable allows, or all."""
    limit = os.environ.get("VECLIB_MAXIMUM_THREADS", "")
    return max(int(limit), 1) if limit.isdecimal() else os.cpu_count() or 1


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small job, so they are found again only after an import."""
    return ThreadpoolController()
