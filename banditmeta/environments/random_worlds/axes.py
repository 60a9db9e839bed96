"""The ways in which worlds differ, and the environment that picks a value for each."""

import zlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from banditmeta._support.checks import Seed, as_generator, check_choice, check_integer, check_limit
from banditmeta.environments.random_worlds.offers import FEATURES, OFFERS
from banditmeta.environments.random_worlds.rewards import REWARDS
from banditmeta.environments.random_worlds.tasks import KINDS
from banditmeta.environments.random_worlds.world import LOGS, SIGNALS, SurveyWorld

#: A value that is listed twice is drawn twice as often.
AXES: dict[str, tuple[Any, ...]] = {
    "offer": OFFERS,
    "arms": (5, 30),
    "dim": (5, 20, 50, 100),
    "features": FEATURES,
    "tasks": KINDS,
    "mean": ("shared", "none"),
    "change": ("none", "none", "drift", "strangers", "wild past tasks"),
    "signal": tuple(SIGNALS),
    "rewards": tuple(REWARDS),
    "logs": tuple(LOGS),
    "lengths": ("even", "uneven"),
    "logging": ("uniform", "adaptive", "narrow"),
    "rounds": (20, 50, 200, 1000),
    "shape": ("straight",) * 4 + ("curved", "crossed"),
    "time": ("still", "drifting items", "moving traffic"),
}
#: For a reader of the survey's page.
ABOUT_AXES = {
    "offer": "New arms in each round, fixed ones, fixed ones with a changing column, or bare item ids.",
    "arms, dim, rounds": "The arms in a round, the features, and the rounds of a new task.",
    "features": "Standard normal, correlated, or in mixed units and not centred.",
    "tasks, mean": "How tasks' weights are related, and whether they share a mean.",
    "change": "Tastes drift; a quarter of the new tasks are strangers to the past; or a tenth of past ones are wild.",
    "signal, rewards": "The size of the arms' differences beside the noise, and what kind of number is paid.",
    "logs, lengths, logging": "The past tasks, whether they have equally many rows, and how their arms were chosen.",
    "shape": "Rewards are straight in the features, curved in some, or follow products of two (crossed).",
    "time": "With item ids: items' levels drift, or traffic moves between items while all rewards rise.",
}
_SIZES = ("arms", "dim", "rounds")


@dataclass(frozen=True, kw_only=True)
class RandomWorld:
    """World `number` of the survey with this `seed`. An axis that is set keeps its value; the others are drawn.

    Parameters
    ----------
    number, seed : int
    offer : "fresh", "fixed", "fixed with context" or "item ids"
        New arms in each round; fixed ones; those with a column that changes; or bare ids with hidden features, from a
        catalogue of ten times the arms with skewed popularity.
    arms, dim, rounds : int
        The arms in a round, the features (a constant among them), and the rounds of a new task. They are drawn from 5
        and 30; from 5, 20, 50 and 100; and from 20, 50, 200 and 1,000.
    features : "standard", "correlated" or "mixed units"
        Mixed units span four powers of ten, and are not centred.
    tasks : "low rank", "clustered", "sparse", "unrelated" or "alike"
    mean : "shared" or "none"
        A shared mean is half of the signal. Tasks that are alike always have one.
    change : "none", "drift", "strangers" or "wild past tasks"
        Tasks change as they play; or a quarter of the new tasks are unlike any past one; or a tenth of the past tasks
        have unrelated weights of five times the size.
    signal : "weak" or "strong"
        About 0.6 or 1.5 times the noise.
    rewards : "normal", "heavy tails", "uneven noise", "stars", "clicks", "rare clicks", "counts" or "revenue"
        Clicks come at about 25%, and rare ones at about 1%. Revenue is mostly zero.
    logs : "a dozen tasks", "a hundred tasks" or "many short tasks"
        Of 60 rows each; of 40; or 1,000 tasks of 5.
    lengths : "even" or "uneven"
    logging : "uniform", "adaptive" or "narrow"
        Adaptive logs follow each task's rewards four times in five. Narrow ones keep to the half of each offer that one
        fixed rule favours, and so leave the other fixed arms untried.
    shape : "straight", "curved" or "crossed"
        Every other feature counts by a curve of itself, or by its product with the next one.
    time : "still", "drifting items" or "moving traffic"
        Only with item ids. The items' levels wander during the logs; or all rewards rise, while the logging policy
        moves from one half of the items to the other.

    Examples
    --------
    >>> world = RandomWorld(number=3, rewards="stars", logs="a dozen tasks", offer="fresh").sample(0)
    >>> world.logs.n_tasks, float(world.logs.reward.max())
    (12, 5.0)
    """

    number: int = 0
    seed: int = 0
    offer: str | None = None
    arms: int | None = None
    dim: int | None = None
    features: str | None = None
    tasks: str | None = None
    mean: str | None = None
    change: str | None = None
    signal: str | None = None
    rewards: str | None = None
    logs: str | None = None
    lengths: str | None = None
    logging: str | None = None
    rounds: int | None = None
    shape: str | None = None
    time: str | None = None

    knows_truth: ClassVar = False

    def __post_init__(self) -> None:
        check_integer("number", self.number)
        check_integer("seed", self.seed)
        for axis, value in self._given().items():
            if axis in _SIZES:
                check_integer(axis, value, 3 if axis == "dim" else 2)
                check_limit(axis, value, 10 * max(AXES[axis]))
            else:
                check_choice(axis, value, dict.fromkeys(AXES[axis]))

    def _given(self) -> dict[str, Any]:
        return {axis: value for axis, value in vars(self).items() if axis in AXES and value is not None}

    def settled(self) -> Self:
        """With a value on every axis."""
        values = {axis: self._drawn(axis) for axis in AXES} | self._given()
        if values["tasks"] == "alike":  # What they have in common is their mean.
            values["mean"] = "shared"
        if values["offer"] != "item ids":
            values["time"] = "still"
        return replace(self, **values)

    def _drawn(self, axis: str) -> Any:
        """Each run of worlds takes an axis's values in a random order, so even a short survey meets them all."""
        run, place = divmod(self.number, len(AXES[axis]))
        rng = np.random.default_rng([self.seed, zlib.crc32(axis.encode()), run])
        return AXES[axis][rng.permutation(len(AXES[axis]))[place]]

    @property
    def has_items(self) -> bool:
        return self.settled().offer == "item ids"

    def sample(self, rng: Seed) -> SurveyWorld:
        # The settings of a study all get one generator, and the worlds of a survey must not share their luck.
        generator = np.random.default_rng([self.number, self.seed, int(as_generator(rng).integers(2**63))])
        return SurveyWorld(self.settled(), generator)
