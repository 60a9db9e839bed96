"""Items by id: what a table says of them, and the vectors that were learnt for them."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, Mask, read_only, tell
from banditmeta.data.columns import Column, names_of

ITEM_MEAN, POPULARITY, ITEM_BIAS = "item mean", "log popularity", "item bias"
#: Above the size of any item's number. A float holds it exactly, and two of a million new items hardly ever share one.
MOST_NUMBER = 2**41
#: A vector is an item's if no feature differs by more than this share of its largest size.
NEAR = 0.01


def id_key(value: object) -> str:
    """The form in which ids are matched: 7, 7.0 and "7" are one, and "007" is another. A tuple is a line of CSV."""
    if isinstance(value, tuple):
        parts = (canonical(id_key(part)) for part in value)
        return ",".join('"' + part.replace('"', '""') + '"' if set(part) & set(',"\r\n') else part for part in parts)
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.hex() if isinstance(value, bytes) else str(value).strip()


def canonical(key: str) -> str:
    """One spelling for an id that programs write in several: 7 for 7.0, one form of each accent, and one space."""
    whole, point, zeros = key.partition(".")
    if point and whole.removeprefix("-").isdecimal() and not zeros.strip("0"):
        return whole
    return key if key.isascii() else re.sub(r"[^\S\x00-\x7f]", " ", normalize("NFC", key))


def whole_number(key: str) -> int | None:
    """The number that an id spells, if that loses nothing and 64 bits hold it: 7 or −7, but not 007."""
    if not re.fullmatch("0|-?[1-9][0-9]{0,19}", key):
        return None
    return int(key) if -(2**63) <= int(key) < 2**64 else None


def id_columns(names: Sequence[str], ids: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Ids back in the one or several columns that they were read from."""
    if len(names) == 1:
        return {names[0]: ids}
    return dict(zip(names, np.array(list(csv.reader(ids)), dtype=object).T, strict=True))


def id_order(ids: NDArray[Any]) -> Indices:
    """The order of a fit. Unlike `Ids.order`, it is the same whether the ids came as numbers or as text."""
    if ids.dtype.kind in "iu" and ids.min() >= 0:
        return np.argsort(ids)
    keys = [id_key(value).removesuffix(".0") for value in ids.tolist()]
    return np.array(sorted(range(len(keys)), key=lambda at: (len(keys[at]), keys[at])))


@dataclass(frozen=True, eq=False)
class Ids:
    """The user's own ids, (I,), from the column `name`."""

    name: str
    ids: NDArray[Any]

    @cached_property
    def _index(self) -> dict[str, int]:
        exact = {id_key(value): position for position, value in enumerate(self.ids.tolist())}
        return {canonical(key): position for key, position in exact.items()} | exact

    @cached_property
    def order(self) -> Indices:
        """The positions as a user would sort them: numbers by size, and text by the alphabet."""
        return np.argsort(self.ids if self.ids.dtype != object else self.ids.astype(str), kind="stable")

    def positions(self, ids: Iterable[Any]) -> Indices:
        """Where each id is, or −1."""
        if isinstance(ids, np.ndarray) and ids.dtype.kind == self.ids.dtype.kind == "i" and len(self.ids):
            found = self.order[np.searchsorted(self.ids, ids, sorter=self.order).clip(max=len(self.ids) - 1)]
            return np.where(self.ids[found] == ids, found, -1)
        keys = map(id_key, ids.tolist() if isinstance(ids, np.ndarray) else ids)
        find = self._index.get
        return np.array([at if (at := find(k)) is not None else find(canonical(k), -1) for k in keys], int)


@dataclass(frozen=True, eq=False)
class Catalogue(Ids):
    """Items, with their `content` (I, c) from some `columns`, and perhaps `labels` for people to read."""

    columns: tuple[Column, ...]
    content: Array
    labels: NDArray[Any] | None = None
    #: Where the content was not given, and is the average.
    is_blank: Mask | None = None

    def reordered(self, order: Indices) -> "Catalogue":
        labels, is_blank = (None if part is None else part[order] for part in (self.labels, self.is_blank))
        return Catalogue(self.name, read_only(self.ids[order]), self.columns, self.content[order], labels, is_blank)


@dataclass(frozen=True, eq=False)
class Offers:
    """Sets of items. Offer k has the positions `items[starts[k] : starts[k + 1]]` in a catalogue."""

    starts: Indices
    items: Indices

    @property
    def widest(self) -> int:
        return int(np.diff(self.starts).max())

    def renumbered(self, positions: Indices) -> "Offers":
        """With each item at another place. An offer's items ascend."""
        sizes = np.diff(self.starts)
        items = positions[self.items]
        return Offers(self.starts, items[np.lexsort([items, np.repeat(np.arange(len(sizes)), sizes)])])

    def padded(self, offers: Indices) -> tuple[Indices, Mask]:
        """Some offers' items (m, K), and which of those are no padding."""
        sizes = (self.starts[offers + 1] - self.starts[offers])[:, None]
        steps = np.arange(sizes.max())
        return self.items[self.starts[offers, None] + steps % sizes], steps < sizes

    def hold(self, offers: Indices, items: Indices) -> Mask:
        """Whether each of these offers has the item at its place."""
        base = np.int64(max(self.items.max(), items.max()) + 2)
        owners = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return np.isin(offers * base + items, owners * base + self.items)


@dataclass(frozen=True, eq=False)
class ItemTable(Ids):
    """What turns an item into features.

    Attributes
    ----------
    learnt : names
        Of the learnt features. If `vectors` has more, the rest are the content as it is.
    vectors : (I, e + q)
        Each item's e features, and then its slope in each of q context features.
    columns, average : the content's columns, and their mean (c,)
    from_content : (1 + c, e + q)
        [1, content] times this is the vector of an item that nobody has rated.
    usual : (I, f), optional
        Each item's shrunk mean of the schema's `following_features`, if there are any.
    uncertainty : (I,), optional
        The share of its vector's prior variance that an item's rows leave: 1 for an unrated item.
    labels : (I,), optional
        Names for people to read.
    counts : (I,), optional
        The rows that each item had in the fit, by their weights.
    most_repeats
        The cap on a task's rows of one item.
    """

    learnt: tuple[str, ...]
    vectors: Array
    n_slopes: int
    columns: tuple[Column, ...]
    average: Array
    from_content: Array
    usual: Array | None = None
    uncertainty: Array | None = None
    labels: NDArray[Any] | None = None
    counts: Array | None = None
    most_repeats: float = 1.0

    def __post_init__(self) -> None:
        read_only(self.vectors)

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1]) - self.n_slopes

    @property
    def feature_names(self) -> list[str]:
        content = names_of(self.columns) if self.width > len(self.learnt) else []
        return [*self.learnt, *content, *["context effect"] * bool(self.n_slopes)]

    @property
    def uncertainties(self) -> Array:
        """Of every item, and last of any new one, (I + 1,). Items that were added since the fit are unrated."""
        known = np.zeros(len(self.ids)) if self.uncertainty is None else self.uncertainty
        return np.pad(known, (0, len(self.ids) + 1 - len(known)), constant_values=1)

    @property
    def row_counts(self) -> Array:
        """The same for the `counts`."""
        known = np.zeros(0) if self.counts is None else self.counts
        return np.pad(known, (0, len(self.ids) + 1 - len(known)))

    def unrated(self, content: Array) -> Array:
        return np.asarray(self.from_content[0] + content @ self.from_content[1:])

    def numbers(self, ids: Any, positions: Indices) -> Indices:
        """What agents know items by: their `positions`, or for an id that is not here a hash of it beyond those."""
        numbers = positions.astype(np.int64)
        for at in np.flatnonzero(positions < 0):
            digest = blake2b(id_key(ids[at]).removesuffix(".0").encode(errors="replace"), digest_size=5).digest()
            numbers[at] = MOST_NUMBER // 2 + int.from_bytes(digest)
        return numbers

    def numbers_of(self, ids: NDArray[Any]) -> Indices:
        """The same for an array of ids of any shape."""
        if ids.ndim == 2 and len(ids) > 1 and not ids.strides[0]:  # All tasks share one row.
            return np.broadcast_to(self.numbers_of(ids[0]), ids.shape)
        if ids.dtype.kind == self.ids.dtype.kind == "i" and (positions := self.positions(ids)).min(initial=0) >= 0:
            return positions
        listed = ids.ravel().tolist()
        distinct = list(dict.fromkeys(listed))
        numbers = dict(zip(distinct, self.numbers(distinct, self.positions(distinct)).tolist(), strict=True))
        return np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed)).reshape(ids.shape)

    def numbers_by_vector(self, vectors: Array) -> Indices:
        """The same for arms that came as bare features without ids, from their learnt part (..., e).

        A vector that is `NEAR` an item's, as after a cast or rounding, is that item. Items with one vector count as one
        item. The average new item comes after the last position. Any other vector is no item's, and has a number below
        0.
        """
        known, positions = self._fingerprints
        wanted = _fingerprint(vectors)
        at = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        numbers = np.where(known[at] == wanted, positions[at], -1 - (wanted % (MOST_NUMBER // 2)).astype(np.int64))
        if (is_other := numbers < 0).any():
            tree, scale = self._tree
            distances, nearest = tree.query(vectors[is_other] / scale, k=2, p=np.inf, distance_upper_bound=2 * NEAR)
            is_near = distances[:, 0] <= NEAR
            if (is_near & (distances[:, 1] < 2 * distances[:, 0])).any():
                tell(
                    "an arm's features are nearly those of several items, and count as the nearest; give the items' ids"
                )
            numbers[is_other] = np.where(is_near, positions.take(nearest[:, 0], mode="clip"), numbers[is_other])
        return numbers

    @cached_property
    def _learnt_vectors(self) -> Array:
        return np.vstack([self.vectors, self.unrated(self.average)])[:, : len(self.learnt)]

    @cached_property
    def _fingerprints(self) -> tuple[NDArray[np.uint64], Indices]:
        """An exact match is found far sooner by a hash than in a tree."""
        return np.unique(_fingerprint(self._learnt_vectors), return_index=True)

    @cached_property
    def _tree(self) -> tuple[Any, Array]:
        """Of the distinct vectors, with each feature over its largest size; and those sizes."""
        from scipy.spatial import KDTree

        largest = np.abs(self._learnt_vectors).max(axis=0)
        scale = np.where(largest > 0, largest, 1)
        return KDTree(self._learnt_vectors[self._fingerprints[1]] / scale), scale


def _fingerprint(vectors: Array) -> NDArray[np.uint64]:
    """A hash of each vector's bits. Whole numbers add up alike wherever a vector stands, as floats do not."""
    bits = (vectors + 0.0).view(np.uint64)
    odd = np.cumprod(np.full(vectors.shape[-1], 0x9E3779B97F4A7C15, dtype=np.uint64))
    return np.asarray((bits ^ (bits >> 32)) @ odd)


def id_array(ids: list[Any]) -> NDArray[Any]:
    """Whole numbers as integers, and any other mixture as it is."""
    whole = all(type(value) is int and abs(value) < 2**63 for value in ids)
    return read_only(np.array(ids, dtype=np.int64 if whole else object))
