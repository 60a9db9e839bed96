"""The main job as a call: run a study, and report it."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from banditmeta._support.checks import check_jobs
from banditmeta._support.files import FilePath
from banditmeta._support.outputs import Outputs
from banditmeta._support.progress import COMMAND
from banditmeta.environments import Environment
from banditmeta.io.text import decode
from banditmeta.report.survey import write_survey
from banditmeta.report.view import View
from banditmeta.simulation import Method
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.definition import Study
from banditmeta.studies.rerun import code_files, describe_data, differences, load_recipe
from banditmeta.studies.results import Results
from banditmeta.studies.runner import Plan, Runner, execute
from banditmeta.studies.store import Store
from banditmeta.studies.survey import Survey, folder_for_worlds, survey_study

__all__ = [
    "Results",
    "Study",
    "StudyError",
    "Survey",
    "compare",
    "load_results",
    "run",
    "survey",
    "to_gymnasium",
    "write_report",
]

#: What every report has, and so is checked before the work. Its other files are known only afterwards.
STUDY_FILES = "report.html", "summary.csv", "summary.md", "summary.tex", "curves.csv", "differences.csv"
SURVEY_FILES = "report.html", "summary.csv", "summary.tex", "worlds.csv", "axes.csv"


class StudyError(ValueError):
    """Some pieces failed. The others are whole, and are in `results`."""

    def __init__(self, results: Results) -> None:
        more = len(results.failures) - 3
        super().__init__("; ".join(results.failures[:3]) + f"; and {more} more kinds of failure" * (more > 0))
        self.results = results
        trace = next(iter(results.manifest.failures.values()))["traceback"]
        if trace:
            self.add_note(f"\nThe first failure:\n{trace}")


class _Running(NamedTuple):
    jobs: int
    scheduler: str | None
    progress: bool
    fresh: bool


def compare(
    environment: Environment | str,
    methods: Sequence[str | Method] | None = None,
    *,
    protocol: str | None = None,
    repeats: int | None = None,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    out: FilePath | None = None,
    progress: bool = True,
    fresh: bool = False,
    tune: Mapping[str, Any] | bool = False,
    traces: bool = False,
    measures: Any = (),
    objective: Any = "regret",
    delay: int | Sequence[int] = 0,
    batch: int = 1,
    slots: int = 1,
    feedback: str = "each",
    maximise: bool = False,
    precision: float | None = None,
) -> Results:
    """Play every method on the same tasks, and measure its regret: a study of one setting.

    `run` explains the arguments from `jobs` to `fresh`, and `Study` the others.
    """
    study = Study(
        environment,
        methods,
        protocol=protocol,
        repeats=repeats,
        seed=seed,
        tune=tune,
        traces=traces,
        measures=measures,
        objective=objective,
        delay=delay,
        batch=batch,
        slots=slots,
        feedback=feedback,
        maximise=maximise,
        precision=precision,
    )
    return run(study, jobs=jobs, scheduler=scheduler, out=out, progress=progress, fresh=fresh)


def run(
    study: Study | FilePath,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    out: FilePath | None = None,
    progress: bool = True,
    fresh: bool = False,
    data: FilePath | None = None,
) -> Results:
    """Run a study, or the study file at a path, or a results folder again.

    For a folder, this **runs the code in it**. The results' `notes` then tell what differs from the first run.

    Parameters
    ----------
    jobs : int
        Processes on this machine; -1 for one on each core. The numbers do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the work.
    out : path, optional
        A folder for the stored pieces and the report. Pieces already there are not run again.
    progress : bool
        Show a progress bar on standard error.
    fresh : bool
        Run every piece, even if it is stored: for a plug-in that reads more than its settings and its source.
    data : path, optional
        For a results folder: where its data lies now.

    Raises
    ------
    StudyError
        If a piece failed, once all the others are done, stored and reported.
    """
    running = _Running(jobs, scheduler, progress, fresh)
    path = None if isinstance(study, Study) else Path(study).expanduser()
    if path and path.is_dir():
        results = _run_again(path, out, data, running)
    elif data is not None:
        raise ValueError("data is for running a results folder again; a study names its own")
    else:
        plan = Plan(study if isinstance(study, Study) else Study.load(study))
        if path:
            plan.manifest.origin["study_file"] = _within(path.resolve().parent, decode(path.read_bytes()))
        results = _execute(plan, plan.recipe.of_study(plan.study), out, running)
    if results.failures:
        raise StudyError(results)
    return results


def survey(
    methods: Sequence[str | Method] = ("auto",),
    *,
    worlds: int | Iterable[int] = 60,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    out: FilePath | None = None,
    progress: bool = True,
    fresh: bool = False,
) -> Survey:
    """Play methods in random worlds beside a few simple ones, and tell where each is behind the best of those.

    A method that fails in a world is left out there, and the result's `failures` say so. `run` explains the
    arguments from `jobs` on.

    Parameters
    ----------
    methods : list of names and `Method` values
    worlds : int or list of int
        How many, or which. A world is the same in every survey with this seed. If `out` holds a survey with
        further worlds than those listed, the results go into a folder within it.
    seed : int

    Examples
    --------
    >>> found = survey(["hedged"], worlds=[6], progress=False)
    >>> found.summary()["method"].tolist()
    ['hedged', 'pooled', 'no-transfer', 'empirical-bayes', 'empirical-bayes-wide']
    """
    return _survey(methods, worlds, seed, out, _Running(jobs, scheduler, progress, fresh))


def _survey(methods: Any, worlds: Any, seed: int, out: FilePath | None, running: _Running, notes: Any = ()) -> Survey:
    is_listed = isinstance(worlds, Iterable) and not isinstance(worlds, str)
    worlds = list(worlds) if is_listed else worlds
    study, surveyed = survey_study(methods, worlds, seed)
    plan = Plan(study)
    plan.manifest.origin["surveyed"] = surveyed
    plan.manifest.notes += notes
    program = plan.recipe.of_survey({"methods": methods, "worlds": worlds, "seed": seed})
    return Survey(_execute(plan, program, folder_for_worlds(out, worlds) if out and is_listed else out, running))


def _run_again(folder: Path, out: FilePath | None, data: FilePath | None, running: _Running) -> Results:
    first = load_results(folder)
    if out is not None and Path(out).expanduser().resolve() == folder.resolve():
        raise ValueError(f"that would replace the first run; give another folder than {folder} as out (--out)")
    names, notes = load_recipe(folder, first.manifest, data)
    if first.is_survey:
        results = _survey(**names["settings"], out=out, running=running, notes=notes).results
    else:
        plan = Plan(names["study"])
        plan.manifest.notes += notes
        results = _execute(plan, plan.recipe.of_study(plan.study), out, running)
    compared = differences(first, results)
    results.notes += compared
    results.manifest.notes += compared  # A survey reads its notes there.
    return results


def to_gymnasium(environment: Environment | str, *, seed: int = 0) -> Any:
    """A `gymnasium.Env` whose episode is one new task, in the world of `compare`'s first repeat with this `seed`.

    `reset()` starts the next task, and after the last, new tasks are drawn. At first, or from `reset(seed=0)` on, they
    are those of `compare`. Any other seed has tasks of its own, so the copies of a vector environment differ once it is
    seeded. `reset(options={"task": n})` starts the task n.

    The observation is the arms (K, d), and the action one's position; on a `Ball`, the observation is zeros and the
    action a vector. `info` has the `task`, the `rounds_left`, an `action_mask`, any `items` and `profile`, and after a
    step its `regret`. The past tasks are in `logs`.

    Examples
    --------
    >>> env = to_gymnasium(bm.Gaussian(dim=5, arms=3))
    >>> arms, info = env.reset(seed=0)
    >>> arms.shape, env.step(0)[4]["regret"] >= 0
    ((3, 5), True)
    """
    if find_spec("gymnasium") is None:
        raise ImportError('to_gymnasium needs Gymnasium; install the extra, as with pip install ".[gymnasium]"')
    from banditmeta.simulation.gym import TaskEnv

    return TaskEnv(Repeat(Study(environment, ["random"], seed=seed).environment, Seeds(seed, 0)))


def _within(folder: Path, text: str) -> str:
    """With the paths inside that folder made relative to it."""
    return text.replace(f"{folder.as_posix()}/", "") if folder.parent != folder else text


def _execute(plan: Plan, program: str, out: FilePath | None, running: _Running) -> Results:
    check_jobs(running.jobs)
    origin = plan.manifest.origin
    origin["command"] = [_within(Path.cwd(), word) for word in COMMAND.get() or ()] or None
    origin["program"] = _within(Path.cwd(), program)
    if out is None:
        return Results(plan.manifest, *execute(plan, Runner(None, *running)), plan.environments)
    store = Store(Path(out).expanduser())
    code = Outputs(store.folder, "code")
    store.check()
    code.check(contents=code_files(origin["program"], plan.recipe))
    Outputs(store.folder, "report").check(*(SURVEY_FILES if "surveyed" in origin else STUDY_FILES))
    origin["data"] = describe_data(plan.recipe)
    with store.locked():
        results = Results(plan.manifest, *execute(plan, Runner(store, *running)), plan.environments)
        if results.outcomes:
            for name, content in code_files(origin["program"], plan.recipe).items():
                code.write(name, content)
            _write_report(results, store.folder, {})
    return results


def load_results(folder: FilePath) -> Results:
    """The results of the last study that ran into a folder, finished or not."""
    store = Store(Path(folder).expanduser())
    manifest = store.read_manifest()
    return Results(manifest, store.read_pieces(manifest.keys))


def write_report(
    folder: FilePath,
    *,
    methods: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    baseline: str | None = None,
    figure_size: tuple[float, float] | float | None = None,
    log_x: bool = False,
    log_y: bool = False,
) -> Results:
    """Write a folder's tables, figures and `report.html` again, from its stored pieces.

    Parameters
    ----------
    methods : list of names, optional
        Show only these.
    labels : mapping, optional
        What to call a method. Between dollar signs, a label is mathematics.
    baseline : name, optional
        The method that gains and differences are measured from.
    figure_size : width, or (width, height), optional
        Of each figure's file, in inches. A height that would leave only slivers of panels is raised.
    log_x, log_y : bool
        Logarithmic axes for the curves in those files.
    """
    store = Store(Path(folder).expanduser())
    store.read_manifest()  # A folder without results is left untouched.
    with store.locked(must=False):
        results = load_results(folder)
        if not results.outcomes:
            raise ValueError(f"{folder} has no finished piece to report; run the study again")
        look = {"size": figure_size, "log_x": log_x, "log_y": log_y}
        _write_report(results, store.folder, look, methods=methods, labels=labels, baseline=baseline)
    return results


def _write_report(results: Results, folder: Path, look: dict[str, Any], **choices: Any) -> None:
    from banditmeta.report.figures import Look  # Matplotlib loads only when it is needed.
    from banditmeta.report.folder import write_study

    if not results.is_survey:
        view = View(results, **choices)
        results.notes += write_study(view, folder, Look.of(view, **look))
    elif any(choices.values()):
        raise ValueError(f"{folder} holds a survey, whose report takes no methods, labels or baseline")
    else:
        results.notes += write_survey(Survey(results), folder, **look)
