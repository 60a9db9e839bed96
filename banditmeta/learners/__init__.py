"""Learners: from `TaskLogs` to a `Prior`."""

from collections.abc import Callable

from banditmeta.learners.alternating import AlternatingLeastSquares
from banditmeta.learners.auto import Auto
from banditmeta.learners.choices import on_differences
from banditmeta.learners.eigen_weighting import EigenWeighting
from banditmeta.learners.empirical_bayes import EmpiricalBayes
from banditmeta.learners.group_lasso import GroupLasso
from banditmeta.learners.interface import ConvergenceWarning, Learner
from banditmeta.learners.item_baselines import ItemMean, Popularity
from banditmeta.learners.moments import Moments
from banditmeta.learners.no_transfer import NoTransfer
from banditmeta.learners.pooled import Pooled
from banditmeta.learners.trace_norm import TraceNorm

__all__ = [
    "AlternatingLeastSquares", "Auto", "ConvergenceWarning", "EigenWeighting", "EmpiricalBayes", "GroupLasso",
    "ItemMean", "Learner", "Moments", "NoTransfer", "Pooled", "Popularity", "TraceNorm", "on_differences",
]  # fmt: skip

LEARNERS: dict[str, Callable[..., Learner]] = {
    learner.__name__: learner
    for learner in (
        Auto,
        EmpiricalBayes,
        TraceNorm,
        GroupLasso,
        Moments,
        EigenWeighting,
        AlternatingLeastSquares,
        Pooled,
        NoTransfer,
    )
}
#: Those that need item ids.
ITEM_LEARNERS: dict[str, Callable[..., Learner]] = {learner.__name__: learner for learner in (ItemMean, Popularity)}
