"""A custom learner. Run it with `banditmeta compare --learner ridge_pca_learner.py:RidgePCA`."""

from dataclasses import dataclass

import numpy as np

import banditmeta as bm


@dataclass(frozen=True)
class RidgePCA:
    """Fit each task alone, and keep the principal components of the fits."""

    rank: int = 3
    ridge: float = 10.0

    def fit(self, logs: bm.TaskLogs) -> bm.Prior:
        penalty = self.ridge * np.eye(logs.dim)
        W = np.array([np.linalg.solve(X.T @ X + penalty, X.T @ y) for X, y in logs.by_task()])
        _, s, Vt = np.linalg.svd(W - W.mean(axis=0), full_matrices=False)
        factor = Vt[: self.rank].T * s[: self.rank] / np.sqrt(logs.n_tasks)
        return bm.Prior(W.mean(axis=0), factor, noise=float(logs.reward.std()) / 2)
