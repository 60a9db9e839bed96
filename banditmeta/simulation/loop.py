"""The round loop, in which methods meet an episode."""

from collections.abc import Iterable, Mapping, Sequence

from banditmeta.environments import Environment
from banditmeta.policies import Setting
from banditmeta.prior import Prior
from banditmeta.simulation.entrants import Entrant
from banditmeta.simulation.learning import Learning
from banditmeta.simulation.measures import Measure
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import Failure, Outcome, PartError, blaming, failure
from banditmeta.simulation.populations import Groups
from banditmeta.simulation.repeat import Repeat, Step
from banditmeta.simulation.seeds import Seeds


def play(steps: Iterable[Step], entrants: list[Entrant]) -> None:
    """Several entrants need shared offers."""
    for step in steps:
        offer = step.episode.offer()
        for entrant in entrants:
            entrant.act(step, offer)
        entrants = [entrant for entrant in entrants if not entrant.failure]
        if not entrants:
            return


def enter(
    repeat: Repeat,
    methods: Sequence[Method],
    protocol: str,
    traces: bool = False,
    measures: Mapping[str, Measure] | None = None,
) -> list[Entrant]:
    needs_logs = protocol == "transfer" and any(method.reads_logs for method in methods)
    logs = repeat.logs if needs_logs and repeat.has_logs else None
    setting = Setting(repeat.dim, repeat.n_tasks, repeat.rounds, logs, repeat.profiles, protocol, repeat.ball)
    entrants = [Entrant(method, repeat, traces, measures) for method in methods]
    fits: dict[object, Learning] = {}
    for entrant in entrants:
        with entrant.guard():
            entrant.enter(setting, fits)
    return entrants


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
        for prior, own in by_prior.items()
        for method, outcome in zip(
            own, _simulate(environment, own, protocol, seeds, traces, measures, prior), strict=True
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
            entrants = enter(repeat, methods, protocol, traces, measures)
            # Methods that take the tasks in the same groups can share each round's draws.
            together: dict[tuple[object, Groups | None], list[Entrant]] = {}
            for entrant in entrants:
                if not entrant.failure:
                    key = bool(repeat.extras.shared_offers) or entrant, entrant.population.groups()
                    together.setdefault(key, []).append(entrant)
            for (_, groups), own in together.items():
                play(repeat.as_they_arrive() if groups is None else repeat.in_groups(groups), own)
            return [entrant.outcome() for entrant in entrants]
    except PartError as error:
        return [failure(error)] * len(methods)
