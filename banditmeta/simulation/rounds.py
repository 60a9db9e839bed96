"""A round is three values: an offer, an action and its feedback.

They pass whole between an episode and a population. Only the classes that face a user's code take them apart:
`episodes.Checked` on one side, and `populations.Separate` and `sharing.Sharing` on the other. Every array is read-only,
and has a first axis of the m tasks that act.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, Mask, as_array, check_size
from banditmeta.policies import Ball

#: For each task an index among its arms, (m,); a list of those, (m, slots); or on a `Ball` a vector, (m, d).
Action: TypeAlias = NDArray[Any]
#: How far rounding, even in single precision, may leave a vector outside the ball.
SLACK = 1e-5


class Offer(NamedTuple):
    """The `arms` (m, K, d) or a `Ball`; which are `available`, (m, K), unless all are; and any ids of theirs.

    For a policy that counts them, `pending` has the rows (m, p) that were played and are still unanswered, padded with
    NaN features.
    """

    arms: Any
    available: Mask | None = None
    items: NDArray[Any] | None = None
    pending: "Feedback | None" = None

    @property
    def is_ball(self) -> bool:
        return isinstance(self.arms, Ball)

    @property
    def options(self) -> dict[str, Any]:
        """What `choose` may name."""
        if self.pending is None:
            return {"items": self.items}
        return {"items": self.items, "pending": self.pending.features, "pending_items": self.pending.items}

    def of(self, tasks: Any) -> "Offer":
        """That to some of the tasks."""
        return (
            self
            if self.is_ball
            else Offer._make([*(None if own is None else frozen(own[tasks]) for own in self[:3]), None])
        )

    def first(self, n_tasks: int) -> Action:
        """Each task's first arm on offer; on a `Ball`, the first axis."""
        if self.is_ball:
            return np.eye(1, self.arms.dim).repeat(n_tasks, axis=0)
        return np.zeros(n_tasks, dtype=int) if self.available is None else self.available.argmax(axis=1)

    def mask(self) -> Mask:
        """A new array of the arms that are available."""
        return np.ones(self.arms.shape[:2], dtype=bool) if self.available is None else self.available.copy()

    def first_lists(self, slots: int) -> Action:
        return np.argsort(~self.mask(), kind="stable")[:, :slots]

    def checked_lists(self, chosen: Any, slots: int) -> Action:
        """What `choose_list` returned, if it is a list for each task."""
        lists, (m, K) = np.array(chosen), self.arms.shape[:2]
        if lists.shape != (m, slots) or lists.dtype.kind not in "iu" or lists.min() < 0 or lists.max() >= K:
            raise ValueError(f"choose_list must return {slots} indices from 0 to {K - 1} for each task")
        if not np.diff(np.sort(lists)).all() or not np.take_along_axis(self.mask(), lists, axis=1).all():
            raise ValueError("choose_list returned an arm twice, or one that is not available")
        return lists

    def checked(self, chosen: Any, n_tasks: int) -> Action:
        """What `choose` returned, if it is an action on this offer."""
        arms, available = self[:2]
        if isinstance(arms, Ball):
            vectors = as_array("the vectors that choose returns", chosen, n_tasks, arms.dim).copy()
            longest = np.sqrt(np.vecdot(vectors, vectors).max())
            if longest > 1 + SLACK:
                raise ValueError(f"choose returned a vector of length {longest:.6g}, which is outside the Ball")
            return vectors
        action = np.array(chosen)
        indices = action.tolist() if action.shape == (n_tasks,) and action.dtype.kind in "iu" else [-1]
        if min(indices) < 0 or max(indices) >= arms.shape[1]:
            raise ValueError(f"choose must return {n_tasks} indices from 0 to {arms.shape[1] - 1}")
        if available is not None and not available[np.arange(n_tasks), action].all():
            raise ValueError("choose returned an arm that is not available")
        return action


class Feedback(NamedTuple):
    """The rows that the tasks saw: the played arms' `features` (m, d), their `rewards` (m,) and their `items`.

    `counters` has what the round added to each of the episode's, (m,). A task's earlier rows have one more axis.

    Lists have an axis of slots after those. A slot that nobody saw has a reward of NaN. For a choice, the arm that was
    taken has 1 and the others 0.
    """

    features: Array
    rewards: Array
    items: NDArray[Any] | None = None
    counters: Mapping[str, Array] = {}

    @property
    def rows(self) -> tuple[Any, ...]:
        return self[:-1]

    def of(self, index: Any) -> "Feedback":
        """Some of the rows."""
        return Feedback._make([*(None if part is None else frozen(part[index]) for part in self.rows), {}])

    @staticmethod
    def joined(parts: Sequence["Feedback"]) -> "Feedback":
        columns = zip(*(part.rows for part in parts), strict=True)
        rows = [None if column[0] is None else frozen(np.concatenate(column)) for column in columns]
        names = dict.fromkeys(name for part in parts for name in part.counters)
        counters = {
            n: np.concatenate([part.counters.get(n, np.zeros(len(part.rewards))) for part in parts]) for n in names
        }
        return Feedback._make([*rows, counters])


class FeedbackTable:
    """Room for so many rounds of feedback of each task. The `axes` name those two numbers."""

    def __init__(self, axes: list[tuple[str, int]], dim: int, slots: int = 1) -> None:
        in_lists = [("slots", slots)] * (slots > 1)
        check_size([*axes, *in_lists, ("features", dim)])
        self.shape = tuple(size for _, size in axes)
        rewards = np.zeros([size for _, size in axes + in_lists])
        self.stored = Feedback(np.zeros((*rewards.shape, dim)), rewards)

    def put(self, tasks: Indices, places: Indices, feedback: Feedback) -> None:
        for name, values in zip(Feedback._fields, feedback.rows, strict=False):
            if values is not None:
                column: Any = getattr(self.stored, name)
                if column is None or column.dtype != values.dtype:
                    column = room_for(values, column, self.shape)
                    self.stored = self.stored._replace(**{name: column})
                column[tasks, places] = values

    def __getitem__(self, index: Any) -> Feedback:
        return self.stored.of(index)


def room_for(values: NDArray[Any], table: NDArray[Any] | None, shape: tuple[int, ...]) -> NDArray[Any]:
    """A `table` that can also hold these values whole, or else a new one. Later ids may be longer, or text."""
    if table is None:
        return np.zeros(shape + values.shape[1:], values.dtype)
    is_alike = table.dtype.kind == values.dtype.kind
    return table.astype(np.result_type(table, values) if is_alike else object, copy=False)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """An array that nobody else holds, made read-only."""
    array.setflags(write=False)
    return array
