"""A replayed round has one context. Otherwise a method could earn by choosing the moment, and not the item."""

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.features import features_of, positions_in
from banditmeta.data.logs import TaskLogs

#: For each arm of a round, this many random rows of the task are looked at.
CANDIDATES = 20
#: A context feature with at most this many values must match exactly. In the others, the nearest rows stand in.
FEW_VALUES = 12


class Contexts:
    """Those of the players' rows."""

    def __init__(self, players: TaskLogs) -> None:
        assert players.schema is not None and players.schema.crossing is not None
        self.players = players
        self.schema = players.schema
        self.columns = list(players.schema.crossing.context)
        self.items = positions_in(self.schema, players)
        values = players.features[:, self.columns]
        few = np.array([len(np.unique(column)) <= FEW_VALUES for column in values.T])
        self.kinds = np.unique(values[:, few], axis=0, return_inverse=True)[1].ravel()
        self.measures = values[:, ~few] / values[:, ~few].std(axis=0)

    def nearest(self, rows: Indices, free: Mask, arms: int) -> tuple[Indices, Mask]:
        """Among each task's `rows` (m, c): the positions of the first free one and those most like it, and which
        of them are free and of its kind."""
        first = rows[np.arange(len(rows)), free.argmax(axis=1), None]
        alike = free & (self.kinds[rows] == self.kinds[first])
        distance = sum(np.square(column[rows] - column[first]) for column in self.measures.T)
        positions = np.where(alike, distance, np.inf).argsort(axis=1, kind="stable")[:, :arms]
        return positions, np.take_along_axis(alike, positions, axis=1)

    def features(self, rows: Indices) -> Array:
        """Of `rows` (m, K), all in the context of their task's first."""
        row_features = self.players.features[rows, : self.schema.item_features.start]
        row_features[..., self.columns] = row_features[:, :1, self.columns]
        items = None if self.items is None else self.items[rows.ravel()]
        return features_of(self.schema, row_features.reshape(rows.size, -1), items).reshape(*rows.shape, -1)

    def notes(self, arms: int) -> list[str]:
        sizes = np.unique(np.column_stack([self.players.owners, self.kinds]), axis=0, return_counts=True)[1]
        notes = []
        if sizes[sizes < arms].sum() > sizes.sum() / 2:
            notes.append(f"tasks seldom have {arms} rows in one context, so most rounds offer fewer arms")
        if self.measures.size:
            notes.append("rows of the nearest contexts stand in with their own rewards, so the gains are approximate")
        return notes
