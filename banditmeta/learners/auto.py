from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from banditmeta._checks import Array, check_choice, check_integer, check_number, tell
from banditmeta._threads import one_blas_thread
from banditmeta.bend import CURVES
from banditmeta.fitting.candidate import Candidate
from banditmeta.fitting.choices import prior_of_choices
from banditmeta.fitting.judge import Judge
from banditmeta.learners.interface import check_logs, warn_unconverged
from banditmeta.likelihoods import LIKELIHOODS, Bernoulli, Likelihood, usual_likelihood
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior

MOST_COMPONENTS = 50
#: Before any logs: the lengths that w may have, with their odds; and the noises, as shares of that length.
FIRST_SIGNALS, FIRST_NOISES = {0.3: 1.0, 1.0: 3.0, 3.0: 2.0, 10.0: 1.0}, (0.15, 0.6)


@dataclass(frozen=True, kw_only=True)
class Auto:
    """The recommended learner: one Gaussian population, and then whatever else predicts held-out tasks better.

    It is safe from the first task on. What is None is chosen, and the simplest choice stays unless a richer one wins.

    Parameters
    ----------
    likelihood : "gaussian", "student", "bernoulli", "ordinal", "count" or "amount", optional
        Rewards that are all 0 or 1 are Bernoulli. "ordinal" is for stars, and "amount" for zero or a positive sum.
    components : int, optional
        The kinds of task.
    drift : float, optional
        How fast a task changes from row to row; see `Prior`. It is looked for only in rows that are in order.
    representation : "linear", "splines" or "network", optional
        What rewards are linear in: the features, or those and curves of single columns, or those and a small network's
        outputs. Agents take the same features under each.
    seed : int
        Draws the folds of tasks.

    Notes
    -----
    The prior's `diagnostics` hold those of `EmpiricalBayes`, and `components`, `drift`, `degrees`, `spread`, `support`
    (the features that were kept, or None for all), `simple_priors` (how many more components carry the uncertainty of
    small logs) and `gains`: for each choice, the logarithm of the ratio by which it lowered the held-out error.
    For logs of choices they hold only the `pair_weight`.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=6, rank=2, likelihood="student").sample(0).logs
    >>> prior = Auto().fit(logs)
    >>> prior.likelihood, prior.rank
    ('student', 2)
    """

    likelihood: str | None = None
    components: int | None = None
    drift: float | None = None
    representation: str | None = None
    seed: int = 0

    fewest_tasks: ClassVar = 1

    def __post_init__(self) -> None:
        if self.likelihood is not None:
            check_choice("likelihood", self.likelihood, LIKELIHOODS)
        if self.representation is not None:
            check_choice("representation", self.representation, ["linear", *CURVES])
        check_integer("components", self.components, 1, optional=True)
        check_number("components", self.components or 1, 1, MOST_COMPONENTS)
        check_number("drift", 0 if self.drift is None else self.drift, 0, 1)
        check_integer("seed", self.seed)

    def first_prior(self, dim: int) -> Prior:
        """For play before any logs, when not even the size of the rewards is known."""
        parts = [
            Prior(np.zeros(dim), np.eye(dim) * signal / np.sqrt(dim), signal * noise)
            for signal in FIRST_SIGNALS
            for noise in FIRST_NOISES
        ]
        weights = np.repeat(list(FIRST_SIGNALS.values()), len(FIRST_NOISES))
        return Prior(np.zeros(dim), np.eye(dim) / np.sqrt(dim), max(FIRST_NOISES), components=parts, weights=weights)

    def fit(self, logs: TaskLogs) -> Prior:
        return self.refit(logs, None)

    @one_blas_thread()
    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Like `fit`, but start from the directions of an earlier prior."""
        logs, previous = check_logs(logs, previous=previous)
        seed = self.seed
        if (
            logs.choices
            and self.likelihood in (None, Bernoulli.name)
            and self.components in (None, 1)
            and not self.drift
            and self.representation in (None, "linear")
        ):
            return prior_of_choices(logs, seed)
        likelihood = self._first_likelihood(logs.reward)
        first = partial(Candidate.of, likelihood=likelihood, seed=seed)
        judge = Judge(first(logs, previous=previous), first, seed)
        judge.consider("spread", Candidate.with_less_spread)
        # A few strong features among many look like heavy tails, and heavy tails hide them. So each is tried first.
        with_fewer_features = partial(Candidate.with_fewer_features, seed=seed)
        judge.consider("sparsity", with_fewer_features)
        for rival in self._rivals(likelihood, logs.reward):
            if judge.best.may_gain_from(rival):
                judge.consider_costly("likelihood", partial(Candidate.with_likelihood, likelihood=rival, seed=seed))
        if "likelihood" in judge.gains:
            judge.consider("sparsity", with_fewer_features)
        self._consider_curves(judge)

        with_kinds = partial(Candidate.with_kinds, count=self.components, seed=seed)
        if self.components is None:
            judge.consider("components", with_kinds)
        elif self.components > 1:
            judge.impose(with_kinds)
        with_drift = partial(Candidate.with_drift, given=self.drift, seed=seed)
        if self.drift is None and logs.ordered:
            judge.consider("drift", with_drift)
        elif self.drift:
            judge.impose(with_drift)

        best = judge.best
        if not best.fit.optimum.converged:
            warn_unconverged(f"Auto did not converge in {best.fit.optimum.iterations} iterations")
        support = best.fit.units.support
        return best.prior(
            components=best.kinds,
            drift=best.drift,
            degrees=vars(best.fit.likelihood).get("degrees"),
            ordered=logs.ordered,
            simple_priors=len(best.components) - best.kinds,
            spread=best.spread,
            support=None if support is None else np.flatnonzero(support[: logs.dim]).tolist(),
            gains=judge.gains,
        )

    def _consider_curves(self, judge: Judge) -> None:
        """A network is tried only for what the splines leave."""
        seed = self.seed
        with_network = partial(Candidate.with_network, seed=seed)
        if self.representation == "network":
            judge.impose(with_network)
        elif self.representation == "splines":
            residuals = judge.best.residuals(seed)
            splines = residuals.splines(only_clear=True) or residuals.splines(only_clear=False)
            if splines is None:
                raise ValueError("splines need a numeric column with more than two values, and these logs have none")
            judge.impose(partial(Candidate.with_curves, curves=splines, seed=seed))
        elif self.representation is None:
            residuals = judge.best.residuals(seed)
            splines = residuals.splines(only_clear=True)
            if splines:
                judge.consider_costly("splines", partial(Candidate.with_curves, curves=splines, seed=seed))
            if (judge.best.residuals(seed) if judge.best.bend else residuals).show_a_network():
                judge.consider_costly("network", with_network)

    def _first_likelihood(self, rewards: Array) -> Likelihood:
        if self.likelihood is None:
            return usual_likelihood(rewards)
        likelihood = LIKELIHOODS[self.likelihood].for_rewards(rewards)
        wrong = rewards[~likelihood.admits(rewards)]
        if len(wrong):
            raise ValueError(
                f"the {likelihood.name} likelihood needs rewards of {likelihood.rewards}, and one is {wrong[0]:g}"
            )
        objection = likelihood.objection(rewards)
        if objection:
            tell(f"{objection}; leave the likelihood to be chosen")
        return likelihood

    def _rivals(self, first: Likelihood, rewards: Array) -> list[Likelihood]:
        if self.likelihood is not None or first.is_exhaustive:
            return []
        others = [family for family in LIKELIHOODS.values() if family.name != first.name]
        return [family.for_rewards(rewards) for family in others if family.is_worth_trying(rewards)]
