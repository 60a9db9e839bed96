"""The only code that reads users' data files."""

from banditmeta.datasets.movielens import read_movielens
from banditmeta.datasets.tables import read_logs

__all__ = ["read_logs", "read_movielens"]
