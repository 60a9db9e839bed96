"""Episodes as the round loop holds them. `Checked` is the door that every one comes in by."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, as_array
from banditmeta._support.linalg import chosen, for_each_task
from banditmeta._support.optional import declared, shortcut
from banditmeta.data.slates import CHOICE
from banditmeta.environments.interface import Episode, EpisodeExtras
from banditmeta.environments.lists import Lists
from banditmeta.environments.streams import Streams
from banditmeta.policies import Ball
from banditmeta.simulation.counters import Meter
from banditmeta.simulation.rounds import Action, Feedback, Offer, frozen


class Score(NamedTuple):
    """What only the simulator sees of a round, (m,) each: what the actions earned, and their regrets."""

    rewards: Array
    regrets: Array

    def of(self, tasks: Indices) -> "Score":
        return Score._make(part[tasks] for part in self)


class Checked:
    """An episode of `n_tasks`. What it cannot tell is NaN.

    If only `some` of its tasks play, the others take their first arm, and are not counted.
    """

    def __init__(self, episode: Episode, n_tasks: int, dim: int, some: Indices | None, lists: Lists) -> None:
        self.episode = episode
        self.lists = lists
        self.n_tasks = n_tasks
        self.dim = dim
        self.some = some
        self.everyone = np.arange(n_tasks)
        self.meter = Meter(episode, n_tasks)
        self.offered = Offer(Ball(dim))

    def offer(self) -> Offer:
        arms, available = self.episode.offer()
        if isinstance(arms, Ball):
            self.offered = Offer(arms)
            return self.offered
        if arms is not self.offered.arms:  # Fixed arms are checked once.
            arms = _kept(as_array("offered arms", arms, self.n_tasks, "K", self.dim))
        if available is not None:
            available = _kept(np.asarray(available))
            if available.dtype != bool or available.shape != arms.shape[:2] or not available.any(axis=1).all():
                raise ValueError(f"available must be booleans of shape {arms.shape[:2]}, with an arm for each task")
        items = getattr(self.episode, "offered_items", None)
        self.offered = Offer(arms, available, None if items is None else _ids(items, arms.shape[:2]))
        return self.offered if self.some is None else self.offered.of(self.some)

    def step(self, action: Action) -> tuple[Feedback, Score]:
        feedback, score = self._stepped(action if self.some is None else self._of_everyone(action))
        if self.some is None:
            return feedback, score
        counters = {name: gains[self.some] for name, gains in feedback.counters.items()}
        return feedback.of(self.some)._replace(counters=counters), score.of(self.some)

    def _stepped(self, action: Action) -> tuple[Feedback, Score]:
        arms, _, items, _ = self.offered
        features = action.copy() if isinstance(arms, Ball) else chosen(arms, action)
        items = None if items is None else frozen(chosen(items, action))
        rewards, regrets = self._paid(*self.episode.step(action))
        self.lists.check_rewards(rewards)
        return Feedback(frozen(features), rewards, items, self.meter.gains(self.everyone)), Score(rewards, regrets)

    def _paid(self, rewards: Any, regrets: Any) -> tuple[Array, Array]:
        """Checked copies. It is quicker to check both at once, and only then to look for the one at fault."""
        try:
            both = as_array("", (rewards, regrets), 2, self.n_tasks)
        except ValueError:
            both = np.array([as_array("rewards", rewards, self.n_tasks), as_array("regrets", regrets, self.n_tasks)])
        frozen(both)
        return both[0], both[1]

    def true_weights(self) -> Array:
        weights = declared(EpisodeExtras, self.episode).true_weights
        if weights is None:
            return self._of_some(np.full((self.n_tasks, self.dim), np.nan))
        return self._of_some(as_array("true_weights", weights, self.n_tasks, self.dim))

    def regrets_of(self, action: Action) -> Array:
        """Of single arms."""
        extras = declared(EpisodeExtras, self.episode)
        if extras.regrets_of:
            regrets = extras.regrets_of(self._of_everyone(action))
        elif extras.shared_offers:
            with self.meter.paused():
                regrets = self.episode.step(self._of_everyone(action))[1]
        else:
            return np.full(len(action), np.nan)
        return self._of_some(as_array("regrets", regrets, self.n_tasks))

    def _of_arms(self, name: str) -> Array | None:
        """An attribute of that name may be something else, and then counts as none."""
        values = getattr(self.episode, name, None)
        is_of_arms = isinstance(values, np.ndarray) and values.shape == self.offered.arms.shape[:2]
        return as_array(name, values, *self.offered.arms.shape[:2]) if is_of_arms else None

    def coverage(self, intervals: Array) -> Array:
        """The share of each task's arms whose expected reward lies in its interval (m, K, 2)."""
        expected = self._of_arms("expected_rewards")
        if expected is None:
            return np.full(len(intervals), np.nan)
        expected, offered = self._of_some(expected), self._of_some(self.offered.mask())
        low, high = np.moveaxis(intervals[:, : expected.shape[1]], 2, 0)
        holds = np.where(np.isnan(low), np.nan, (low <= expected) & (expected <= high))
        return np.asarray(holds.mean(axis=1, where=offered))

    def best(self) -> Action:
        """Each task's best action on the listed arms, or −1 where the episode cannot tell."""
        expected, regrets = self._of_arms("expected_rewards"), self._of_arms("arm_regrets")
        regrets = regrets if expected is None else -expected
        offered = self._of_some(self.offered.mask())
        if regrets is None:  # Ask of one arm after another; a task that lacks one is asked of its first.
            asked = np.where(offered, np.arange(offered.shape[1]), offered.argmax(axis=1, keepdims=True))
            regrets = np.column_stack([self.regrets_of(arm) for arm in asked.T])
        else:
            regrets = self._of_some(regrets)
        order = np.argsort(np.where(offered, regrets, np.inf), kind="stable")[:, : self.lists.slots]
        best = np.where(np.isnan(regrets[:, :1]), -1, order)
        return best if self.lists.slots > 1 else best[:, 0]

    def _of_everyone(self, action: Action) -> Action:
        if self.some is None:
            return action
        are_lists = action.ndim > 1 and not self.offered.is_ball
        everyone = self.offered.first_lists(action.shape[1]) if are_lists else self.offered.first(self.n_tasks)
        everyone[self.some] = action
        return everyone

    def _of_some(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.some is None else values[self.some]


class CheckedLists(Checked):
    """The same where an action is a list. The `streams` draw the users' choices."""

    def __init__(
        self, episode: Episode, n_tasks: int, dim: int, some: Indices | None, lists: Lists, streams: Streams
    ) -> None:
        super().__init__(episode, n_tasks, dim, some, lists)
        self.streams = streams
        self.uniforms: Array = np.zeros(n_tasks)
        self.step_list = shortcut(episode, "step_list", "step")

    def offer(self) -> Offer:
        offer = super().offer()
        if offer.is_ball:
            raise ValueError("a list is of arms, and the offer is a Ball; leave out slots")
        if not callable(self.step_list):
            raise ValueError(
                "to play lists, its episode needs step_list(lists), which returns each slot's reward (M, slots) and "
                "every arm's expected reward (M, K)"
            )
        self.lists.check_arms(int(self.offered.mask().sum(axis=1).min()))
        if self.lists.feedback == CHOICE:
            self.uniforms = self.streams.draw("random", 1)[:, 0]
        return offer

    def _stepped(self, action: Action) -> tuple[Feedback, Score]:
        arms, available, items, _ = self.offered
        listed = self.everyone[:, None], action
        rewards, expected, *eta = self.step_list(action)
        rewards = as_array("step_list's rewards", rewards, *action.shape)
        expected = as_array("step_list's expected rewards", expected, *arms.shape[:2])
        eta = as_array("step_list's predictors", eta[0], *arms.shape[:2]) if eta else expected
        answers = np.array(self.lists.answers(rewards, eta[listed], self.uniforms))
        rows = frozen(arms[listed]), frozen(answers), None if items is None else frozen(items[listed])
        score = Score(self.lists.value(rewards), self.lists.regrets(expected[listed], expected, available))
        return Feedback(*rows, self.meter.gains(self.everyone)), score


def _kept(array: NDArray[Any]) -> NDArray[Any]:
    """Read-only, so that no method reaches another. One that the episode could still change is copied."""
    return for_each_task(lambda own: frozen(own.copy()), array) if array.flags.writeable else array


def _ids(items: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """Whole numbers, or else Python's own objects."""
    ids = np.asarray(items)
    if ids.shape not in (shape, shape[1:]):
        raise ValueError(
            f"offered_items must have the shape {shape} or {shape[1:]}, an id for each arm, not {ids.shape}"
        )
    ids = ids if ids.dtype.kind in "iuO" else np.array(items, dtype=object)
    return np.broadcast_to(_kept(ids), shape)


class Joined:
    """Episodes of one task each, which may be in different rounds. Short offers are padded with their own arms."""

    def __init__(self, episodes: list[Checked]) -> None:
        self.episodes = episodes

    def offer(self) -> Offer:
        offers = [episode.offer() for episode in self.episodes]
        if len(offers) == 1 or offers[0].is_ball:
            return offers[0]
        width = max(offer.arms.shape[1] for offer in offers)
        if any(offer.arms.shape[1] < width or offer.available is not None for offer in offers):
            offers = [_padded(offer, width) for offer in offers]
        columns = zip(*offers, strict=True)
        joined = Offer._make(None if column[0] is None else frozen(np.concatenate(column)) for column in columns)
        return joined._replace(available=None) if joined.available is not None and joined.available.all() else joined

    def step(self, action: Action) -> tuple[Feedback, Score]:
        steps = [episode.step(own) for episode, own in zip(self.episodes, action[:, None], strict=True)]
        feedback, scores = zip(*steps, strict=True)
        return Feedback.joined(feedback), Score._make(map(np.concatenate, zip(*scores, strict=True)))

    def true_weights(self) -> Array:
        return np.concatenate([episode.true_weights() for episode in self.episodes])

    def regrets_of(self, action: Action) -> Array:
        pairs = zip(self.episodes, action[:, None], strict=True)
        return np.concatenate([episode.regrets_of(own) for episode, own in pairs])

    def coverage(self, intervals: Array) -> Array:
        pairs = zip(self.episodes, intervals[:, None], strict=True)
        return np.concatenate([episode.coverage(own) for episode, own in pairs])

    def best(self) -> Action:
        return np.concatenate([episode.best() for episode in self.episodes])


def _padded(offer: Offer, width: int) -> Offer:
    places, count = np.arange(width), offer.arms.shape[1]
    padded = offer.of((slice(None), places % count))
    return padded._replace(available=(places < count)[None] & (True if padded.available is None else padded.available))


Playing: TypeAlias = Checked | Joined
