"""From a prior and users' events to a file of each user's best unseen items."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from banditmeta._support.checks import Array, Indices
from banditmeta._support.progress import progress
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.features import features_of
from banditmeta.data.items import id_columns, id_key, whole_number
from banditmeta.data.slates import slate_starts
from banditmeta.io.writing import BYTE_ORDER_MARK, to_csv
from banditmeta.model.prior import Prior, items_of
from banditmeta.policies.catalogue import CatalogueArms, catalogue_arms
from banditmeta.policies.requests import checked_rewards
from banditmeta.serving.events import Events

if TYPE_CHECKING:
    from banditmeta.policies import ScoringRule

#: A chunk of work has at most this many users, and gives at most this many rows.
USERS, ROWS = 20_000, 200_000
#: Users are served together until their beliefs, their events and a catalogue for each are so many numbers.
NUMBERS_AT_ONCE = 2**23


@dataclass(frozen=True, kw_only=True)
class Lists:
    """How each user's list is made: its length, its moment, whether it may hold the user's own items, and names."""

    policy: "ScoringRule[Any]"
    top: int
    context: Any = None
    keep_seen: bool = False
    labels: bool = False
    #: The positions of the only items that may be listed.
    stock: Indices | None = None


def write_recommendations(
    prior: Prior, events: Events, lists: Lists, file: BinaryIO, is_csv: bool, *, jobs: int, seed: int
) -> int:
    """Write CSV, or else Parquet, and tell how many rows."""
    if lists.labels and items_of(prior).labels is None:
        raise ValueError(
            "this prior has no names of items; fit it with a table of items (--items) that has a name or title"
        )
    frames = _frames(prior, events, lists, jobs, seed)
    count = 0
    writer = None
    if is_csv and not _is_ascii(prior, events, lists):
        file.write(BYTE_ORDER_MARK.encode())
    for frame in frames:
        if is_csv:
            file.write(to_csv(frame, header=file.tell() <= len(BYTE_ORDER_MARK.encode())).encode())
        else:
            table = pa.Table.from_pandas(frame, preserve_index=False)
            (writer := writer or pq.ParquetWriter(file, table.schema)).write_table(table)
        count += len(frame)
    if writer:
        writer.close()
    return count


def _is_ascii(prior: Prior, events: Events, lists: Lists) -> bool:
    table = items_of(prior)
    labels = table.labels if lists.labels and table.labels is not None else ()
    names = [table.name, *(prior.schema.task_columns if prior.schema else ())]
    return all(str(text).isascii() for texts in (names, events.users, table.ids, labels) for text in texts)


def _frames(prior: Prior, events: Events, lists: Lists, jobs: int, seed: int) -> Iterator[pd.DataFrame]:
    table = items_of(prior)
    step = int(np.clip(ROWS // min(lists.top, len(table.ids)), 1, USERS))
    catalogue_arms(prior, lists.context)  # A fault in the context, or a note on it, comes once and before any work.
    assert prior.schema is not None
    task = prior.schema.task_columns
    users = list(map(_one_type, id_columns(task, events.users).values()))
    items = _one_type(table.ids)
    starts = range(0, len(events.users), step)
    calls = (joblib.delayed(_serve)(prior, events.part(at, at + step), lists, [seed, at]) for at in starts)
    served = joblib.Parallel(min(joblib.effective_n_jobs(jobs), len(starts)), return_as="generator")(calls)
    for start, (counts, best, expected) in zip(starts, served, strict=True):
        ranks = np.arange(len(best)) - np.repeat(np.cumsum(counts) - counts, counts) + 1
        owners = start + np.repeat(np.arange(len(counts)), counts)
        columns = [*(ids[owners] for ids in users), items[best], ranks, expected]
        ours = [name + "_in_list" * (name in (*task, table.name)) for name in ("rank", "expected_reward")]
        names = [*task, table.name, *ours]
        if lists.labels and table.labels is not None:
            columns.insert(-2, pd.array(table.labels[best], dtype="string"))
            names.insert(-2, f"{table.name}_name")
        yield pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
        progress("Recommending", start + len(counts), len(events.users))


def _one_type(ids: Any) -> Any:
    """Whole numbers if that loses nothing, as with 7 but not 007, and otherwise text."""
    keys = list(map(id_key, ids.tolist()))
    if all(number is not None and number < 2**63 for number in map(whole_number, keys)):
        return np.array(keys, dtype=np.int64)
    return pd.array(keys, dtype="string")


@one_blas_thread()
def _serve(prior: Prior, events: Events, lists: Lists, seed: list[int]) -> tuple[Indices, Indices, Array]:
    """How many items each user gets; and for all in a row, their positions and expected rewards."""
    assert prior.schema is not None
    catalogue = catalogue_arms(prior, lists.context)
    rng = np.random.default_rng(seed)
    every = np.arange(len(catalogue.features))
    absent = every[:0] if lists.stock is None else np.setdiff1d(every, lists.stock)
    best = np.full((len(events.users), min(lists.top, len(every))), -1)
    expected = np.zeros(best.shape)
    for users, rows in _in_step(events, prior, lists.policy, catalogue):
        profiles = None if events.profiles is None else events.profiles[users]
        agent = lists.policy.start_batch(prior, len(users), rng=rng, profiles=profiles)
        items, y = events.items[rows], events.rewards[rows]
        is_known = items < len(every)
        if rows.size:
            X = features_of(prior.schema, events.row_features[rows.ravel()], np.where(is_known, items, -1).ravel())
            if events.slates is not None:
                for slate in np.split(np.arange(len(X)), slate_starts(events.slates[rows[0]])[1:]):
                    agent.learn_slate(X[slate], y[0, slate])
            elif not events.is_implicit:
                agent.learn_events(X.reshape(*rows.shape, -1), checked_rewards(prior, "reward", y, *y.shape), items)
            elif y.any():
                liked = items[y > 0].reshape(len(users), -1)
                agent.learn_events(X[y.ravel() > 0].reshape(*liked.shape, -1), None, liked)
        is_seen = is_known & (events.slates is None or y > 0)  # Of a slate, only the one that was taken.
        is_left_out = np.pad(is_seen & (not lists.keep_seen), [(0, 0), (0, len(absent))], constant_values=True)
        items = np.hstack([items, np.tile(absent, (len(users), 1))])
        found = agent.best_on(catalogue, lists.top, (is_left_out.nonzero()[0], items[is_left_out]))
        best[users, : found.shape[1]] = found
        expected[users, : found.shape[1]] = agent.predict_items(catalogue, found)
    return np.count_nonzero(best >= 0, axis=1), best[best >= 0], expected[best >= 0]


def _in_step(
    events: Events, prior: Prior, policy: "ScoringRule[Any]", catalogue: CatalogueArms
) -> Iterator[tuple[Indices, Indices]]:
    """Users (m,) whom one agent can serve, and their events' rows (m, n).

    They have as many events, and in implicit feedback like as many. They lack the same fields of their profiles.
    Choices are learnt for one user at a time.
    """
    belief = policy.new_belief(prior, 1)
    n_items, dim = catalogue.through(belief.expansion).features.shape
    held = sum(array.size for array in belief.state().values())
    counts = np.diff(events.bounds)
    liked = np.diff(np.append(0, np.cumsum(events.rewards > 0))[events.bounds]) * events.is_implicit
    kinds = np.column_stack([counts, liked, *([] if events.profiles is None else [np.isnan(events.profiles)])])
    for alike in pd.DataFrame(kinds).groupby(list(range(kinds.shape[1]))).indices.values():
        n = counts[alike[0]]
        numbers = held + (n_items + n * (1 + len(belief.item_statistics()))) * dim
        size = 1 if events.slates is not None and n else max(NUMBERS_AT_ONCE // numbers, 1)
        for start in range(0, len(alike), size):
            users = np.asarray(alike[start : start + size])
            yield users, events.bounds[users, None] + np.arange(n)
