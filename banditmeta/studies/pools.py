"""Running jobs in this process, in a pool of processes, or on a Dask cluster."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, as_completed
from contextlib import contextmanager, suppress
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from banditmeta.simulation.outcomes import Failure
from banditmeta.studies.plugins import pack
from banditmeta.studies.workers import Finished, Job, end_with, run_packed

#: Accelerate, which NumPy uses on recent Macs, is limited only by its variable.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
DIED = Failure("its worker process died, perhaps for lack of memory; run again, with fewer jobs")


def in_process(jobs: list[Job]) -> Generator[Finished]:
    for job in jobs:
        yield job.run()


def _pack_environments(jobs: list[Job]) -> dict[str, bytes]:
    distinct = {job.identity.key: job for job in jobs}
    return {key: pack(job.environment, job.identity.modules) for key, job in distinct.items()}


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started here inherit an ignored Ctrl-C, so that only their parent answers it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def in_pool(jobs: list[Job], workers: int) -> Generator[Finished]:
    """A process that dies takes the pool along. The jobs that were under way then run again, method by method."""
    environments = _pack_environments(jobs)
    waiting = list(jobs)
    while waiting:
        yield from _until_broken(waiting, environments, workers)
        suspects = [single for job in waiting[:workers] for single in job.one_by_one()]
        waiting = waiting[workers:]
        while suspects:
            yield from _until_broken(suspects, environments, 1)
            if suspects:
                yield dict.fromkeys(suspects.pop(0).methods, DIED)


def _until_broken(jobs: list[Job], environments: dict[str, bytes], workers: int) -> Iterator[Finished]:
    """Takes each job off the list as it finishes. Only the first `workers` on it are under way."""
    pool = ProcessPoolExecutor(workers, initializer=end_with, initargs=(os.getpid(),), env=ONE_THREAD)
    running: dict[Future[Finished], Job] = {}

    def fill() -> None:
        for job in jobs[len(running) : workers]:
            running[pool.submit(run_packed, environments[job.identity.key], *job.packed())] = job

    try:
        with _deaf_children():
            fill()
        while running:
            future = next(as_completed(running))
            finished = future.result()
            done = running.pop(future)
            jobs[:] = [job for job in jobs if job is not done]
            with suppress(BrokenExecutor):
                fill()
            yield finished
    except BrokenExecutor:
        return
    finally:
        # loky's own thread raises if it is stopped while it holds a job that it has not handed on yet.
        while not all(future.running() or future.done() for future in running):
            time.sleep(0.001)
        pool.shutdown(kill_workers=True)


def on_cluster(jobs: list[Job], scheduler: str) -> Generator[Finished]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('a scheduler needs the cluster extra: pip install ".[cluster]" in the checkout') from None

    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            print(f"The scheduler at {scheduler} has no workers; waiting for one (dask worker).", file=sys.stderr)
        yield from _submitted(client, jobs, scheduler)


def _submitted(client: Any, jobs: list[Job], scheduler: str) -> Iterator[Finished]:
    from distributed import KilledWorker, as_completed

    with warnings.catch_warnings():
        # The data is a task, not scattered, so that the scheduler can send it again when a worker dies.
        warnings.filterwarnings("ignore", "Sending large graph")
        data = {key: client.submit(bytes, packed, pure=False) for key, packed in _pack_environments(jobs).items()}

    def submit(some: list[Job]) -> list[Any]:
        new = {client.submit(run_packed, data[job.identity.key], *job.packed(), pure=False): job for job in some}
        waiting.update(new)
        return list(new)

    waiting: dict[Any, Job] = {}
    for future in (queue := as_completed(submit(jobs), loop=client.loop)):
        job = waiting.pop(future)
        try:
            outcomes = future.result()
        except CancelledError:
            raise ValueError(f"lost the scheduler at {scheduler}; finished pieces are kept, so run again") from None
        except Exception as error:
            if isinstance(error, KilledWorker) and len(job.methods) > 1:
                queue.update(submit(job.one_by_one()))
                continue
            cause = " ".join(str(error).split())
            outcomes = dict.fromkeys(job.methods, Failure(f"on the cluster: {type(error).__name__}: {cause}"))
        yield outcomes
