"""Optimal eigen-weighting (Sun, Narang, Gulluk, Oymak and Fazel 2021).

A new task gives m rows (`shots`), and is fitted by the shortest α that interpolates them on the features xᵀΛ. With Σ_F
the features' second moment and Σ_T the tasks' covariance, let U hold the R leading eigenvectors of Σ_F^½ Σ_T Σ_F^½. For
R > m, the Λ of least risk is, up to its scale,

    Λ = Σ_F^−½·U·diag √(θ/(1 − θ))

where θ is `optimal_theta` of those eigenvalues. The risk formula is in `weighting.theory`.
"""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from banditmeta._support.checks import Array, Indices, as_array, check_integer, check_number, check_rank
from banditmeta.data.logs import TaskLogs
from banditmeta.data.splits import task_folds
from banditmeta.learners.blocks import project
from banditmeta.learners.choices import are_yes_or_no, on_differences
from banditmeta.learners.empirical_bayes import EmpiricalBayes
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import Learner, in_canonical_order, refit, refuse_weights, warm_start
from banditmeta.learners.scaler import feature_moment, root_mean_square
from banditmeta.learners.settings import Settings
from banditmeta.learners.weighting.covariances import Reduction, reduction
from banditmeta.learners.weighting.interpolator import nearly_shortest_fit
from banditmeta.learners.weighting.theory import risk_of_theta, risk_of_weights
from banditmeta.model.prior import Prior, Seen

#: Choosing R on held-out tasks needs this many with more rows than `shots`, and trains on at most this many.
FEWEST_HELD_OUT, MOST_TRAINED = 5, 5000
#: Each R is scored on the same few-shot problems: this many, with this many test rows each.
PROBLEMS, TEST_ROWS = 300, 20


@dataclass(frozen=True)
class EigenWeighting:
    """From logs to the Λ that is best for interpolating `shots` samples of a new task (Sun et al. 2021).

    The prior's factor is Λ, scaled to the tasks' total variance; its mean and noise are the source's.

    Parameters
    ----------
    shots : int or None
        None stands for half the rows of the median past task.
    directions : int, optional
        R, the columns of Λ. By default it is chosen on a fifth of the tasks, held out; if too few of them have more
        than `shots` rows, by the risk formula. To interpolate clicks or choices is worse than to learn nothing, so on
        slates of those it is the source's rank.
    source : learner
        Estimates Σ_T. The paper's choice is `Moments("split", rank=d)`.
    seed : int
        Draws the held-out tasks and their rows.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> EigenWeighting(shots=3, directions=5).fit(logs).factor.shape
    (8, 5)
    """

    shots: int | None = None
    _: KW_ONLY
    directions: int | None = None
    source: Learner = field(default_factory=EmpiricalBayes, metadata={"holds": "learner"})
    seed: int = 0

    def __post_init__(self) -> None:
        check_integer("shots", self.shots, 1, optional=True)
        check_integer("directions", self.directions, optional=True)
        check_integer("seed", self.seed)
        if isinstance(self.source, type) or not hasattr(self.source, "fit"):
            raise ValueError(f"source must be a learner, such as EmpiricalBayes(), not {self.source!r}")

    def fit(self, logs: TaskLogs) -> Prior:
        return self.refit(logs, None)

    @on_differences
    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """The same as `fit`: an earlier Λ does not tell which of its directions the source had found."""
        logs = learn_features(logs, Settings(seed=self.seed))
        refuse_weights(self, logs)
        warm_start(previous, logs)  # Only for its checks and its note.
        logs = in_canonical_order(logs)
        check_rank("directions", self.directions, logs.dim)
        shots = self.shots or max(int(np.median(logs.counts)) // 2, 1)
        source, whole = self._estimate(logs)
        directions, chosen_by = self.directions, "setting"
        if directions is None and are_yes_or_no(logs):
            directions, chosen_by = source.rank, "source"
        if directions is None:
            directions = self._held_out_directions(logs, shots)
            chosen_by = "held-out tasks"
        if directions is None:
            directions = least_risk_directions(whole, shots)
            chosen_by = "risk formula"

        factor = weighted(whole.keep(directions), shots)
        size = np.vdot(factor, feature_moment(logs) @ factor)
        # A source of rank 0 has no variance to give; a trace of it keeps Λ's shape for `Greedy`.
        variance = max(whole.variances.sum(), 1e-12 * source.noise**2)
        return Prior(
            source.mean,
            factor * np.sqrt(variance / size) if size else factor,
            source.noise,
            schema=logs.schema,
            seen=Seen.of(logs),
            feature_scale=root_mean_square(logs.features),
            feature_mean=logs.features.mean(axis=0),
            diagnostics={
                "shots": int(shots),
                "chosen_by": chosen_by,
                "source_rank": source.rank,
                "spectrum": tuple(whole.variances.tolist()),
            },
        )

    def _estimate(self, logs: TaskLogs) -> tuple[Prior, Reduction]:
        source = refit(self.source, logs, None)
        return source, reduction(source.covariance, feature_moment(logs), source.noise)

    def _held_out_directions(self, logs: TaskLogs, shots: int) -> int | None:
        rng = np.random.default_rng(self.seed)
        fold = next(iter(task_folds(logs.n_tasks, self.seed)), np.zeros(1, dtype=bool))
        held = rng.permutation(np.flatnonzero(fold & (logs.counts > shots)))
        if len(held) < FEWEST_HELD_OUT:
            return None
        source, whole = self._estimate(logs.select(rng.permutation(np.flatnonzero(~fold))[:MOST_TRAINED]))
        rows = _few_shot_rows(logs, np.resize(held, PROBLEMS), shots, rng)
        X: Array = logs.features[rows]
        y = logs.reward[rows] - X @ source.mean

        def error(directions: int) -> float:
            Z = project(X, weighted(whole.keep(directions), shots))
            alpha = nearly_shortest_fit(Z[:, :shots], y[:, :shots])
            return float(np.mean((y[:, shots:] - np.matvec(Z[:, shots:], alpha)) ** 2))

        return min(candidate_directions(whole, shots), key=error)


def _few_shot_rows(logs: TaskLogs, tasks: Indices, shots: int, rng: np.random.Generator) -> Indices:
    """For each problem, `shots` random rows of its task and then test rows from among the others."""
    rows = np.empty((len(tasks), shots + TEST_ROWS), dtype=int)
    for problem, count in zip(rows, logs.counts[tasks], strict=True):
        drawn = rng.choice(count, min(count, len(problem)), replace=False)
        problem[:shots], problem[shots:] = drawn[:shots], np.resize(drawn[shots:], TEST_ROWS)
    return rows + logs.starts[tasks, None]


def optimal_theta(variances: ArrayLike, noise: float, shots: int, *, theta_min: float = 0) -> Array:
    """The θ (R,) of least risk with Σθ = m and theta_min ≤ θ ≤ 1 − theta_min·(R − m)/m, for R > m.

    `variances` and `noise` are those of a `Reduction`. The optimum is θ_i = clip(1 − C/(s_i + c)) with
    c = risk/m; the paper's Lemma 1 prints s_i squared. Solving for C and c in turn is Dinkelbach's method for
    a ratio, which converges superlinearly.
    """
    s = as_array("variances", variances, "R")
    check_number("noise", noise)
    check_integer("shots", shots, 1)
    R = len(s)
    m = shots
    if m >= R:
        raise ValueError(f"θ is defined only for more directions than shots, not for {R} and {m}")
    if s.min() < 0:
        raise ValueError("variances must not be negative")
    check_number("theta_min", theta_min, 0, m / R)
    low = theta_min
    high = 1 - theta_min * (R - m) / m
    theta = np.full(R, m / R)
    if high - low < 1e-12 or not s.any():
        return theta

    def theta_at(log_C: float, total: Array) -> Array:
        clipped: Array = np.clip(1 - np.exp(log_C) / total, low, high)
        return clipped

    for _ in range(100):
        # Without noise the risk can reach zero, where the weights would be infinite.
        total = s + max(risk_of_theta(theta, s, noise**2, m) / m, 1e-12 * s.max())
        bracket = np.log(total.min()) - 40, np.log(total.max()) + 1
        log_C = brentq(lambda x, total: theta_at(x, total).sum() - m, *bracket, args=(total,), xtol=1e-15)
        before = theta
        theta = theta_at(log_C, total)
        if np.abs(theta - before).max() < 1e-12:
            break
    return theta


def optimal_representation(
    task_cov: ArrayLike,
    feature_cov: ArrayLike,
    noise: float,
    shots: int,
    *,
    directions: int | None = None,
    theta_min: float = 0,
) -> Array:
    """The Λ (d, R) of least risk: Σ_F^−½ U_R diag(λ), with λ = √(θ/(1 − θ)).

    The paper's Algorithm 1 prints the exponent −2 for −½. With no more directions than shots the weights do
    not change the risk; they are then the tasks' standard deviations.

    Parameters
    ----------
    task_cov, feature_cov : (d, d)
    directions : int, optional
        R; by default the number that gives the least risk.
    theta_min : float
        The robust bound on θ, at most shots/R. It keeps Λ well conditioned when Σ_T is only an estimate.
    """
    check_integer("shots", shots, 1)
    check_integer("directions", directions, optional=True)
    check_number("theta_min", theta_min, 0, 1)
    whole = reduction(task_cov, feature_cov, noise)
    check_rank("directions", directions, len(whole.variances))
    if directions is None:
        directions = least_risk_directions(whole, shots, theta_min)
    return weighted(whole.keep(directions), shots, theta_min)


def _usable(problem: Reduction) -> int:
    return int(problem.projection.any(axis=0).sum())


def _weights(problem: Reduction, shots: int, theta_min: float) -> Array:
    s = problem.variances[: _usable(problem)]
    if len(s) <= shots:
        return np.sqrt(s + (1e-8 * s.max(initial=0) or 1))
    theta = optimal_theta(s, problem.noise, shots, theta_min=theta_min)
    return np.sqrt(theta / (1 - theta))


def weighted(problem: Reduction, shots: int, theta_min: float = 0) -> Array:
    """The optimal Λ on all of a reduction's directions."""
    weights = _weights(problem, shots, theta_min)
    return problem.projection * np.pad(weights, (0, len(problem.variances) - len(weights)))


def candidate_directions(whole: Reduction, shots: int) -> list[int]:
    """The values of R worth comparing, away from the peak: all up to shots − 2, and a grid above it."""
    d = _usable(whole)
    above = sorted(set(np.geomspace(shots + 2, d, 12).round())) if d >= shots + 2 else []
    return [0, *range(1, min(d + 1, shots - 1)), *map(int, above)]


def least_risk_directions(whole: Reduction, shots: int, theta_min: float = 0) -> int:
    def risk_at(R: int) -> float:
        problem = whole.keep(R)
        weights = _weights(problem, shots, theta_min)
        used = weights > 0
        unused = problem.variances[~used].sum()
        return risk_of_weights(weights[used], problem.variances[used], problem.noise**2 + unused, shots)

    feasible = [R for R in candidate_directions(whole, shots) if shots >= R or R * theta_min <= shots]
    return min(feasible, key=risk_at)
