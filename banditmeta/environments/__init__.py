"""Environments: the past tasks' logs, and new tasks to play."""

from collections.abc import Callable

from banditmeta.environments.gaussian import Gaussian
from banditmeta.environments.interface import Environment
from banditmeta.environments.movielens import MovieLens
from banditmeta.environments.random_worlds import RandomWorld
from banditmeta.environments.table import Table

__all__ = ["Environment", "Gaussian", "MovieLens", "RandomWorld", "Table"]

ENVIRONMENTS: dict[str, Callable[..., Environment]] = {
    "gaussian": Gaussian,
    "movielens": MovieLens,
    "table": Table,
    "random-world": RandomWorld,
}
