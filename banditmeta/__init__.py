"""Meta-learning for contextual linear bandits: learn what past tasks share, and serve a new one well."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from banditmeta._version import __version__

if TYPE_CHECKING:
    from banditmeta import baselines, fewshot, testing
    from banditmeta.datasets import read_logs, read_movielens
    from banditmeta.environments import Gaussian, MovieLens, RandomWorld, Table
    from banditmeta.evaluation import Evaluation, Rule, evaluate
    from banditmeta.experiment import (
        Results,
        Study,
        StudyError,
        Survey,
        compare,
        load_results,
        run,
        survey,
        write_report,
    )
    from banditmeta.frames import DataWarning
    from banditmeta.learners import (
        AlternatingLeastSquares,
        Auto,
        ConvergenceWarning,
        EigenWeighting,
        EmpiricalBayes,
        GroupLasso,
        ItemMean,
        Moments,
        NoTransfer,
        Pooled,
        Popularity,
        TraceNorm,
    )
    from banditmeta.logs import TaskLogs
    from banditmeta.policies import Ball, BayesGreedy, EpsilonGreedy, Greedy, Hedged, LinTS, LinUCB, Uniform, load_agent
    from banditmeta.prior import Prior
    from banditmeta.schema import Column, Schema
    from banditmeta.simulation import Method, Oracle, TaskRecord, few_shot_error

__all__ = [
    "AlternatingLeastSquares",
    "Auto",
    "Ball",
    "BayesGreedy",
    "Column",
    "ConvergenceWarning",
    "DataWarning",
    "EigenWeighting",
    "EmpiricalBayes",
    "EpsilonGreedy",
    "Evaluation",
    "Gaussian",
    "Greedy",
    "GroupLasso",
    "Hedged",
    "ItemMean",
    "LinTS",
    "LinUCB",
    "Method",
    "Moments",
    "MovieLens",
    "NoTransfer",
    "Oracle",
    "Pooled",
    "Popularity",
    "Prior",
    "RandomWorld",
    "Results",
    "Rule",
    "Schema",
    "Study",
    "StudyError",
    "Survey",
    "Table",
    "TaskLogs",
    "TaskRecord",
    "TraceNorm",
    "Uniform",
    "__version__",
    "baselines",
    "compare",
    "evaluate",
    "few_shot_error",
    "fewshot",
    "load_agent",
    "load_results",
    "read_logs",
    "read_movielens",
    "run",
    "survey",
    "testing",
    "write_report",
]  # fmt: skip

# Names load on first use, from the lightest module that has them: `--help` then needs no NumPy, and a server
# that only plays agents needs no SciPy or pandas.
_MODULES = (
    "schema",
    "logs",
    "prior",
    "policies",
    "learners",
    "frames",
    "datasets",
    "environments",
    "simulation",
    "evaluation",
    "experiment",
)


def __getattr__(name: str) -> Any:
    if name in ("baselines", "fewshot", "testing"):
        return import_module(f"banditmeta.{name}")
    if name in __all__:
        for module in ["evaluation"] if name == "Rule" else _MODULES:  # The policies have a base class of that name.
            value = getattr(import_module(f"banditmeta.{module}"), name, None)
            if value is not None:
                globals()[name] = value
                return value
    raise AttributeError(f"module 'banditmeta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
