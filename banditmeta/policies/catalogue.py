"""A prior's items as arms, kept ready so that a request need not encode them again."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from banditmeta._support.checks import Array, Indices, tell
from banditmeta._support.files import naming
from banditmeta._support.linalg import left_inverse
from banditmeta.data.columns import names_of
from banditmeta.data.features import as_arms, compose
from banditmeta.data.items import ItemTable, id_key
from banditmeta.inference.arms import Arms
from banditmeta.model.basis import BasisExpansion
from banditmeta.model.model import RandomEffects
from banditmeta.model.prior import Prior, items_of
from banditmeta.policies.requests import encoded_context, has_names

#: For each item table: the arms in so many contexts, each with the deviations under so many priors.
MOST_CONTEXTS, MOST_PRIORS = 4, 64
_READY: WeakKeyDictionary[ItemTable, dict[bytes, "CatalogueArms"]] = WeakKeyDictionary()


class CatalogueArms:
    """Every item's features (I, d), in one context; and in single precision, what a shortlist needs of them."""

    def __init__(self, features: Array) -> None:
        self.features = features
        self._under = dict[bytes, tuple[Array, Array]]()
        self._effect_variances = WeakKeyDictionary[RandomEffects, Array]()
        self._expanded = WeakKeyDictionary[BasisExpansion, CatalogueArms]()

    def through(self, expansion: BasisExpansion | None) -> "CatalogueArms":
        if expansion and expansion not in self._expanded:
            self._expanded[expansion] = CatalogueArms(expansion(self.features))
        return self._expanded[expansion] if expansion else self

    def at(self, positions: Indices) -> Arms:
        return Arms(self.features[positions], positions)

    def offered_to(self, n_tasks: int) -> Arms:
        """All items for each task, without a copy."""
        shape = n_tasks, *self.features.shape
        return Arms(np.broadcast_to(self.features, shape), np.broadcast_to(np.arange(shape[1]), shape[:2]))

    @cached_property
    def columns(self) -> Array:
        """The features and then a 1, (d + 1, I)."""
        return np.ascontiguousarray(np.vstack([self.features.T, np.ones(len(self.features))]), dtype=np.float32)

    @cached_property
    def largest(self) -> Array:
        """The size of each feature's largest value, (d,)."""
        return np.asarray(np.abs(self.features).max(axis=0))

    def under(self, root: Array) -> tuple[Array, Array]:
        """For a root (d, k) of a prior's covariance: each item's variance (I,), and a left inverse of the root."""
        key = root.tobytes()
        found = self._under.get(key)
        if found is None:
            if len(self._under) >= MOST_PRIORS:
                self._under.clear()
            loadings = self.features @ root
            found = self._under[key] = np.vecdot(loadings, loadings).astype(np.float32), left_inverse(root)
        return found

    def variances_of(self, effects: RandomEffects) -> Array:
        if effects not in self._effect_variances:
            self._effect_variances[effects] = effects.of(np.arange(len(self.features))).astype(np.float32)
        return self._effect_variances[effects]


def catalogue_arms(prior: Prior, context: Any) -> CatalogueArms:
    table = items_of(prior)
    row_features = encoded_context(prior, context)
    ready = _READY.setdefault(table, {})
    catalogue = ready.get(key := row_features.tobytes())
    if catalogue is None:
        assert prior.schema is not None
        if len(ready) >= MOST_CONTEXTS:
            ready.clear()
        features = as_arms(prior.schema, np.tile(row_features, (len(table.ids), 1)), np.arange(len(table.ids)))
        catalogue = ready[key] = CatalogueArms(features)
    return catalogue


def is_table(value: Any) -> bool:
    return has_names(value) and getattr(value, "ndim", 0) != 1


def id_list(name: str, ids: Any, column: str) -> Any:
    """Ids from a list, a set or a column, or from a frame or rows that have such a column."""
    if is_table(ids):
        from banditmeta.io.frames.request import Request

        with naming(name):
            ids = Request(ids).cells(column)
    if ids is None:
        return []
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise ValueError(f"{name} must be a list of item ids, such as [{ids!r}]")
    return np.asarray(ids) if hasattr(ids, "dtype") else list(ids)


def known_positions(table: ItemTable, exclude: Any) -> Indices:
    positions = table.positions(exclude)
    if positions.min(initial=0) < 0:
        tell(f"exclude has ids that the prior never saw, such as {id_key(exclude[positions.argmin()])!r}")
    return positions[positions >= 0]


def offered(prior: Prior, catalogue: CatalogueArms, among: Any, exclude: Any) -> tuple[list[Any], Array, Indices]:
    """The distinct ids on offer, as they were given, with their features and numbers. New items go by their content."""
    assert prior.schema is not None
    table = items_of(prior)
    ids = id_list("among", among, table.name)
    ids, at = ids.tolist() if isinstance(ids, np.ndarray) else ids, table.positions(ids)
    features = catalogue.features[at]
    if (at < 0).any() or is_table(among):
        from banditmeta.io.frames.arms import item_vectors
        from banditmeta.io.frames.request import Request

        request = Request(among if is_table(among) else {table.name: ids})
        start = int(prior.schema.intercept)
        row_features = features[:, : start + len(names_of(prior.schema.columns))]
        if table.usual is not None:
            row_features[np.flatnonzero(at < 0)[:, None], prior.schema.following_features] = table.usual.mean(axis=0)
        row_features[:, start:] = request.read(prior.schema.columns, row_features[:, start:])
        features = compose(prior.schema, row_features, item_vectors(request, table)[0])
    numbers = table.numbers(ids, at)
    exclude = exclude.tolist() if isinstance(exclude, np.ndarray) else exclude
    first = np.sort(np.unique(numbers, return_index=True)[1])
    kept = first[~np.isin(numbers[first], table.numbers(exclude, table.positions(exclude)))]
    return [ids[position] for position in kept], features[kept], numbers[kept]
