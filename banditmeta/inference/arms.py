"""Arms as a belief takes them."""

from dataclasses import dataclass
from typing import Any

from banditmeta._support.checks import Array, Indices
from banditmeta._support.linalg import for_each_task
from banditmeta.data.schema import Schema
from banditmeta.model.basis import BasisExpansion


@dataclass(slots=True)
class Arms:
    """The features φ(x), (..., d); and for a model with random effects, the numbers of their `items`, (...)."""

    features: Array
    items: Indices | None = None
    #: Of rows to learn from: their place in a list. Only the first begins a round.
    slot: int = 0

    def __getitem__(self, index: Any) -> "Arms":
        return Arms(self.features[index], None if self.items is None else self.items[index])

    @property
    def numbers(self) -> Indices:
        """The `items`, where there must be some."""
        assert self.items is not None
        return self.items


def arms_for(expansion: BasisExpansion | None, schema: Schema | None, x: Array, items: Indices | None = None) -> Arms:
    """From features x (..., d). With a `schema`, they carry their items, which are looked up unless they are given."""
    if schema is None or schema.items is None:
        items = None
    elif items is None:
        start = schema.item_features.start
        items = for_each_task(schema.items.numbers_by_vector, x[..., start : start + len(schema.items.learnt)])
    return Arms(for_each_task(expansion, x) if expansion else x, None if items is None else items.reshape(x.shape[:-1]))
