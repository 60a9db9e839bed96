"""The round loop, in which methods meet an episode."""

from collections.abc import Iterable, Mapping, Sequence

from banditmeta.environments import Environment
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.simulation.learning import Learning
from banditmeta.simulation.measures import Measure
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import Failure, Outcome, PartError, blaming, failure
from banditmeta.simulation.populations import Groups
from banditmeta.simulation.repeat import Repeat, Step
from banditmeta.simulation.runs import MethodRun
from banditmeta.simulation.seeds import Seeds


def play(steps: Iterable[Step], runs: list[MethodRun]) -> None:
    """Several runs need shared offers."""
    for step in steps:
        offer = step.episode.offer()
        for run in runs:
            run.act(step, offer)
        runs = [run for run in runs if not run.failure]
        if not runs:
            return


def enter(
    repeat: Repeat,
    methods: Sequence[Method],
    protocol: str,
    traces: bool = False,
    measures: Mapping[str, Measure] | None = None,
) -> list[MethodRun]:
    needs_logs = protocol == "transfer" and any(method.reads_logs for method in methods)
    logs = repeat.logs if needs_logs and repeat.has_logs else None
    setting = Setting(repeat.dim, repeat.n_tasks, repeat.rounds, logs, repeat.profiles, protocol, repeat.ball)
    runs = [MethodRun(method, repeat, traces, measures) for method in methods]
    fits: dict[object, Learning] = {}
    for run in runs:
        with run.guard():
            run.enter(setting, fits)
    return runs


def simulate(
    environment: Environment,
    methods: Sequence[Method],
    protocol: str,
    seeds: Seeds,
    *,
    traces: bool = False,
    measures: Mapping[str, Measure] | None = None,
) -> list[Outcome | Failure]:
    """Each method's outcome in one repeat. A method's failure is its own; the environment's is that of all."""
    by_prior: dict[Prior | None, list[Method]] = {}
    for method in methods:
        by_prior.setdefault(method.learner if isinstance(method.learner, Prior) else None, []).append(method)
    outcomes = {
        id(method): outcome
        for prior, members in by_prior.items()
        for method, outcome in zip(
            members, _simulate(environment, members, protocol, seeds, traces, measures, prior), strict=True
        )
    }
    return [outcomes[id(method)] for method in methods]


def _simulate(
    environment: Environment,
    methods: Sequence[Method],
    protocol: str,
    seeds: Seeds,
    traces: bool,
    measures: Mapping[str, Measure] | None,
    prior: Prior | None,
) -> list[Outcome | Failure]:
    try:
        with blaming(environment):
            repeat = Repeat(environment, seeds, prior)
            runs = enter(repeat, methods, protocol, traces, measures)
            # Methods that take the tasks in the same groups can share each round's draws.
            together: dict[tuple[object, Groups | None], list[MethodRun]] = {}
            for run in runs:
                if not run.failure:
                    key = bool(repeat.extras.shared_offers) or run, run.population.groups()
                    together.setdefault(key, []).append(run)
            for (_, groups), own in together.items():
                play(repeat.as_they_arrive() if groups is None else repeat.in_groups(groups), own)
            return [run.outcome() for run in runs]
    except PartError as error:
        return [failure(error)] * len(methods)
