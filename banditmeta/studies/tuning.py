"""Each method's own grid of settings, and the choice among them."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from numbers import Integral, Real
from typing import Any

from banditmeta._support.checks import check_choice, check_integer, check_limit
from banditmeta._support.optional import declared
from banditmeta.environments.interface import EnvironmentExtras
from banditmeta.learners.interface import LearnerExtras
from banditmeta.policies.interface import PolicyExtras
from banditmeta.simulation.methods import Method
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.settings import check_key, flat, listed, own_path, with_settings

MOST_CANDIDATES = 1000


class Grids:
    """A study's `tune`, checked: for each method's name, the values of each of its settings."""

    def __init__(self, tune: Mapping[str, Any] | bool, methods: Sequence[Method], swept: Sequence[str]) -> None:
        if not isinstance(tune, Mapping | bool):
            raise ValueError("tune must map each setting to a list of values, or be true")
        given = dict(flat({"published": tune} if isinstance(tune, bool) else tune))
        self.repeats = given.pop("repeats", None)
        #: Whether every method with a grid of its own is tuned.
        self.takes_all = given.get("published") is True
        self.values = dict[str, dict[str, list[Any]]]()
        try:
            check_integer("repeats", self.repeats, 1, optional=True)
            check_limit("repeats", self.repeats or 1, MOST_CANDIDATES)
            for key, values in sorted(given.items(), key=lambda pair: pair[1] is not True):  # Given values come last.
                if values is not False:
                    self._add(key, values, methods)
            for method in methods:
                self._check(method, swept)
            if any(values is not False for values in given.values()) and not self.values:
                raise ValueError("no method has a grid; give one, such as policy.alpha = [0.25, 0.5, 1]")
        except ValueError as error:
            raise ValueError(f"tune: {error}") from None

    def _add(self, key: str, values: Any, methods: Sequence[Method]) -> None:
        if values is True:
            check_choice("method", key, ["published", *(method.name for method in methods)])
        else:
            check_key(methods, key)
        for method in methods:
            if values is not True:
                asked = {path: listed(key, values)} if (path := own_path(method, key)) else {}
            else:
                asked = _own_grid(method) if key in ("published", method.name) else {}
            for unknown in (path for path in asked if not own_path(method, path)):
                raise ValueError(f"{method.name}'s grid has {unknown!r}, which its class does not take as an argument")
            if asked:
                self.values[method.name] = self.values.get(method.name, {}) | asked
            elif key == method.name:
                raise ValueError(f"{key} has no grid of its own; list the values to try")

    def _check(self, method: Method, swept: Sequence[str]) -> None:
        grid = self.values.get(method.name, {})
        both = [key for key in swept if own_path(method, key) in grid]
        if both:
            raise ValueError(f"{both[0]} is swept too; keep one")
        check_limit(f"the size of {method.name}'s grid", prod(map(len, grid.values())), MOST_CANDIDATES)
        self.candidates(method)

    def candidates(self, method: Method) -> list[tuple[dict[str, Any], Method]]:
        """Each combination, and the method with it. They keep its name, and so its random draws."""
        grid = self.values.get(method.name, {})
        combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())] if grid else []
        return [
            (chosen, with_settings(method, {f"{method.name}.{k}": v for k, v in chosen.items()}))
            for chosen in combinations
        ]

    def trials(self, environment: object, seeds: Seeds) -> list[Seeds]:
        """The worlds that choose for one reported repeat.

        On real data a repeat's new tasks are among another's past ones, so each repeat must choose for itself.
        """
        is_real = declared(EnvironmentExtras, environment).sample_within_past is not None
        count = self.repeats or (1 if is_real else 3)
        return [Seeds(seeds.seed, seeds.repeat * is_real, trial) for trial in range(1, count + 1)]

    def passed_over(self, methods: Sequence[Method]) -> list[str]:
        """A note that names the methods which play as they are, though all that could be were to be tuned."""
        names = [method.name for method in methods if method.name not in self.values]
        return [f"not tuned, for lack of a grid: {', '.join(names)}"] if names and self.takes_all else []

    def edges(self, name: str, chosen: Sequence[Mapping[str, Any]]) -> list[str]:
        """A note for each setting whose chosen value is the lowest or the highest that was tried.

        0 and, for a count, 1 are no edges, since nothing lies beyond them.
        """
        notes = []
        for path, values in self.values[name].items():
            if len(values) > 1 and all(isinstance(v, Real) and not isinstance(v, bool) for v in values):
                least = 1 if all(isinstance(value, Integral) for value in values) else 0
                for edge in (min(values), max(values)):
                    count = sum(picked.get(path) == edge for picked in chosen)
                    if count and edge not in (0, least):
                        where = f" in {count} of {len(chosen)} repeats" * (count < len(chosen))
                        notes.append(
                            f"{name}: tuning chose {path} = {edge}{where}, on the edge of its grid; widen the grid"
                        )
        return notes


def _own_grid(method: Method) -> dict[str, list[Any]]:
    """A plug-in's `grid` may be something else than a mapping, and then counts as none."""
    grids = {
        "learner": declared(LearnerExtras, method.learner).grid,
        "policy": declared(PolicyExtras, method.policy).grid,
    }
    return {
        f"{role}.{name}": list(values)
        for role, grid in grids.items()
        if isinstance(grid, Mapping)
        for name, values in grid.items()
    }
