from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from banditmeta._support.checks import Array, Indices, check_integer, check_rank
from banditmeta.data.logs import TaskLogs
from banditmeta.data.splits import task_folds
from banditmeta.learners.blocks import project
from banditmeta.learners.empirical_bayes import EmpiricalBayes
from banditmeta.learners.interface import Learner, in_content_order, refit, warm_start
from banditmeta.learners.items.transformer import learn_features
from banditmeta.learners.scaler import feature_moment, root_mean_square
from banditmeta.learners.settings import Settings
from banditmeta.learners.weighting.covariances import Reduction, reduction
from banditmeta.learners.weighting.interpolator import shortest_fit
from banditmeta.learners.weighting.optimum import candidate_directions, least_risk_directions, weighted
from banditmeta.model.prior import Prior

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
        R. By default it is chosen on a fifth of the tasks, held out; if too few of them have more than
        `shots` rows, by the risk formula.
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

    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """The same as `fit`: an earlier Λ does not tell which of its directions the source had found."""
        logs = learn_features(logs, Settings(seed=self.seed))
        warm_start(previous, logs)
        logs = in_content_order(logs)
        check_rank("directions", self.directions, logs.dim)
        shots = self.shots or max(int(np.median(logs.counts)) // 2, 1)
        source, whole = self._estimate(logs)
        directions, chosen_by = self.directions, "setting"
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
            alpha = shortest_fit(Z[:, :shots], y[:, :shots])
            return float(np.mean((y[:, shots:] - np.matvec(Z[:, shots:], alpha)) ** 2))

        return min(candidate_directions(whole, shots), key=error)


def _few_shot_rows(logs: TaskLogs, tasks: Indices, shots: int, rng: np.random.Generator) -> Indices:
    """For each problem, `shots` random rows of its task and then test rows from among the others."""
    rows = np.empty((len(tasks), shots + TEST_ROWS), dtype=int)
    for problem, count in zip(rows, logs.counts[tasks], strict=True):
        drawn = rng.choice(count, min(count, len(problem)), replace=False)
        problem[:shots], problem[shots:] = drawn[:shots], np.resize(drawn[shots:], TEST_ROWS)
    return rows + logs.starts[tasks, None]
