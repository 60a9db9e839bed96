"""The agent of one task."""

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from banditmeta._support.checks import (
    Array,
    Indices,
    Seed,
    as_array,
    check_integer,
    check_number,
    tell,
)
from banditmeta._support.files import FilePath
from banditmeta.inference.arms import Arms
from banditmeta.inference.ball import Ball
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.model.prior import Prior, items_of
from banditmeta.policies.catalogue import catalogue_arms, id_list, known_positions, offered
from banditmeta.policies.core import AgentCore, availability, nonempty
from banditmeta.policies.questions import questions_for
from banditmeta.policies.requests import as_rows, checked_rewards, encoded_rows
from banditmeta.policies.saving import write_agent
from banditmeta.policies.ties import best_one, top_of

if TYPE_CHECKING:
    from banditmeta.policies.scoring import ScoringRule


class Agent(AgentCore):
    """Plays one task.

    Arms are an array (K, d). If the prior has a schema they may also be a frame or a list of dicts in the user's
    own columns, or item ids, and one arm may be a row, a dict or an id. Beside an array, `items` gives the ids.
    Bad input raises and leaves the agent as it was.
    """

    _is_batch = False

    def __init__(
        self, policy: "ScoringRule[Any]", prior: Prior, rng: Seed, profile: Any, *horizons: int | None
    ) -> None:
        super().__init__(policy, prior, 1, rng, profile, *horizons)
        # A reward between these needs no other check. It can also be squared.
        self._lowest, self._highest = np.clip(self._bounds, -1e150, 1e150).tolist()

    @property
    def weights(self) -> Array:
        """The current estimate of w, (d,). Under a basis expansion, that of its linear part."""
        return self.belief.weights.reshape(-1)[: self._dim]

    def scores(self, arms: Any, *, items: Any = None) -> Array:
        """The policy's score for each arm, (K,). A randomised policy draws afresh."""
        return self._score(self._read("arms", arms, "K", self._dim, items=items)).reshape(-1)

    @overload
    def choose(self, arms: Ball, items: None = None, *, pending: Any = ..., pending_items: Any = ...) -> Array: ...  # type: ignore[overload-overlap]

    @overload
    def choose(self, arms: object, items: Any = None, *, pending: Any = ..., pending_items: Any = ...) -> int: ...

    def choose(self, arms: object, items: Any = None, *, pending: Any = None, pending_items: Any = None) -> int | Array:
        """The position of the arm to play; K may change from round to round. On a `Ball`, the vector (d,) to play.

        `pending` has the features (p, d) of earlier choices whose rewards have not come, and `pending_items` their ids.
        A policy that values uncertainty then counts on what those will tell.
        """
        if pending is not None:
            return self._expecting(pending, pending_items).choose(arms, items)
        if isinstance(arms, Ball):
            return self._actions(arms).reshape(-1)
        offer = nonempty(self._read("arms", arms, "K", self._dim, items=items))
        return best_one(self.policy.score_arms(self.belief, offer, self.rng), self.rng)

    def choose_list(
        self,
        arms: Any,
        slots: int,
        items: Any = None,
        feedback: str | None = None,
        *,
        pending: Any = None,
        pending_items: Any = None,
    ) -> Indices:
        """The positions (slots,) of a list of distinct arms. It explores without showing near copies.

        The `feedback` will be on "each" slot, a "cascade" or a "choice"; by default as the prior has it.
        """
        if pending is not None:
            return self._expecting(pending, pending_items, feedback).choose_list(arms, slots, items, feedback)
        return np.asarray(self._lists(self._read("arms", arms, "K", self._dim, items=items), None, slots, feedback)[0])

    def predict(self, arms: Any, *, items: Any = None) -> Array:
        """Each arm's expected reward (K,), with no bonus and no draw. For clicks, a probability.

        Under a prior of choices, each arm's chance of being taken if these are shown together.
        """
        return self._predict(self._read("arms", arms, "K", self._dim, items=items)).reshape(-1)

    def expected_rewards(self, arms: Any, *, items: Any = None) -> Array:
        """`predict`, in which arms beyond the end of a scale keep their order."""
        return self.belief.predict(self._read("arms", arms, "K", self._dim, items=items)).reshape(-1)

    def interval(self, arms: Any, level: float = 0.9, *, items: Any = None) -> Array:
        """Where each arm's expected reward lies with the chance `level`, (K, 2). Single rewards scatter more widely."""
        return self._interval(self._read("arms", arms, "K", self._dim, items=items), level).reshape(-1, 2)

    def probabilities(self, arms: Any, *, items: Any = None) -> Array:
        """The chance (K,) that `choose` returns each arm. It changes no later choice.

        It is exact, except for Thompson sampling: that is sampled, and is never zero for an arm that can win.
        """
        offer = nonempty(self._read("arms", arms, "K", self._dim, items=items))
        return self.policy.choice_probabilities(self.belief, offer, availability(None, offer)).reshape(-1)

    @overload
    def decide(self, arms: Any, floor: float = ..., *, k: None = None, items: Any = ...) -> tuple[int, float]: ...

    @overload
    def decide(self, arms: Any, floor: float = ..., *, k: int, items: Any = ...) -> tuple[Indices, Array]: ...

    def decide(self, arms: Any, floor: float = 0.05, *, k: int | None = None, items: Any = None) -> tuple[Any, Any]:
        """The position of an arm to play, and its propensity: the exact chance that it had. Log both.

        With `k`, the positions (k,) of a slate of distinct arms, and each slot's propensity. That is marginal: the
        chance that this slot has this arm, whatever the others have.

        With the chance `floor` the choice is uniform, so that any other policy can later be evaluated on the logs.
        """
        check_number("floor", floor, 0, 1)
        if k is not None:
            rankings = self.policy.rankings(self.belief, self._enough(arms, items, k))
            return rankings.with_uniform(floor).slate(k, self.rng)
        chances = self.probabilities(arms, items=items)
        chances = (1 - floor) * chances / chances.sum() + floor / len(chances)
        position = int(self.rng.choice(len(chances), p=chances))
        return position, min(float(chances[position]), 1.0)

    def _enough(self, arms: Any, items: Any, k: int) -> Arms:
        """Arms that can fill a slate of k."""
        check_integer("k", k, 1)
        features, numbers = encoded_rows(self.prior, arms, "arms", one=False)
        features = as_array("arms", features, "K", self._dim)
        if items is not None and self._knows_items:
            numbers = self._numbers(items, features.shape[:1])
        if k > len(features):
            raise ValueError(f"k is {k}, and there are only {len(features)} arms; a slate repeats none")
        if numbers is not None and len(np.unique(numbers)) < len(numbers):
            raise ValueError("arms has an item twice, and a slate repeats none; offer each once")
        return self._arms(features[None], numbers)

    def rank(self, arms: Any, k: int, *, items: Any = None) -> Indices:
        """The positions of the best k arms, or of all if there are fewer, exploring as `choose` does."""
        check_integer("k", k, 1)
        return top_of(self.scores(arms, items=items), k, self.rng)

    def recommend(self, k: int = 10, *, among: Any = None, exclude: Any = (), context: Any = None) -> list[Any]:
        """The ids of the best k items, best first.

        Parameters
        ----------
        among, exclude : ids
            The items on offer (default: all that the prior knows), and those to leave out, such as the seen ones.
        context : dict or row, optional
            The logs' columns that are not the item's. One that is missing counts as its average.
        """
        check_integer("k", k, 1)
        table = items_of(self.prior)
        catalogue = catalogue_arms(self.prior, context)
        exclude = id_list("exclude", exclude, table.name)
        if among is None:
            excluded = known_positions(table, exclude)
            (best,) = self.best_on(catalogue, k, (0 * excluded, excluded))
            return list(table.ids[best[best >= 0]].tolist())
        ids, features, items = offered(self.prior, catalogue, among, exclude)
        if not ids:
            return []
        return [ids[at] for at in top_of(self._score(self._arms(features[None], items))[0], k, self.rng)]

    def questions(self, k: int = 5, among: Any = None, *, exclude: Any = (), context: Any = None) -> list[Any]:
        """The ids of k items to ask the user about, so as to find their best items soon. The most telling is first.

        Give the answers to `update`; under a prior of choices, show the items together and use `update_choice`. Items
        that the user has rated are left out. The options are those of `recommend`.
        """
        check_integer("k", k, 1)
        table, belief = items_of(self.prior), self.belief
        if not isinstance(belief, Posterior | Mixture):
            raise ValueError(f"{type(self.policy).__name__} keeps no posterior; ask an agent of BayesGreedy or Hedged")
        catalogue = catalogue_arms(self.prior, context)
        exclude = id_list("exclude", exclude, table.name)
        met = belief.item_statistics()[0].met if self._knows_items else np.zeros(0, dtype=int)
        excluded = np.append(known_positions(table, exclude), met[(met >= 0) & (met < len(table.ids))])
        expanded = catalogue.through(belief.expansion)
        if among is None:
            chosen = list(table.ids[questions_for(belief, expanded, k, excluded, None)].tolist())
        else:
            ids, features, items = offered(self.prior, catalogue, among, exclude)
            new = np.flatnonzero(~np.isin(items, met))
            arms = self._arms(features[new], items[new])
            chosen = [ids[at] for at in new[questions_for(belief, expanded, k, excluded, arms)]] if len(new) else []
        if len(chosen) < k:
            tell(f"k is {k}, and only {len(chosen)} items are left to ask about")
        return chosen

    def update(self, features: Any, reward: Any = None, item: Any = None, slot: int = 0) -> None:
        """Learn that an arm paid a reward, or that n arms paid n rewards, oldest first. `item` has their ids.

        If the prior is of implicit feedback, items without rewards are those that the user chose by themselves. With
        rewards of 0 and 1, they were shown to the user. A row from a later `slot` of a list begins no new round.
        """
        self._check_learns()
        if reward is None:
            self._check_implicit()
            if len(rows := as_rows(features)):
                ids = item if item is None or np.ndim(item) else [item]
                self.belief.observe_implicit(self._rows("items", rows, ids)[None])
        elif isinstance(reward, float) or not np.ndim(reward):
            is_sound = isinstance(reward, float) and self._lowest <= float(reward) <= self._highest
            y = np.array([reward]) if is_sound else checked_rewards(self.prior, "reward", reward)[None]
            played = self._read("features", features, self._dim, items=item)
            played.slot = slot
            self.belief.update(played, y)
        elif len(reward) or len(features):
            arms = self._rows("features", features, item)
            rewards = checked_rewards(self.prior, "reward", reward, len(arms.features))
            self.belief.observe_history(arms[None], rewards[None])

    def update_choice(self, arms: Any, position: int | None, items: Any = None) -> None:
        """Learn that of these arms the user took the one at this position, or with None none of them.

        Arms are taken with chances in proportion to e^η, under any prior. "None" is one more arm, with η = 0.
        """
        slate = self._read("arms", arms, "K", self._dim, items=items)
        check_integer("position", position, optional=True)
        if position is not None and position >= slate.features.shape[1]:
            raise ValueError(f"position is {position}, and there are only {slate.features.shape[1]} arms")
        self._learn_choices(slate, np.array([-1 if position is None else position]))

    def _check_implicit(self) -> None:
        if self.prior.schema is None or not self.prior.schema.is_implicit:
            raise ValueError("reward is missing; only a prior of logs without a reward, or with liked, can do without")

    def _rows(self, name: str, rows: Any, items: Any) -> Arms:
        return self._read(name, rows, "n", self._dim, items=items)[0]

    def save(self, path: FilePath) -> None:
        """Write the agent and its generator's state as versioned JSON, atomically. See `load_agent`."""
        write_agent(path, self)
