"""What a learner returned, handed out so that nothing that one agent does to it reaches another."""

from typing import Any

import numpy as np

from banditmeta._support.checks import read_only
from banditmeta._support.optional import copied
from banditmeta.model.prior import Prior

#: An array of so many bytes is not copied for each agent. They share it, read-only.
LARGE = 2**20


class Learnt:
    """A `Prior` is immutable, so all get the same. Of any other object, each gets a copy."""

    def __init__(self, value: Any) -> None:
        self.value = value
        #: Whether agents can be kept from each other. If not, no two methods should have this one.
        self.is_safe = True
        self._shared: dict[int, Any] = {}
        if isinstance(value, Prior):
            return
        made: dict[int, Any] = {}
        try:
            self.value = copied(value, made)
        except Exception:  # It may hold anything, such as a lock or a library's handle.
            self.is_safe = False
            return
        arrays = (array for array in made.values() if type(array) is np.ndarray and array.nbytes >= LARGE)
        self._shared = {id(array): read_only(array) for array in arrays}

    def for_an_agent(self) -> Any:
        if isinstance(self.value, Prior) or not self.is_safe:
            return self.value
        return copied(self.value, dict(self._shared))
