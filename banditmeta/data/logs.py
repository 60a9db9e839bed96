"""What past tasks left behind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from banditmeta._support.checks import Array, Indices, Mask, as_array, read_only
from banditmeta.data.items import Catalogue, Ids, Offers
from banditmeta.data.schema import Schema, check_schema
from banditmeta.data.slates import CHOICE, CHOICE_OR_NONE, feedback_of

_BY_ROW = ("own_features", "reward", "weight", "time", "propensity", "item_codes", "offer_codes", "slate")
#: A sample of tasks has at least this many.
FEWEST_SAMPLED = 100


@dataclass(frozen=True, init=False, eq=False, repr=False)
class TaskLogs:
    """Rows of features and rewards, each belonging to a task. Immutable.

    Parameters
    ----------
    task : (n,) numbers or strings
        Any row order, and any number of rows per task.
    features : (n, d)
    reward : (n,)
    schema : Schema, optional
        The columns that the features came from.
    profiles : (T, p), optional
        What is known of each task beforehand, in order of first appearance.
    slate : (n,) numbers or strings, optional
        A task's rows with one value were shown together.

    Attributes
    ----------
    task_ids, counts : (T,)
        The tasks in order of first appearance, and how many rows each has.
    task, features, reward, item, time, propensity, weight
        The rows grouped by task. A task's rows keep their order, or are in order of `time`.
    slate : (n,) or None
        A number for each row's slate. A slate's rows lie side by side, in the order of their slots.
    are_choices : bool
        Whether a task took one arm of each slate, or at most one. Its reward is 1, and the others' 0.
    ordered : bool
        Whether that is the order in which they happened. Ratings with ids and no times are often sorted by id.

    Notes
    -----
    Logs with item ids or contexts hold only each row's `own_features`, and its position in the catalogue `items`. Then
    `needs_features` is true, and a learner first fits item features to them. As a convenience, `features`, `dim` and
    `schema` give those of the seed 0.

    Examples
    --------
    >>> logs = TaskLogs(task=["b", "a", "b"], features=[[1, 0], [0, 1], [1, 1]], reward=[3, 4, 5])
    >>> logs, logs.reward.tolist()
    (TaskLogs(2 tasks, 3 rows, 2 features), [3.0, 5.0, 4.0])
    """

    task_ids: NDArray[Any]
    counts: Indices
    own_features: Array
    reward: Array
    own_schema: Schema | None
    profiles: Array | None = None
    time: NDArray[Any] | None = None
    propensity: Array | None = None
    items: Catalogue | None = None
    item_codes: Indices | None = None
    needs_features: bool = False
    ordered: bool = True
    is_in_id_order: bool = False
    #: The distinct sets of items that were on offer, and each row's.
    offers: Offers | None = None
    offer_codes: Indices | None = None
    #: How much each row counts; None if all count alike.
    weight: Array | None = None
    #: The times are in UTC. In days, their zones were so far ahead of that.
    utc_offsets: tuple[float, ...] = ()
    #: The logs as the user gave them, if these are what a learner takes of those.
    source: "TaskLogs | None" = None
    #: If the `source` is implicit feedback, its `Model`. These rows are then a sample, for learners that need rewards.
    source_model: Any = None
    slate: Indices | None = None
    #: How the slates were answered; see `data.slates`.
    feedback: str | None = None

    def __init__(
        self,
        task: ArrayLike,
        features: ArrayLike,
        reward: ArrayLike,
        *,
        schema: Schema | None = None,
        profiles: ArrayLike | None = None,
        slate: ArrayLike | None = None,
    ) -> None:
        X = as_array("features", features, "n", "d")
        if not X.size:
            raise ValueError(f"features has no {'columns' if len(X) else 'rows'}")
        y = as_array("reward", reward, len(X))
        check_schema(schema, X.shape[1])
        ids, codes = _numbered("task", task, len(X))
        profiles = None if profiles is None else as_array("profiles", profiles, len(ids), "p").copy()
        order = np.argsort(codes, kind="stable")
        slates = {}
        if slate is not None:
            numbers = _numbered("slate", codes * len(X) + _numbered("slate", slate, len(X))[1], len(X))[1]
            order = np.lexsort([numbers, codes])
            slates = {"slate": numbers[order], "feedback": feedback_of(numbers[order], y[order])}
        logs = self.adopt(ids, np.bincount(codes), X[order], y[order], schema, profiles=profiles, **slates)
        vars(self).update(vars(logs))

    @classmethod
    def adopt(cls, *values: Any, **named: Any) -> Self:
        """Logs from their fields: fresh arrays that are checked and grouped already, and are not copied again."""
        logs = object.__new__(cls)
        given = dict(zip((field.name for field in fields(cls)), values, strict=False)) | named
        vars(logs).update({key: read_only(v) if isinstance(v, np.ndarray) else v for key, v in given.items()})
        return logs

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def from_frame(
        frame: Any,
        *,
        task: str | Sequence[str] | None = None,
        reward: str | None = None,
        features: Sequence[str] | None = None,
        ignore: Sequence[str] = (),
        categorical: Sequence[str] = (),
        intercept: bool = True,
        drop_missing: bool = False,
        decimal: Literal[".", ","] | None = None,
        item: str | None = None,
        items: Any = None,
        profiles: Any = None,
        tags: Sequence[str] = (),
        context: Sequence[str] = (),
        time: str | None = None,
        propensity: str | None = None,
        encoding: str | None = None,
        liked: float | None = None,
        offered: str | None = None,
        names: Sequence[str] | None = None,
        weight: str | None = None,
        trials: str | None = None,
        slate: str | None = None,
    ) -> "TaskLogs":
        """Logs from a frame, with the options of `read_logs`."""
        arguments = dict(locals())
        from banditmeta.io.tables import logs_from_frame

        return logs_from_frame(**arguments)

    @property
    def features(self) -> Array:
        return self._encoded.own_features if self.needs_features else self.own_features

    @property
    def schema(self) -> Schema | None:
        return self._encoded.own_schema if self.needs_features else self.own_schema

    @cached_property
    def _encoded(self) -> "TaskLogs":
        from banditmeta.learners.features import encoded_row_for_row

        return encoded_row_for_row(self)

    @property
    def n_tasks(self) -> int:
        return len(self.counts)

    @property
    def n_rows(self) -> int:
        return len(self.reward)

    @property
    def dim(self) -> int:
        return int(self.features.shape[1])

    @property
    def task(self) -> NDArray[Any]:
        return read_only(np.repeat(self.task_ids, self.counts))

    @property
    def item(self) -> NDArray[Any] | None:
        return None if self.items is None else read_only(self.items.ids[self.item_codes])

    @property
    def starts(self) -> Indices:
        """The first row of each task, (T,)."""
        return np.cumsum(self.counts) - self.counts

    @property
    def owners(self) -> Indices:
        """Each row's task, as a position in `task_ids`, (n,)."""
        return np.repeat(np.arange(self.n_tasks), self.counts)

    @property
    def are_visits(self) -> bool:
        """Whether the table named no task, so that the ids are only numbers that the rows were given."""
        return bool(self.own_schema and self.own_schema.roles and "task" not in self.own_schema.roles)

    @property
    def are_choices(self) -> bool:
        return self.feedback in (CHOICE, CHOICE_OR_NONE)

    @property
    def are_totals(self) -> bool:
        """Whether the table had successes in trials, so that a weight counts those."""
        return bool(self.own_schema and "trials" in self.own_schema.roles)

    @property
    def relative_weights(self) -> Array:
        """Each row's weight over their mean, (n,)."""
        return np.ones(self.n_rows) if self.weight is None else self.weight / self.weight.mean()

    @cached_property
    def weight_unit(self) -> float:
        """The weight that counts as one observation.

        For clicks that is 1. Other rewards have a noise that is fitted, and a choice that counted many times would look
        free of noise. So there only relative weights count. They
        are scaled to add up to the effective sample size, (Σω)²/Σω².
        """
        if self.weight is None or (np.isin(self.reward, (0, 1)).all() and not self.are_choices):
            return 1.0
        return float(self.weight @ self.weight / self.weight.sum())

    @property
    def row_weights(self) -> Array:
        """How many observations each row counts as, (n,)."""
        return np.ones(self.n_rows) if self.weight is None else self.weight / self.weight_unit

    @cached_property
    def groups(self) -> Indices | None:
        """Each row's user-item group as a number, (n,). None if no task meets an item twice."""
        if self.items is None or self.item_codes is None:
            return None
        pairs = self.owners * len(self.items.ids) + self.item_codes
        if (np.diff(pairs) > 0).all() or np.diff(np.sort(pairs)).all():
            return None
        return np.unique(pairs, return_inverse=True)[1]

    def by_task(self) -> Iterator[tuple[Array, Array]]:
        """Each task's features (n_t, d) and rewards (n_t,), in the order of `task_ids`."""
        for start, count in zip(self.starts, self.counts, strict=True):
            yield self.features[start : start + count], self.reward[start : start + count]

    def select(self, tasks: ArrayLike | None = None, *, ids: Any = None) -> "TaskLogs":
        """The logs of some tasks, given as a mask over `task_ids`, as positions in it, or by their `ids`."""
        if (tasks is None) == (ids is None):
            raise ValueError("give either tasks, as a mask or positions, or ids")
        if ids is not None:
            ids = [ids] if isinstance(ids, str | Real) else list(ids)
            tasks = Ids("task", self.task_ids).positions(ids)
            if tasks.min(initial=0) < 0:
                raise ValueError(f"there is no task {ids[tasks.argmin()]!r}")
        keep = np.zeros(self.n_tasks, dtype=bool)
        try:
            keep[np.asarray(tasks)] = True
        except IndexError as error:
            raise ValueError(f"tasks must be a mask or positions among {self.n_tasks} tasks: {error}") from None
        if not keep.any():
            raise ValueError("tasks selects no task")
        return self.take(np.repeat(keep, self.counts))

    def some_tasks(self, rows: int, among: Mask | None = None, seed: int = 0) -> Mask:
        """Random ones with about this many rows in all, and at least `FEWEST_SAMPLED` if there are."""
        order = np.random.default_rng(seed).permutation(self.n_tasks if among is None else np.flatnonzero(among))
        count = max(int(np.searchsorted(self.counts[order].cumsum(), rows, "right")), FEWEST_SAMPLED)
        return np.isin(np.arange(self.n_tasks), order[:count])

    @property
    def extreme_tasks(self) -> Mask:
        """The one with the lowest reward, and the one with the highest."""
        return np.isin(np.arange(self.n_tasks), self.owners[[self.reward.argmin(), self.reward.argmax()]])

    def take(self, rows: Mask) -> "TaskLogs":
        """The logs of some rows."""
        counts = np.bincount(self.owners[rows], minlength=self.n_tasks)
        return self.indexed(rows, counts > 0, counts=counts[counts > 0])

    def unordered(self) -> "TaskLogs":
        return self.changed(ordered=False, is_in_id_order=False) if self.ordered else self

    def with_features(self, features: Array, schema: Schema | None) -> "TaskLogs":
        return self.changed(own_features=features, own_schema=schema, needs_features=False)

    @property
    def is_implicit(self) -> bool:
        """Whether each row is an item that its task chose, and no row tells of any other."""
        return self.needs_features and self.own_schema is not None and self.own_schema.is_implicit

    def as_implicit(self, liked: float | None) -> "TaskLogs":
        """The rows from that reward up, or all, as implicit feedback.

        An item without a row has no columns, so none are kept.
        """
        if self.items is None or self.own_schema is None:
            raise ValueError("implicit feedback needs item ids; name their column with item (--item)")
        if liked is not None and self.reward.max() < liked:
            raise ValueError(
                f"no reward is {liked:g} or more, so nothing is liked; the highest is {self.reward.max():g}"
            )
        logs = self if liked is None else self.take(self.reward >= liked)
        schema = replace(self.own_schema, columns=(), intercept=True, crossing=None, is_implicit=True, liked=liked)
        ones = np.ones((logs.n_rows, 1))
        changes = {"own_features": ones, "reward": ones[:, 0], "propensity": None, "needs_features": True}
        return TaskLogs.changed(logs, own_schema=schema, slate=None, feedback=None, **changes)

    def with_reward(self, reward: Array) -> "TaskLogs":
        return self.changed(reward=reward)

    def changed(self, **changes: Any) -> "TaskLogs":
        return self.adopt(**self.fields() | changes)

    def indexed(self, rows: Any, tasks: Any, **changes: Any) -> "TaskLogs":
        """With the fields that have an entry for each row indexed by `rows`, and likewise for `tasks`."""
        indexes = dict.fromkeys(_BY_ROW, rows) | dict.fromkeys(("task_ids", "profiles"), tasks)
        values = self.fields()
        taken = {name: values[name][at] for name, at in indexes.items() if values[name] is not None}
        return self.changed(**taken | {"source": None, "source_model": None} | changes)

    def __repr__(self) -> str:
        of_items = f", {len(self.items.ids)} items" if self.items else ""
        features = "" if self.needs_features else f", {self.dim} features"
        return f"TaskLogs({self.n_tasks} tasks, {self.n_rows} rows{of_items}{features})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(TaskLogs.adopt, **self.fields()), ()


def _numbered(name: str, task: ArrayLike, n_rows: int) -> tuple[NDArray[Any], Indices]:
    """The distinct ids in order of first appearance, and each row's position among them."""
    ids = np.asarray(task)
    if ids.dtype.kind not in "iub" and not hasattr(task, "dtype"):
        ids = np.asarray(task, dtype=object)  # Or NumPy would make one task of 7 and "7".
    if ids.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), one id for each row of features, not {ids.shape}")
    if ids.dtype.kind == "f" and (rounded := np.isfinite(ids) & (np.spacing(np.abs(ids)) > 1)).any():
        raise ValueError(f"{name}[{rounded.argmax()}] is an id that was rounded to a float, so ids may have merged")
    if ids.dtype.kind in "iub":
        _, first, codes = np.unique(ids, return_index=True, return_inverse=True)
        return ids[np.sort(first)], np.argsort(np.argsort(first))[codes]
    seen: dict[object, int] = {}
    positions = np.empty(n_rows, dtype=np.intp)
    for row, value in enumerate(ids.tolist()):
        if not (isinstance(value, str) or (isinstance(value, Real) and np.isfinite(float(value)))):
            raise ValueError(f"{name}[{row}] is {value!r}; an id must be a string or a finite number")
        positions[row] = seen.setdefault(value, len(seen))
    return ids[np.unique(positions, return_index=True)[1]], positions


def check_logs(logs: object) -> None:
    if not isinstance(logs, TaskLogs):
        raise ValueError(f"logs must be a TaskLogs, as read_logs gives, not {type(logs).__name__}")
