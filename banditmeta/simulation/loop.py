"""The round loop, in which methods meet an episode."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from banditmeta.environments import Environment
from banditmeta.environments.lists import SINGLE, Lists
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.simulation.delay import AT_ONCE, Timing
from banditmeta.simulation.entering import Entrance
from banditmeta.simulation.measures import Measure
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import Failure, MismatchError, Outcome, PartError, blaming, failure
from banditmeta.simulation.protocols import PROTOCOLS, USUAL_PROTOCOL, Groups
from banditmeta.simulation.repeat import Repeat, Step
from banditmeta.simulation.runs import MethodRun
from banditmeta.simulation.seeds import Seeds


def play(steps: Iterable[Step], runs: list[MethodRun]) -> None:
    """Several runs need shared offers."""
    for step in steps:
        offer = step.episode.offer()
        for run in runs:
            run.act(step, offer)
            if run.failure:
                runs = [other for other in runs if other is not run]
        if not runs:
            return


class Rules(NamedTuple):
    """How methods play, and what is kept of it."""

    protocol: str = USUAL_PROTOCOL
    timing: Timing = AT_ONCE
    traces: bool = False
    lists: Lists = SINGLE


def enter(
    repeat: Repeat, methods: Sequence[Method], rules: Rules, measures: Mapping[str, Measure] | None = None
) -> list[MethodRun]:
    needs_logs = PROTOCOLS[rules.protocol].has_past and any(method.reads_logs for method in methods)
    setting = Setting(
        repeat.dim,
        repeat.n_tasks,
        repeat.rounds,
        logs=repeat.logs if needs_logs and repeat.has_logs else None,
        profiles=repeat.profiles,
        protocol=rules.protocol,
        ball=repeat.ball,
        delay=max(rules.timing.delays),
        batch=rules.timing.batch,
        delays=rules.timing.delays,
        horizon=repeat.rounds,
        slots=repeat.lists.slots,
        feedback=repeat.lists.feedback,
    )
    entrance = Entrance(repeat, setting)
    runs = [MethodRun(method, repeat, rules.traces, measures) for method in methods]
    for run in runs:
        run.enter(entrance)
        if run.failure and run.failure.is_fatal:
            raise MismatchError(run.failure.message)
    return runs


def simulate(
    environment: Environment,
    methods: Sequence[Method],
    rules: Rules,
    seeds: Seeds,
    measures: Mapping[str, Measure] | None = None,
) -> list[Outcome | Failure]:
    """Each method's outcome in one repeat. A method's failure is its own; the environment's is that of all."""
    by_prior: dict[Prior | None, list[Method]] = {}
    for method in methods:
        by_prior.setdefault(method.learner if isinstance(method.learner, Prior) else None, []).append(method)
    outcomes: dict[int, Outcome | Failure] = {}
    for prior, members in by_prior.items():
        try:
            with blaming(environment):
                found = _play_all(Repeat(environment, seeds, prior, rules.lists), members, rules, measures)
        except PartError as error:
            found = [failure(error)] * len(members)
        outcomes.update(zip(map(id, members), found, strict=True))
    return [outcomes[id(method)] for method in methods]


def _play_all(
    repeat: Repeat, methods: Sequence[Method], rules: Rules, measures: Mapping[str, Measure] | None
) -> list[Outcome | Failure]:
    runs = enter(repeat, methods, rules, measures)
    # Methods that take the tasks in the same groups can share each round's draws.
    together: dict[tuple[object, Groups | None], list[MethodRun]] = {}
    for run in runs:
        if not run.failure:
            key = repeat.extras.shared_offers or run, run.population.groups()
            together.setdefault(key, []).append(run)
    for (_, groups), alike in together.items():
        play(repeat.as_they_arrive() if groups is None else repeat.in_groups(groups), alike)
    return [run.outcome() for run in runs]
