from dataclasses import dataclass

import numpy as np

from banditmeta._support.checks import Array, check_integer
from banditmeta.data.batches import row_batches
from banditmeta.data.logs import TaskLogs
from banditmeta.data.splits import task_folds
from banditmeta.learners.choices import on_differences
from banditmeta.learners.features import learn_features
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior

#: The ridge penalties tried, for each row, on scaled features.
PENALTIES = np.logspace(-9, 3, 49)


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The baseline of one model for everyone: a ridge fit as the mean, at rank 0.

    The penalty and the noise come from five folds of held-out tasks (of rows, if there is one task).

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> Pooled().fit(logs).factor.shape
    (8, 0)
    """

    seed: int = 0

    def __post_init__(self) -> None:
        check_integer("seed", self.seed)

    @on_differences
    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs, Settings(seed=self.seed))
        scaler = Scaler.standardised(logs)
        groups = logs.counts if logs.n_tasks > 1 else np.ones(logs.n_rows, dtype=int)
        folds = [np.repeat(fold, groups) for fold in task_folds(len(groups), self.seed)]
        folds = folds or [np.ones(1, dtype=bool)]
        reward = scaler.reward
        roots = np.sqrt(logs.relative_weights)
        grams = np.zeros((len(folds), logs.dim + 1, logs.dim + 1))
        for rows in row_batches(logs):
            joined = np.column_stack([logs.features[rows] @ scaler.forward, reward[rows]])
            joined *= roots[rows, None]
            for gram, fold in zip(grams, folds, strict=True):
                part = joined[fold[rows]]
                gram += part.T @ part

        total = grams.sum(axis=0)
        penalties = PENALTIES * logs.n_rows
        errors = np.zeros(len(penalties))
        for gram in grams:
            W = np.vstack([_ridge(total - gram, penalties), -np.ones(len(penalties))])
            errors += np.sum(W * (gram @ W), axis=0)
        best = int(errors.argmin())
        return scaler.prior(
            np.zeros((logs.dim, 0)),
            np.sqrt(max(errors[best], 0) / logs.n_rows),
            mean=_ridge(total, penalties)[:, best],
            penalty=float(PENALTIES[best]),
        )


def _ridge(gram: Array, penalties: Array) -> Array:
    """The ridge weights for each penalty, (d, penalties), from the Gram matrix of [X y]."""
    values, vectors = np.linalg.eigh(gram[:-1, :-1])
    weights: Array = vectors @ ((vectors.T @ gram[:-1, -1])[:, None] / (values[:, None] + penalties))
    return weights
