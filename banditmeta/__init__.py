"""Meta-learning for contextual linear bandits: learn what past tasks share, and serve a new one well."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from banditmeta._version import __version__

if TYPE_CHECKING:
    from banditmeta import baselines, fewshot, testing
    from banditmeta._support.checks import DataWarning
    from banditmeta.data.columns import Column
    from banditmeta.data.logs import TaskLogs
    from banditmeta.data.schema import Schema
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
        to_gymnasium,
        write_report,
    )
    from banditmeta.io.movielens import read_movielens
    from banditmeta.io.tables import read_logs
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
        on_differences,
    )
    from banditmeta.model.prior import Prior
    from banditmeta.policies import (
        Ball,
        BayesGreedy,
        BayesUCB,
        EpsilonGreedy,
        Greedy,
        Hedged,
        InformationDirected,
        LinTS,
        LinUCB,
        OptimalDesign,
        Uniform,
        load_agent,
    )
    from banditmeta.simulation import Method, Oracle, TaskRecord, few_shot_error

__all__ = [
    "AlternatingLeastSquares",
    "Auto",
    "Ball",
    "BayesGreedy",
    "BayesUCB",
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
    "InformationDirected",
    "ItemMean",
    "LinTS",
    "LinUCB",
    "Method",
    "Moments",
    "MovieLens",
    "NoTransfer",
    "OptimalDesign",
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
    "on_differences",
    "read_logs",
    "read_movielens",
    "run",
    "survey",
    "testing",
    "to_gymnasium",
    "write_report",
]  # fmt: skip

# Names load on first use, from the lightest module that has them: `--help` then needs no NumPy, and a server
# that only plays agents needs no SciPy or pandas.
_MODULES = (
    "_support.checks",
    "data.columns",
    "data.schema",
    "data.logs",
    "model.prior",
    "policies",
    "learners",
    "io.tables",
    "io.movielens",
    "environments",
    "simulation",
    "evaluation",
    "experiment",
)


def __getattr__(name: str) -> Any:
    if name in ("baselines", "fewshot", "testing"):
        return import_module(f"banditmeta.{name}")
    for module in _MODULES if name in __all__ else ():
        value = getattr(import_module(f"banditmeta.{module}"), name, None)
        if value is not None:
            globals()[name] = value
            return value
    raise AttributeError(f"module 'banditmeta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
