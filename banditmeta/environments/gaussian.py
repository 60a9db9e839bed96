"""Synthetic tasks that share a subspace."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from banditmeta._support.checks import (
    MOST_ROUNDS,
    Seed,
    as_array,
    as_covariance,
    as_generator,
    check_choice,
    check_flag,
    check_integer,
    check_limit,
    check_number,
    check_rank,
    check_size,
)
from banditmeta.environments.lists import Lists
from banditmeta.environments.past import LOGGING_POLICIES
from banditmeta.environments.synthetic import GaussianWorld
from banditmeta.model.likelihoods import LIKELIHOODS, Likelihood

#: Learners take about dim³ steps.
MOST_FEATURES = 10_000


@dataclass(frozen=True, kw_only=True)
class Gaussian:
    """Tasks w = mean + Bα + tail, with a random orthonormal B for each repeat, and fresh normal arms each round.

    Parameters
    ----------
    dim, rank : int
        B is (dim, rank).
    arms : int
        Offered in each round.
    noise : float
        The standard deviation of a reward.
    past_tasks, past_rounds, new_tasks, rounds : int
    signal : float
        α ~ N(0, signal²·I/rank).
    mean_norm : float
        The length of a mean that all tasks share, in a random direction.
    tail_std : float
        A further standard deviation of w in every direction.
    feature_cov : (dim,) or (dim, dim), optional
        The arms' variances or covariance; by default the identity.
    correlation : float
        Instead of a matrix: features i and j have the correlation `correlation`^|i − j|.
    arm_correlation : float
        The correlation of a feature between any two arms of one round.
    logging_policy : "uniform", "greedy", "linucb" or "lints"
        Who played the past tasks. An adaptive policy learnt each one alone.
    off_subspace : float
        The chance that a new task ignores B, and spreads the same variance over all directions.
    outliers : float
        The share of the past tasks whose weights are five times as large as the others', and unrelated to them.
    arm_law : "normal", "sphere", "independent" or "ball"
        Normal arms; those scaled to length one; the `dim` unit vectors, a bandit of independent arms; or a `Ball`, on
        which any unit vector may be played.
    fixed_arms : bool
        Draw one set of arms for each repeat, and offer it in every round.
    task_cov : (dim,) or (dim, dim), optional
        The tasks' variances or covariance, in place of Bα.
    clusters : int, optional
        Bα takes only this many values, which are equally likely.
    mean_std : float
        The shared mean also gets a draw of N(0, mean_std²·I).
    mean_angle : float
        The new tasks' mean is turned by this many degrees from the past tasks'. At 90 it is unrelated.
    profile_dim, profile_norm
        Each task has a standard normal profile of this length, which moves its mean by about `profile_norm`.
    likelihood : "gaussian", "student", "bernoulli", "ordinal", "count" or "amount"
        Student's t has `degrees` of freedom and the scale `noise`. The last four ignore `noise`. For them xᵀw is the
        log-odds of a 1, the opinion behind one to five stars, or the log of the mean of counts or of sums.
    level : float, optional
        Makes the first feature a constant 1, and adds this to its weight: −3.5 gives about 3% of clicks.
    drift : float
        After each round, w − mean becomes ρ(w − mean) + drift·fresh, where ρ² + drift² = 1.
    support : int, optional
        Only so many features matter, drawn anew for each repeat. All others have no weight in any task.
    link : "square" or "sine", optional
        Along each of B's directions b, a reward follows (z² − 1)/√2 or √2·sin 2z of z = bᵀx, and not z itself.
    directions_from : list of int, optional
        For each of B's directions, the new task from which it appears. Past tasks have those that task 0 has.
    acting : int, optional
        Under the interleaved protocol, so many tasks act in a step.
    protocol : str, optional
        The protocol of a study that names none. By default it is "transfer".

    Examples
    --------
    >>> Gaussian(dim=8, past_tasks=30, past_rounds=10).sample(0).logs
    TaskLogs(30 tasks, 300 rows, 8 features)
    """

    dim: int = 50
    rank: int = 3
    arms: int = 10
    noise: float = 0.5
    past_tasks: int = 200
    past_rounds: int = 20
    new_tasks: int = 200
    rounds: int = 50
    signal: float = 1.0
    mean_norm: float = 0.0
    tail_std: float = 0.0
    feature_cov: Any = None
    correlation: float = 0.0
    logging_policy: str = "uniform"
    off_subspace: float = 0.0
    arm_law: str = "normal"
    fixed_arms: bool = False
    task_cov: Any = None
    clusters: int | None = None
    mean_std: float = 0.0
    mean_angle: float = 0.0
    profile_dim: int = 0
    profile_norm: float = 1.0
    likelihood: str = "gaussian"
    degrees: float = 3.0
    level: float | None = None
    drift: float = 0.0
    support: int | None = None
    directions_from: Any = None
    acting: int | None = None
    arm_correlation: float = 0.0
    link: str | None = None
    protocol: str | None = None
    outliers: float = 0.0

    has_items: ClassVar = False

    def __post_init__(self) -> None:
        for name in ("dim", "arms", "past_tasks", "past_rounds", "new_tasks", "rounds"):
            check_integer(name, getattr(self, name), 1)
        check_integer("rank", self.rank)
        check_rank("rank", self.rank, self.dim)
        check_integer("support", self.support, max(self.rank, 1), optional=True)
        check_rank("support", self.support, self.dim)
        if self.support is not None and self.task_cov is not None:
            raise ValueError("give either a task_cov or a support, not both")
        for name in ("noise", "signal", "mean_norm", "tail_std", "mean_std", "profile_norm"):
            check_number(name, getattr(self, name))
        check_number("correlation", self.correlation, -1, 1)
        check_number("arm_correlation", self.arm_correlation, 0, 1)
        check_number("off_subspace", self.off_subspace, 0, 1)
        check_number("outliers", self.outliers, 0, 1)
        check_choice("logging_policy", self.logging_policy, LOGGING_POLICIES)
        check_choice("arm_law", self.arm_law, ("normal", "sphere", "independent", "ball"))
        check_integer("acting", self.acting, 1, optional=True)
        if self.likelihood == "choice":
            raise ValueError('for choices, leave out likelihood, and give the study slots and feedback="choice"')
        check_choice("likelihood", self.likelihood, LIKELIHOODS)
        check_integer("clusters", self.clusters, 1, optional=True)
        check_integer("profile_dim", self.profile_dim)
        check_number("mean_angle", self.mean_angle, 0, 180)
        check_number("degrees", self.degrees, 1, strict=True)
        check_number("drift", self.drift, 0, 1)
        check_number("level", 0 if self.level is None else self.level, -1e12, 1e12)
        check_flag("fixed_arms", self.fixed_arms)
        if self.arm_law == "independent" and self.arms != self.dim:
            raise ValueError(f"independent arms have a feature each: set dim to {self.arms}, or arms to {self.dim}")
        if self.correlation and np.ndim(self.feature_cov) == 2:
            raise ValueError("give either a feature_cov matrix or a correlation, not both")
        for name in ("fixed_arms", "correlation", "arm_correlation", "feature_cov", "level"):
            value = getattr(self, name)
            if self.offers_ball and (value is not None if name in ("feature_cov", "level") else value):
                raise ValueError(f"the ball has no arms to shape: leave out {name}")
        if self.link is not None:
            check_choice("link", self.link, ("square", "sine"))
            if self.offers_ball or self.task_cov is not None or not self.rank:
                raise ValueError(
                    "a link bends the directions of B: it needs a rank, and neither a task_cov nor the ball"
                )
        if self.directions_from is not None:
            self._check_directions()
        self._check_sizes()
        for name in ("feature_cov", "task_cov"):
            given = getattr(self, name)
            if given is not None:
                is_diagonal = np.ndim(given) == 1
                matrix = np.diag(as_array(name, given, self.dim)) if is_diagonal else given
                matrix = as_covariance(name, matrix, self.dim)
                # As tuples, so that the settings stay frozen and comparable.
                frozen = np.diag(matrix).tolist() if is_diagonal else map(tuple, matrix.tolist())
                object.__setattr__(self, name, tuple(frozen))

    def _check_directions(self) -> None:
        if np.ndim(self.directions_from) != 1 or len(self.directions_from) != self.rank:
            raise ValueError(f"directions_from must list a task for each of the {self.rank} directions (rank)")
        if self.clusters or self.task_cov is not None:
            raise ValueError("directions_from is for tasks Bα: leave out clusters and task_cov")
        for task in self.directions_from:
            check_integer("a task in directions_from", task)
        object.__setattr__(self, "directions_from", tuple(map(int, self.directions_from)))

    def _check_sizes(self) -> None:
        check_limit("dim", self.dim, MOST_FEATURES)
        for sizes in (
            "past_tasks past_rounds dim",
            "new_tasks arms dim",
            "new_tasks profile_dim",
            "past_tasks profile_dim",
            "dim profile_dim",
            "clusters dim dim",
        ):
            check_size([(name, getattr(self, name) or 1) for name in sizes.split()])
        check_limit("rounds", self.rounds, MOST_ROUNDS)

    @property
    def family(self) -> Likelihood:
        """The likelihood, with those of these settings that are its parameters."""
        family = LIKELIHOODS[self.likelihood]
        return family(
            **{
                parameter.name: vars(self)[parameter.name]
                for parameter in fields(family)
                if parameter.name in vars(self)
            }
        )

    @property
    def is_linear(self) -> bool:
        return self.family.is_linear and self.link is None

    @property
    def offers_ball(self) -> bool:
        return self.arm_law == "ball"

    knows_truth: ClassVar = True

    @property
    def sizes_the_past(self) -> bool:
        return (self.past_tasks, self.past_rounds) != (Gaussian.past_tasks, Gaussian.past_rounds)

    def sample(self, rng: Seed, slots: int = 1, feedback: str = "each") -> GaussianWorld:
        """Each past round is a list of so many `slots`, with this `feedback`."""
        return GaussianWorld(self, as_generator(rng), Lists.of(slots, feedback))
