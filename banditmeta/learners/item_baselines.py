"""The rankings that a recommender's owner tries first. They are the same for every task, and never adapt."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from banditmeta.data.items import ITEM_MEAN, POPULARITY
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.features import learn_features
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior


@dataclass(frozen=True)
class ItemMean:
    """Rank by each item's mean reward, shrunk toward the overall mean as far as the marginal likelihood says.

    Examples
    --------
    >>> frame = pd.DataFrame({"user": [1, 1, 2, 2, 3], "film": ["a", "b", "a", "b", "b"], "stars": [5, 2, 4, 1, 2]})
    >>> logs = bm.TaskLogs.from_frame(frame, task="user", item="film", reward="stars")
    >>> bm.BayesGreedy().start(ItemMean().fit(logs)).recommend()
    ['a', 'b']
    """

    fewest_tasks: ClassVar = 1
    needs_items: ClassVar = True

    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs, Settings(), identity=False)
        return _rank_by(logs, _position(logs, ITEM_MEAN), 1.0)


@dataclass(frozen=True)
class Popularity:
    """Rank by how many rows each item has. Rewards are predicted along a rising line in the log of that.

    Examples
    --------
    >>> frame = pd.DataFrame({"user": [1, 1, 2, 2, 3], "film": ["a", "b", "a", "b", "b"], "stars": [5, 2, 4, 1, 2]})
    >>> logs = bm.TaskLogs.from_frame(frame, task="user", item="film", reward="stars")
    >>> bm.BayesGreedy().start(Popularity().fit(logs)).recommend()
    ['b', 'a']
    """

    fewest_tasks: ClassVar = 1
    needs_items: ClassVar = True

    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs, Settings(), identity=False)
        x = logs.features[:, (at := _position(logs, POPULARITY))]
        x = x - np.average(x, weights=logs.weight)
        slope = np.average(x * logs.reward, weights=logs.weight) / (np.average(x**2, weights=logs.weight) or 1)
        return _rank_by(logs, at, max(float(slope), 1e-3 * float(logs.reward.std() or 1)))


def _position(logs: TaskLogs, name: str) -> int:
    if logs.items is not None and (logs.schema is None or logs.schema.items is None):
        raise ValueError("it ranks by what was learnt from a table of items' rows, and these arms have other features")
    if logs.schema is None or logs.schema.items is None:
        raise ValueError("it needs item ids; name their column with item (--item)")
    names = logs.schema.feature_names
    return len(names) - 1 - names[::-1].index(name)  # A column of the user's may have this name too.


def _rank_by(logs: TaskLogs, position: int, slope: float) -> Prior:
    scaler = Scaler.scaled(logs)
    mean = np.zeros(logs.dim)
    residual = logs.reward - slope * logs.features[:, position]
    if scaler.intercept is not None:
        mean[scaler.intercept] = np.average(residual, weights=logs.weight) / logs.features[0, scaler.intercept]
    mean[position] = slope
    noise = float(residual.std()) or 1.0
    return replace(scaler.prior(np.zeros((logs.dim, 0)), 1), mean=mean, noise=noise)
