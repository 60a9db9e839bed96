"""Reading the column that lists the items on offer in each row."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Indices
from banditmeta.data.items import Ids, Offers, id_key
from banditmeta.io.frames import cells


def read_offers(column: pd.Series, codes: Indices, ids: NDArray[Any]) -> tuple[Indices, Offers, NDArray[Any]]:
    """From rows whose items have these `codes` among the `ids`: each row's offer, the offers, and the ids again, with
    those after them that were offered and never chosen."""
    which, distinct = (np.arange(len(column)), column) if column.dtype == object else cells.distinct_text(column)
    lists = [cells.split_tags(cell) for cell in distinct]
    at, names = pd.factorize(np.array([id_key(item) for offer in lists for item in offer], dtype=object))
    positions = Ids("item", ids).positions(names)
    never_chosen = names[positions < 0]
    positions[positions < 0] = len(ids) + np.arange(len(never_chosen))
    count = len(ids) + len(never_chosen)
    pairs = np.unique(np.repeat(np.arange(len(lists)), list(map(len, lists))) * count + positions[at])
    lacking = ~np.isin(which * np.int64(count) + codes, pairs)
    if lacking.any():
        item = id_key(ids[codes[lacking.argmax()]])
        cells.refuse(column, lacking, f"does not list the row's own item, {item!r}; write the items on offer as a|b|c")
    offers = Offers(np.searchsorted(pairs // count, np.arange(len(lists) + 1)), pairs % count)
    return which, offers, np.array([*ids.tolist(), *never_chosen], dtype=object) if len(never_chosen) else ids
