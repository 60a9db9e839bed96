"""Playing methods in a world, and counting their regret."""

from banditmeta.simulation.few_shot import few_shot_error
from banditmeta.simulation.loop import simulate
from banditmeta.simulation.measures import TaskRecord
from banditmeta.simulation.methods import Method, Oracle

__all__ = ["Method", "Oracle", "TaskRecord", "few_shot_error", "simulate"]
