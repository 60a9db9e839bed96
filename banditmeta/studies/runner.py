"""The one runner: name every piece, run those that are missing, and keep each as it finishes."""

import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from banditmeta._support.checks import DataWarning
from banditmeta._support.optional import declared
from banditmeta.environments.interface import EnvironmentExtras
from banditmeta.simulation.loop import Rules
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import Failure, Outcome
from banditmeta.simulation.protocols import PROTOCOLS
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.definition import Point, Study, knows_truth
from banditmeta.studies.identity import Identity, code_digest, digest, package_versions
from banditmeta.studies.pools import in_pool, in_process, on_cluster
from banditmeta.studies.recipe import Recipe
from banditmeta.studies.store import Manifest, Store, StoredPoint
from banditmeta.studies.verdicts import lacks, next_look
from banditmeta.studies.workers import Finished, Job


@dataclass(frozen=True)
class Runner:
    store: Store | None
    workers: int
    scheduler: str | None
    progress: bool
    fresh: bool
    #: All that it has run or read so far.
    done: Finished = field(default_factory=dict)

    def run(self, jobs: Iterable[Job], label: str) -> tuple[Finished, int]:
        """Every piece's outcome or failure, and how many were stored already. Failures are never stored."""
        job_of = {key: job for job in jobs for key in job.methods}
        new = [key for key in job_of if key not in self.done]
        stored = self.store.read_pieces(new) if self.store and not self.fresh else {}
        self.done.update(stored)
        found = {key: self.done[key] for key in job_of if key in self.done}
        for key in found:
            del job_of[key].methods[key]
        reused = len(stored)
        missing = list({id(job): job for job in job_of.values() if job.methods}.values())
        workers = min(joblib.cpu_count() if self.workers == -1 else self.workers, len(missing))
        if self.scheduler and missing:
            results = on_cluster(missing, self.scheduler)
        else:
            results = in_pool(missing, workers) if workers > 1 else in_process(missing)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with (
            closing(results),
            Progress(*columns, console=Console(stderr=True, quiet=not self.progress), disable=not self.progress) as bar,
        ):
            task = bar.add_task(
                label + f" ({reused} already stored)" * bool(reused), total=len(job_of), completed=len(found)
            )
            for finished in results:
                for key, outcome in finished.items():
                    if isinstance(outcome, Failure) and outcome.is_fatal:
                        raise ValueError(outcome.message)
                    if self.store and isinstance(outcome, Outcome):
                        self.store.write_piece(key, outcome, _provenance(job_of[key], key, outcome))
                found |= finished
                bar.advance(task, len(finished))
        self.done.update(found)
        return found, reused


class Plan:
    """Making one checks every setting and loads the data. A piece that two settings share runs once."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.points = study.points()
        self.manifest = Manifest(int(study.seed), int(study.n_repeats), package_versions(), [])
        self.environments = [point.environment for point in self.points]
        #: Of each point, so far.
        self.repeats = [study.n_repeats if study.precision is None else next_look(0, study.n_repeats)] * len(
            self.points
        )
        self.jobs: dict[tuple[object, ...], Job] = {}
        self.recipe = Recipe()
        self._codes: dict[int, tuple[object, str]] = {}
        self._identities: dict[int, tuple[object, Identity]] = {}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            parts = [self._identity(part) for point in self.points for part in (point.environment, *point.methods)]
        parts.append(self._identity(study.measures))
        self.manifest.measures = list(study.measures)
        self.manifest.objective = study.objective
        self.manifest.maximise = study.maximise
        self.manifest.precision = study.precision and float(study.precision)
        #: Tuning needs only the objective.
        self.for_tuning = {name: measure for name, measure in study.measures.items() if name == study.objective}
        self.manifest.notes += [str(warning.message) for warning in caught]
        files = (getattr(module, "__file__", None) for part in parts for module in part.modules)
        self.manifest.origin["plugins"] = sorted({Path(file).name for file in files if file})

    def settle(self, runner: Runner) -> int:
        """Tune, and then fill in the manifest and the `jobs` that it reports. Tells how many trials were stored."""
        self.jobs = {}
        seeds = [[Seeds(self.manifest.seed, repeat) for repeat in range(count)] for count in self.repeats]
        trials = [
            {method.name: self._trials(point, method, own) for method in point.methods}
            for point, own in zip(self.points, seeds, strict=True)
        ]
        outcomes, reused = runner.run(self.jobs.values(), "Tuning") if self.jobs else ({}, 0)
        self.manifest.origin["tuning_pieces"] = len(outcomes)
        self.manifest.repeats = max(self.repeats)
        self.manifest.settings = []
        self.jobs = {}
        for point, by_method, own in zip(self.points, trials, seeds, strict=True):
            world = self._identity(point.environment)
            setting = StoredPoint(
                Identity(point.values).settings, world.settings, point.protocol, {}, {}, *point.timing, *point.lists
            )
            setting.code = self._code(point.environment)
            self.manifest.settings.append(setting)
            self.manifest.notes += _notes_on(point)
            for method in point.methods:
                chosen = [
                    _best(candidates, outcomes, self.study) or ({}, method) for candidates in by_method[method.name]
                ]
                setting.methods[method.name] = self._described(point, method, [values for values, _ in chosen])
                codes = (f"{self._code(ran.learner)} with {self._code(ran.policy)}" for _, ran in chosen)
                setting.methods[method.name]["code"] = ", or ".join(dict.fromkeys(codes))
                keys = (self._piece(point, m, s) for (_, m), s in zip(chosen, own, strict=True))
                setting.pieces[method.name] = list(keys)
        return reused

    def imprecise(self, outcomes: dict[str, Outcome]) -> list[int]:
        """The points at which more repeats would bring the gaps nearer to the study's precision."""
        settings = enumerate(self.manifest.settings)
        return [at for at, setting in settings if "repeats" in lacks(self.manifest, setting, setting.runs(outcomes))]

    def _code(self, part: object) -> str:
        if id(part) not in self._codes:
            self._codes[id(part)] = part, self.recipe.code(part)
        return self._codes[id(part)][1]

    def _identity(self, part: object) -> Identity:
        if id(part) not in self._identities:
            self._identities[id(part)] = part, Identity(part)  # Holding the part keeps its id from being used again.
        return self._identities[id(part)][1]

    def _piece(self, point: Point, method: Method, seeds: Seeds) -> str:
        world = self._identity(point.environment)
        identified = self._identity(method)
        rules = Rules(point.protocol, point.timing, self.study.traces and not seeds.trial, point.lists)
        measures = self.for_tuning if seeds.trial else self.study.measures
        measured = self._identity(measures)
        key = digest([code_digest(), world.key, identified.key, rules, seeds, measured.key])
        job = Job(point.environment, world, rules, seeds, {}, (measures, measured))
        self.jobs.setdefault((world.key, rules, seeds), job).methods[key] = method, identified
        return key

    def _trials(
        self, point: Point, method: Method, repeats: list[Seeds]
    ) -> list[list[tuple[dict[str, Any], Method, list[str]]]]:
        """For each reported repeat: each candidate's values, the method with them, and the keys of its pieces."""
        candidates = point.grids.candidates(method)
        return [
            [
                (values, candidate, [self._piece(point, candidate, trial) for trial in trials])
                for values, candidate in candidates
            ]
            for trials in (point.grids.trials(point.environment, seeds) for seeds in repeats)
        ]

    def _described(self, point: Point, method: Method, chosen: list[dict[str, Any]]) -> dict[str, Any]:
        identified = self._identity(method)
        environment = point.environment
        truly = method.takes_truth and knows_truth(environment) and declared(EnvironmentExtras, environment).is_linear
        described = {key: value for key, value in identified.settings.items() if key not in ("class", "name")}
        described |= {"told": method.told(knows_truth=truly), "plugin": bool(identified.modules)}
        if method.name in point.grids.values:
            self.manifest.notes += point.grids.edges(method.name, chosen)
            self.manifest.notes += [f"{method.name}: every candidate failed, so it was not tuned"] * (not all(chosen))
            described["tuned"] = Identity(chosen).settings
        return described


def _best(
    candidates: list[tuple[dict[str, Any], Method, list[str]]], outcomes: Finished, study: Study
) -> tuple[dict[str, Any], Method] | None:
    def loss(keys: list[str]) -> float:
        means = [found.mean(study.objective) if isinstance(found := outcomes[key], Outcome) else np.nan for key in keys]
        return np.inf if np.isnan(means).any() else sum(means) * (-1 if study.maximise else 1)

    best = min(candidates, key=lambda candidate: loss(candidate[2]), default=None)
    return best[:2] if best and loss(best[2]) < np.inf else None


def _notes_on(point: Point) -> list[str]:
    notes = point.grids.passed_over(point.methods)
    if not PROTOCOLS[point.protocol].has_past and declared(EnvironmentExtras, point.environment).sizes_the_past:
        notes.append(f"the {point.protocol} protocol has no past logs; new_tasks is its number of tasks")
    for reason in dict.fromkeys(point.left_out.values()):
        names = ", ".join(name for name, why in point.left_out.items() if why == reason)
        notes.append(f"left out of the {point.protocol} protocol: {names} ({reason})")
    return notes


def execute(plan: Plan, runner: Runner) -> tuple[dict[str, Outcome], int]:
    """All the outcomes there are, and how many were stored. If there are none, the folder keeps its earlier study."""
    manifest, store = plan.manifest, runner.store
    earlier = store.earlier_manifest() if store else None
    notes, reused = list(manifest.notes), 0
    while True:
        manifest.notes = list(notes)
        reused += plan.settle(runner)
        if store:
            store.write_manifest(manifest)
        try:
            found, stored = runner.run(plan.jobs.values(), "Playing")
        except ValueError:
            if store and earlier:
                store.write_manifest(earlier)
            raise
        reused += stored
        outcomes = {key: outcome for key, outcome in found.items() if isinstance(outcome, Outcome)}
        growing = [at for at in plan.imprecise(outcomes) if plan.repeats[at] < plan.study.n_repeats]
        if not growing:
            break
        for at in growing:
            plan.repeats[at] = next_look(plan.repeats[at], plan.study.n_repeats)
    manifest.failures = {
        key: {"message": lost.message, "traceback": lost.traceback}
        for key, lost in found.items()
        if isinstance(lost, Failure)
    }
    if store and manifest.failures:
        store.write_manifest(manifest if outcomes or earlier is None else earlier)
    return outcomes, reused


def _provenance(job: Job, key: str, outcome: Outcome) -> dict[str, Any]:
    method, identity = job.methods[key]
    streams = {"world": ("world",), "episode": ("episode",), "policy": ("policy", method.name)}
    return {
        "environment": job.identity.settings,
        "method": identity.settings,
        "protocol": job.rules.protocol,
        **job.rules.timing._asdict(),
        **job.rules.lists._asdict(),
        **job.seeds._asdict(),
        "generator_seeds": {name: str(job.seeds.number(*names)) for name, names in streams.items()},
        "versions": outcome.about["versions"],
    }
