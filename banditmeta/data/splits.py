"""The one way in which a fit holds tasks out."""

import numpy as np

from banditmeta._support.checks import Mask


def task_folds(n_tasks: int, seed: int, *, folds: int = 5, enough: int | None = None) -> list[Mask]:
    """Masks of held-out tasks: none for a single task, and only as many as it takes to hold out `enough` tasks.

    Learners get their tasks in the order of the ids, so a task's fold does not depend on where its rows stood.
    """
    folds = min(folds, n_tasks)
    labels = np.random.default_rng(seed).permutation(n_tasks) % folds
    needed = min(folds, -(-(enough or n_tasks) * folds // n_tasks)) if folds > 1 else 0
    return [labels == fold for fold in range(needed)]
