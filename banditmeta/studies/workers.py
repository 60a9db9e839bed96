"""A job, and how a process runs one, here or as a worker, to the same numbers."""

import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

import psutil

from banditmeta._support.threads import one_blas_thread
from banditmeta.environments import Environment
from banditmeta.simulation import Method, simulate
from banditmeta.simulation.loop import Rules
from banditmeta.simulation.measures import Measure
from banditmeta.simulation.outcomes import Failure, Outcome
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.identity import Identity, code_digest, package_versions
from banditmeta.studies.plugins import pack

#: The outcomes of one job, by key.
Finished: TypeAlias = dict[str, Outcome | Failure]

# The capture of warnings belongs to the whole process, so its jobs take turns.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Job:
    """The missing pieces of one world: they share its logs, its fits and its offers."""

    environment: Environment
    identity: Identity
    rules: Rules
    seeds: Seeds
    methods: dict[str, tuple[Method, Identity]]
    measures: tuple[dict[str, Measure], Identity]

    def run(self) -> Finished:
        return _run(self.environment, self._methods(), self.measures[0], self.rules, self.seeds)

    def packed(self) -> tuple[bytes, Rules, Seeds, str, str]:
        """The arguments of `run_packed` after the environment."""
        modules = {module for _, identity in (*self.methods.values(), self.measures) for module in identity.modules}
        parts = pack((self._methods(), self.measures[0]), modules)
        return parts, self.rules, self.seeds, code_digest(), _python()

    def one_by_one(self) -> list["Job"]:
        return [replace(self, methods={key: method}) for key, method in self.methods.items()]

    def _methods(self) -> dict[str, Method]:
        return {key: method for key, (method, _) in self.methods.items()}


def _python() -> str:
    return ".".join(map(str, sys.version_info[:2]))


def _run(
    environment: Environment,
    methods: dict[str, Method],
    measures: dict[str, Measure],
    rules: Rules,
    seeds: Seeds,
) -> Finished:
    with _ONE_AT_A_TIME, one_blas_thread():
        outcomes = simulate(environment, list(methods.values()), rules, seeds, measures)
    for outcome in outcomes:
        if isinstance(outcome, Outcome):
            outcome.about["versions"] = package_versions()
    return dict(zip(methods, outcomes, strict=True))


def run_packed(environment: bytes, parts: bytes, rules: Rules, seeds: Seeds, code: str, python: str) -> Finished:
    if python != _python():  # A plug-in travels as bytecode.
        raise ValueError(f"a worker has Python {_python()}, and this process {python}; use the same one everywhere")
    if code != code_digest():
        raise ValueError("a worker has another version of banditmeta; install the same one everywhere")
    methods, measures = pickle.loads(parts)
    return _run(pickle.loads(environment), methods, measures, rules, seeds)


@cache
def end_with(parent: int) -> None:
    """In a pool's worker: end as soon as the parent is gone, even if it was killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # On Windows, a worker's `os.getppid()` never changes.
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
