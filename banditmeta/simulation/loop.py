"""The round loop: the only code that sees both an episode and a population."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from banditmeta._checks import Indices
from banditmeta.environments import Environment
from banditmeta.policies import Setting
from banditmeta.simulation.entrants import Entrant
from banditmeta.simulation.learning import Learning
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import Failure, Outcome, PartError, blaming, failure
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds


def play(repeat: Repeat, tasks: Indices, entrants: list[Entrant]) -> None:
    """Play some tasks from their first round to their last. Several entrants need shared offers."""
    episode = repeat.episode(tasks)
    for t in range(repeat.rounds):
        arms, available = episode.offer()
        for entrant in entrants:
            with entrant.guard():
                choices = entrant.population.choose(tasks, arms, available)
            if entrant.failure:
                continue
            features = arms[np.arange(len(tasks)), choices]
            rewards, regrets = episode.step(choices)
            entrant.count(t, tasks, rewards, regrets, choices, getattr(episode, "played_items", None))
            with entrant.guard():
                entrant.population.update(tasks, features, rewards)
                if t + 1 == repeat.rounds:
                    entrant.population.finish(tasks)
        entrants = [entrant for entrant in entrants if not entrant.failure]
        if not entrants:
            return


def enter(repeat: Repeat, methods: Sequence[Method], protocol: str, traces: bool = False) -> list[Entrant]:
    needs_logs = protocol == "transfer" and any(method.reads_logs for method in methods)
    logs = repeat.logs if needs_logs else None
    setting = Setting(repeat.dim, repeat.n_tasks, repeat.rounds, logs, repeat.profiles, protocol)
    entrants = [Entrant(method, repeat, traces) for method in methods]
    fits: dict[object, Learning] = {}
    for entrant in entrants:
        with entrant.guard():
            entrant.enter(setting, fits)
    return entrants


def simulate(
    environment: Environment, methods: Sequence[Method], protocol: str, seeds: Seeds, *, traces: bool = False
) -> list[Outcome | Failure]:
    """Each method's outcome in one repeat. A method's failure is its own; the environment's is that of all."""
    try:
        with blaming(environment):
            repeat = Repeat(environment, seeds)
            entrants = enter(repeat, methods, protocol, traces)
            # Methods that take the tasks in the same groups can share each round's draws.
            together: dict[tuple[object, tuple[int, ...]], list[Entrant]] = {}
            for entrant in entrants:
                if not entrant.failure:
                    key = bool(repeat.extras.shared_offers) or entrant, (0, *entrant.population.stops())
                    together.setdefault(key, []).append(entrant)
            for (_, stops), own in together.items():
                for first, stop in pairwise(stops):
                    own = [entrant for entrant in own if not entrant.failure]
                    if own:
                        play(repeat, repeat.tasks[first:stop], own)
            return [entrant.outcome() for entrant in entrants]
    except PartError as error:
        return [failure(error)] * len(methods)
