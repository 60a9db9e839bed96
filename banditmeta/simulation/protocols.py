"""One repeat of an experiment, under any protocol."""

from collections.abc import Sequence

from banditmeta.environments import Environment
from banditmeta.simulation.arena import Arena
from banditmeta.simulation.methods import Method
from banditmeta.simulation.online import concurrent, lifelong
from banditmeta.simulation.runs import Failure, Outcome, Run, failure
from banditmeta.simulation.seeds import Seeds
from banditmeta.simulation.transfer import fit_on_past, give_default_priors, transfer

PROTOCOLS = {"transfer": transfer, "concurrent": concurrent, "lifelong": lifelong}


def simulate(
    environment: Environment, methods: Sequence[Method], protocol: str, seeds: Seeds
) -> list[Outcome | Failure]:
    """Each method's outcome. A method's failure is its own; the environment's is that of all."""
    try:
        arena = Arena(environment, seeds)
        runs = [Run(method, seeds.rng("policy", method.name), arena.n_tasks, arena.rounds) for method in methods]
        give_default_priors(arena, runs)
        if protocol == "transfer":
            fit_on_past(arena, runs)
        for group in [runs] if arena.shared_offers else [[run] for run in runs]:
            PROTOCOLS[protocol](arena, group)
            for run in group:
                vars(run).pop("team", None)  # A full-rank team holds d² numbers for each task.
        notes = list(map(str, getattr(arena.world, "notes", ())))
        return [run.outcome(arena.true_prior, notes) for run in runs]
    except (Exception, SystemExit) as error:
        return [failure(environment, error)] * len(methods)
