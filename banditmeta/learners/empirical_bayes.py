from dataclasses import dataclass, replace

import numpy as np

from banditmeta._checks import check_integer, tell
from banditmeta._threads import one_blas_thread
from banditmeta.blocks import Blocks
from banditmeta.fitting.candidate import Candidate
from banditmeta.fitting.judge import Judge
from banditmeta.fitting.loop import Fit, fit_population
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters
from banditmeta.fitting.maximiser import Maximiser, Optimum, inverse_root
from banditmeta.fitting.profiles import profile_effect, profile_shifts
from banditmeta.fitting.sites import Sites
from banditmeta.fitting.units import Units
from banditmeta.learners.interface import FEWEST_TASKS, check_logs, warn_unconverged
from banditmeta.likelihoods import Bernoulli, Normal
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior

#: Below this share of clicks, a note points to `Auto`.
RARE = 0.05


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes:
    """The plain Gaussian learner: w ~ N(μ, LLᵀ + τ²I) on scaled features, by maximum marginal likelihood.

    The likelihood stays valid for logs of adaptive policies. After the fit, held-out tasks set τ and the
    noise and shrink μ and L, so that the prior also covers its own estimation error.

    Parameters
    ----------
    rank : int, optional
        The columns of L; by default chosen from the data. With `rank=d` the result is the plain
        maximum-likelihood fit of a linear mixed model: τ is zero and nothing is shrunk.
    seed : int
        Draws the folds.

    Notes
    -----
    The prior's `diagnostics` hold `converged`, `iterations`, `log_likelihood`, `leftover_std` (τ, in units of
    reward for each scaled feature) and `spectrum`.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> EmpiricalBayes().fit(logs).rank
    2
    """

    rank: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_integer("rank", self.rank, optional=True)
        check_integer("seed", self.seed)

    def fit(self, logs: TaskLogs) -> Prior:
        return self.refit(logs, None)

    @one_blas_thread()
    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Like `fit`, but start from the directions of an earlier prior."""
        logs, previous = check_logs(logs, self.rank, previous)
        if logs.n_tasks < FEWEST_TASKS:
            tell(f"a prior from only {logs.n_tasks} task(s) is too sure of itself; Auto is safe on so few")
        elif Bernoulli().admits(logs.reward).all() and min(logs.reward.mean(), 1 - logs.reward.mean()) < RARE:
            rare = "clicks" if logs.reward.mean() < RARE else "misses"
            tell(f"{rare} this rare make a linear fit invent directions and leave the range; Auto models them")
        best = Candidate.plain(_mixed_model(logs)) if self.rank == logs.dim else self._judged(logs, previous)
        if not best.fit.optimum.converged:
            warn_unconverged(f"EmpiricalBayes did not converge in {best.fit.optimum.iterations} iterations")
        return best.prior()

    def _judged(self, logs: TaskLogs, previous: Prior | None) -> Candidate:
        likelihood = Normal.for_rewards(logs.reward)

        def first(logs: TaskLogs, previous: Prior | None = None) -> Candidate:
            return Candidate.plain(fit_population(logs, likelihood, self.seed, self.rank, previous))

        judge = Judge(first(logs, previous), first, self.seed)
        judge.consider("spread", Candidate.with_less_spread)
        return judge.best


def _mixed_model(logs: TaskLogs) -> Fit:
    """Plain maximum likelihood at full rank, with no prior, no τ and no calibration."""
    sites = Sites.exact(Units.standardised(logs))
    marginal = MarginalLikelihood(Blocks.of(sites.units))
    optimum = _maximum(marginal)
    effect = profile_effect(marginal, optimum.parameters, logs)
    if effect is not None and effect.any():
        marginal = marginal.less(profile_shifts(effect, sites.units))
        optimum = _maximum(marginal)
    return Fit(Normal(), sites, marginal, effect, optimum, optimum.parameters)


def _maximum(marginal: MarginalLikelihood) -> Optimum:
    """Roughly at first, so that the exact search starts with a good preconditioner."""
    d = marginal.blocks.dim
    start = Parameters(np.zeros(d), inverse_root(2 * d * marginal.blocks.moment()), 0.0, 0.5)
    maximise = Maximiser(mean_precision=np.zeros(d), free_tau=False)
    rough = replace(maximise, tolerance=1.0)(marginal, start)
    exact = replace(maximise, tolerance=1e-3)(marginal, rough.parameters)
    return exact._replace(iterations=rough.iterations + exact.iterations)
