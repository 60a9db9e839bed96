"""A policy's plain agents, wrapped as one batched agent. It has every optional method that they allow."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, as_array, read_only
from banditmeta._support.optional import Optional, shortcut
from banditmeta.policies import Ball
from banditmeta.simulation.counters import counters_of


class Looped:
    """Each agent starts when it is first needed. It sees a copy of its own available arms, and nothing else."""

    def __init__(self, start: Callable[[int], Any], n_tasks: int) -> None:
        self.start = start
        self.agents: list[Any] = [None] * n_tasks
        #: Those that were called last.
        self.acting: list[int] = []
        self.totals: dict[str, Array] = {}
        self._optional: dict[tuple[type, str], Optional] = {}

    def _each(self, tasks: Indices | None) -> list[Any]:
        self.acting = list(range(len(self.agents))) if tasks is None else tasks.tolist()
        for task in self.acting:
            if self.agents[task] is None:
                self.agents[task] = self.start(task)
        return [self.agents[task] for task in self.acting]

    def _call(self, agent: Any, name: str, *arguments: Any, **optional: Any) -> Any:
        method = getattr(agent, name)
        if (key := (type(agent), name)) not in self._optional:
            self._optional[key] = Optional(method)
        return self._optional[key].call(method, *arguments, **optional)

    def _ask(
        self, name: str, arms: Any, available: Mask | None, tasks: Indices | None, *arguments: Any, **optional: Any
    ) -> Iterator[tuple[Indices, Any]]:
        """For each task: which arms it has, and its agent's answer about those."""
        for row, agent in enumerate(self._each(tasks)):
            own_options = dict(optional)
            if (pending := optional.get("pending")) is not None:
                is_real = ~np.isnan(pending[row]).any(axis=tuple(range(1, pending.ndim - 1)))
                for key in ("pending", "pending_items"):
                    own_options[key] = None if optional.get(key) is None else read_only(optional[key][row, is_real])
            if isinstance(arms, Ball):
                yield np.arange(0), self._call(agent, name, arms, **own_options)
                continue
            own = np.arange(arms.shape[1]) if available is None else np.flatnonzero(available[row])
            own_options["items"] = None if optional["items"] is None else read_only(optional["items"][row, own])
            yield own, self._call(agent, name, read_only(arms[row, own]), *arguments, **own_options)

    def have(self, name: str, tasks: Indices | None, *plain: str) -> bool:
        """Whether these tasks' agents have an optional method, which bypasses no `plain` one."""
        return all(callable(shortcut(agent, name, *plain)) for agent in self._each(tasks))

    def choose(
        self, arms: Any, available: Mask | None, items: Any = None, tasks: Indices | None = None, **pending: Any
    ) -> Any:
        answers = self._ask("choose", arms, available, tasks, items=items, **pending)
        if isinstance(arms, Ball):
            return [as_array("the vector that choose returns", vector, arms.dim) for _, vector in answers]
        choices = []
        for own, choice in answers:
            if isinstance(choice, bool) or not isinstance(choice, Integral) or not 0 <= int(choice) < len(own):
                raise ValueError(f"choose returned {choice!r}, not an index from 0 to {len(own) - 1}")
            choices.append(own[int(choice)])
        return choices

    def choose_list(
        self,
        arms: Array,
        slots: int,
        available: Mask | None,
        feedback: str,
        items: Any = None,
        tasks: Indices | None = None,
        **pending: Any,
    ) -> list[Indices]:
        lists = []
        for own, found in self._ask(
            "choose_list", arms, available, tasks, slots, items=items, feedback=feedback, **pending
        ):
            listed = np.asarray(found)
            if listed.shape != (slots,) or listed.dtype.kind not in "iu" or not np.isin(listed, range(len(own))).all():
                raise ValueError(f"choose_list returned {found!r}, not {slots} indices from 0 to {len(own) - 1}")
            lists.append(own[listed])
        return lists

    def update(
        self, features: Array, rewards: Array, items: Any = None, tasks: Indices | None = None, **slot: int
    ) -> None:
        ids = [None] * len(rewards) if items is None else items.tolist()
        for agent, x, reward, item in zip(self._each(tasks), features, rewards.tolist(), ids, strict=True):
            self._call(agent, "update", read_only(x.copy()), reward, item=item, **slot)

    def update_choice(self, arms: Array, positions: Indices, items: Any = None, tasks: Indices | None = None) -> None:
        for row, (agent, position) in enumerate(zip(self._each(tasks), positions.tolist(), strict=True)):
            ids = None if items is None else read_only(items[row].copy())
            self._call(agent, "update_choice", read_only(arms[row].copy()), position, items=ids)

    def probabilities(self, arms: Array, available: Mask | None, items: Any = None) -> Array:
        chances = np.zeros(arms.shape[:2])
        for row, (own, found) in zip(
            chances, self._ask("probabilities", arms, available, None, items=items), strict=True
        ):
            row[own] = as_array("probabilities", found, len(own))
        return chances

    def expected_rewards(self, arms: Array, items: Any = None, tasks: Indices | None = None) -> list[Any]:
        return [found for _, found in self._ask("expected_rewards", arms, None, tasks, items=items)]

    def interval(self, arms: Array, level: float, items: Any = None, tasks: Indices | None = None) -> list[Any]:
        return [found for _, found in self._ask("interval", arms, None, tasks, items=items, level=level)]

    def weights_of(self, tasks: Indices | None) -> list[Any]:
        return [getattr(agent, "weights", None) for agent in self._each(tasks)]

    @property
    def counters(self) -> dict[str, Array]:
        for task in self.acting:
            for name, total in counters_of(self.agents[task]).items():
                totals = self.totals.setdefault(name, np.zeros(len(self.agents)))
                totals[task] = as_array(f"the counter {name!r}", total)
        return self.totals
