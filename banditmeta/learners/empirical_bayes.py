from dataclasses import dataclass, replace

from banditmeta._support.checks import check_integer, check_rank, tell
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs
from banditmeta.data.sampling import as_visits_if_sampled
from banditmeta.learners.choices import likelihood_of
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import FEWEST_TASKS, warm_start, warn_unconverged
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli, Normal
from banditmeta.model.prior import Prior

#: Below this share of clicks, a note points to `Auto`.
RARE = 0.05


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes:
    """The plain Gaussian learner: w ~ N(μ, LLᵀ + τ²I) on scaled features, by maximum marginal likelihood.

    The likelihood stays valid for logs of adaptive policies. After the fit, held-out tasks set τ and the
    noise and shrink μ and L, so that the prior also covers its own estimation error. On logs of choices it is
    the mixed logit.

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
        logs = learn_features(logs, Settings(seed=self.seed))
        check_rank("rank", self.rank, logs.dim)
        previous = warm_start(previous, logs)
        if logs.n_tasks < FEWEST_TASKS:
            tell(f"a prior from only {logs.n_tasks} task(s) is too sure of itself; Auto is safe on so few")
        elif (
            not logs.are_choices
            and Bernoulli().admits(logs.reward).all()
            and min(logs.reward.mean(), 1 - logs.reward.mean()) < RARE
        ):
            rare = "clicks" if logs.reward.mean() < RARE else "misses"
            tell(f"{rare} this rare make a linear fit invent directions and leave the range; Auto models them")
        settings = Settings(seed=self.seed)
        if self.rank == logs.dim:
            settings = replace(settings, regularised=False, shrinkage=False, random_effects=False, tolerance=1e-3)
        likelihood = likelihood_of(logs) if logs.are_choices else Normal.for_rewards(logs.reward)
        fit = fit_population(as_visits_if_sampled(logs), likelihood, settings, rank=self.rank, previous=previous)
        if not fit.optimum.converged:
            warn_unconverged(f"EmpiricalBayes did not converge in {fit.optimum.iterations} iterations")
        return Candidate.of(fit).prior()
