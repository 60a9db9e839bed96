from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import ClassVar

import numpy as np

from banditmeta._support.checks import Array, check_choice, check_integer, check_number, tell
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.data.sampling import as_kept, as_visits_if_sampled, miss_weight
from banditmeta.data.slates import EACH, choice_feedback
from banditmeta.data.times import Duration, is_dated, length_of
from banditmeta.learners.choices import likelihood_of
from banditmeta.learners.features import learn_features
from banditmeta.learners.group_lasso import lasso_path
from banditmeta.learners.implicit.update import implicit_prior
from banditmeta.learners.interface import warm_start, warn_unconverged
from banditmeta.learners.levels.rewards import with_fitted_levels
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.mixed_model.rank import sample_of
from banditmeta.learners.mixed_model.selection import ForwardSelection
from banditmeta.learners.mixed_model.wild import without_wild_tasks
from banditmeta.learners.settings import Settings
from banditmeta.learners.solvers.proximal import balanced
from banditmeta.model.basis import BASES
from banditmeta.model.likelihoods import LIKELIHOODS, Bernoulli, Choice, Likelihood, usual_likelihood
from banditmeta.model.prior import Prior

MOST_COMPONENTS = 50
#: Before any logs: the lengths that w may have, with their odds; and the noises, as shares of that length.
FIRST_SIGNALS, FIRST_NOISES = {0.3: 1.0, 1.0: 3.0, 3.0: 2.0, 10.0: 1.0}, (0.15, 0.6)


@dataclass(frozen=True, kw_only=True)
class Auto:
    """The recommended learner: one Gaussian population, and then whatever else predicts held-out tasks better.

    It is safe from the first task on. What is None is chosen, and the simplest choice stays unless a richer one wins.

    Parameters
    ----------
    likelihood : "gaussian", "student", "bernoulli", "ordinal", "count", "amount" or "choice", optional
        Rewards that are all 0 or 1 are Bernoulli, or choices if at most one row of each slate has a 1. "ordinal" is for
        stars, and "amount" for zero or a positive sum.
    components : int, optional
        Of the mixture that tasks come from.
    drift : float, optional
        How fast a task changes from row to row; see `Prior`. It is looked for only in rows that are in order.
    representation : "linear", "splines" or "network", optional
        What rewards are linear in: the features, or those and splines of single columns, or those and a small network's
        outputs. Agents take the same features under each.
    half_life : float or timedelta, optional
        How fast items' levels go stale, for logs with item ids and times. A number is in the times' own units, or for
        dates in days. `math.inf` is never.
    seed : int
        Of every random step: the item vectors, the samples and the folds of tasks.

    Notes
    -----
    The prior's `diagnostics` hold those of `EmpiricalBayes`, and `components`, `drift`, `degrees`, `ordered`,
    `wild_tasks`, `support` (the features that were kept, or None for all) and `gains`: for each choice, the logarithm
    of the ratio by which it lowered the held-out root mean square error. For implicit feedback they hold only the
    `cooccurrence_weight`. The prior's `half_life` is the one that was chosen.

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
    half_life: Duration | None = None
    seed: int = 0

    fewest_tasks: ClassVar = 1

    def __post_init__(self) -> None:
        if self.likelihood is not None:
            check_choice("likelihood", self.likelihood, LIKELIHOODS)
        if self.representation is not None:
            check_choice("representation", self.representation, ["linear", *BASES])
        check_integer("components", self.components, 1, optional=True)
        check_number("components", self.components or 1, 1, MOST_COMPONENTS)
        check_number("drift", 0 if self.drift is None else self.drift, 0, 1)
        if self.half_life is not None and self.half_life != np.inf:
            is_duration = isinstance(self.half_life, timedelta | np.timedelta64)
            check_number("half_life", length_of(self.half_life) if is_duration else self.half_life, strict=True)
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

    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Like `fit`, but start from the directions of an earlier prior."""
        return self.fit_with(Settings(seed=self.seed), logs, previous)

    @one_blas_thread()
    def fit_with(self, settings: Settings, logs: TaskLogs, previous: Prior | None = None) -> Prior:
        """The whole method. Implicit feedback is fitted by its factorisation alone, and all else as a mixed model."""
        logs = learn_features(self._as_told(logs), settings)
        previous = warm_start(previous, logs)
        if logs.source and logs.source_model:
            self._check_options("implicit feedback has", likelihood=Bernoulli.name, components=1)
            return implicit_prior(logs, self._half_life(logs.source), settings)
        return self.mixed_model(settings, logs, previous)

    def mixed_model(self, settings: Settings, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Forward selection, from one Gaussian that is linear in all the features."""
        logs = self._as_told(logs)
        if logs.are_choices:
            self._check_options("choices have", half_life=np.inf)
        likelihood = likelihood_of(logs) if logs.are_choices else self._first_likelihood(logs.reward)
        half_life = np.inf if logs.are_choices else self._half_life(logs)

        def first(logs: TaskLogs, previous: Prior | None = None) -> Candidate:
            return Candidate.of(fit_population(logs, likelihood, settings, previous=previous))

        is_kept = miss_weight(logs) > 1 and not likelihood.is_linear and bool(logs.schema and logs.schema.intercept)
        rows = as_kept(logs) if is_kept else as_visits_if_sampled(logs)
        start = partial(first, previous=previous)
        may_be_wild = settings.wild_tasks and likelihood.is_linear
        selection = ForwardSelection(without_wild_tasks(rows, start) if may_be_wild else start(rows), first)
        # A few strong features among many look like heavy tails, and heavy tails hide them. So sparsity is tried before
        # a change of likelihood, and again after one.
        if not (logs.are_choices and logs.items):  # No random effect would tell such items apart afterwards.
            selection.consider("sparsity", with_fewer_features)
        chosen = None
        for other in filter(selection.best.may_gain_from, self._other_likelihoods(likelihood, logs.reward)):
            if selection.wins("likelihood", partial(Candidate.with_likelihood, likelihood=other), margin=0):
                chosen = other
        if chosen:  # Under a non-linear link, large rewards are not wild, and all tasks come back.
            selection.best = selection.best.with_likelihood(chosen, None if chosen.is_linear else rows)
            selection.consider("sparsity", with_fewer_features)
        wild = rows.n_tasks - selection.best.fit.logs.n_tasks

        if not logs.are_choices:
            self._select_basis(selection)

        with_components = partial(Candidate.with_components, count=self.components)
        if self.components is None and logs.n_tasks == 1:
            selection.impose(Candidate.with_unknown_correlation)
        elif self.components is None:
            selection.consider("components", with_components)
        elif self.components > 1:
            selection.impose(with_components)

        with_drift = partial(Candidate.with_drift, given=self.drift)
        if self.drift is None and logs.ordered and not logs.are_choices:
            selection.consider("drift", with_drift)
        elif self.drift:
            selection.impose(with_drift)

        best = selection.best.with_mean_reward(logs.row_weights) if is_kept else selection.best
        if not best.fit.optimum.converged:
            warn_unconverged(f"Auto did not converge in {best.fit.optimum.iterations} iterations")
        support = best.linear.scaler.support
        prior = best.prior(
            components=len(best.components),
            drift=best.drift,
            degrees=vars(best.fit.likelihood).get("degrees"),
            ordered=logs.ordered,
            support=None if support is None else np.flatnonzero(support).tolist(),
            gains=selection.gains,
            wild_tasks=wild,
        )
        if wild:  # A new task is as likely to be wild.
            prior = prior.with_model(replace(prior.model, doubt=max(prior.model.doubt, wild / rows.n_tasks)))
        return prior if half_life == np.inf else with_fitted_levels(prior, logs, half_life, settings)

    def _half_life(self, logs: TaskLogs) -> float | None:
        """As a number, or None if it is to be chosen."""
        if logs.time is None or logs.items is None:
            if self.half_life not in (None, np.inf):
                raise ValueError(
                    "half_life needs item ids (--item) and times (--time); in a replay, also split by time"
                )
            return np.inf
        if isinstance(self.half_life, timedelta | np.timedelta64) and not is_dated(logs.time):
            raise ValueError("these times are plain numbers, so give half_life as a number in their units")
        return None if self.half_life is None else length_of(self.half_life)

    def _select_basis(self, selection: ForwardSelection) -> None:
        """A network is tried only for what the splines leave."""
        if self.representation == "network":
            selection.impose(Candidate.with_network)
        elif self.representation == "splines":
            residuals = selection.best.residuals()
            splines = residuals.splines(only_clear=True) or residuals.splines(only_clear=False)
            if splines is None:
                raise ValueError("splines need a numeric column with more than two values, and these logs have none")
            selection.impose(partial(Candidate.with_basis, basis=splines))
        elif self.representation is None:
            residuals = selection.best.residuals()
            splines = residuals.splines(only_clear=True)
            if splines:
                selection.consider_costly("splines", partial(Candidate.with_basis, basis=splines))
            if (selection.best.residuals() if selection.best.expansion else residuals).are_nonlinear():
                selection.consider_costly("network", Candidate.with_network)

    def _as_told(self, logs: TaskLogs) -> TaskLogs:
        """A likelihood that was given also says whether the slates are choices."""
        check_logs(logs)
        if self.likelihood == Choice.name:
            return (
                logs if logs.are_choices else logs.changed(feedback=choice_feedback(logs.slate, logs.reward, logs.task))
            )
        return logs.changed(feedback=EACH) if self.likelihood and logs.are_choices else logs

    def _check_options(self, kind: str, **fixed: object) -> None:
        for name, value in ({"drift": 0, "representation": "linear"} | fixed).items():
            if getattr(self, name) not in (None, value):
                raise ValueError(f"{kind} one model, with {name}={value!r}; leave {name} out")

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

    def _other_likelihoods(self, first: Likelihood, rewards: Array) -> list[Likelihood]:
        """Only the normal is ever replaced. Clicks, and counts or amounts that are mostly zero, keep their bounds."""
        if self.likelihood is not None or not first.is_conjugate:
            return []
        others = [family for family in LIKELIHOODS.values() if family.name != first.name]
        return [family.for_rewards(rewards) for family in others if family.is_worth_trying(rewards)]


def with_fewer_features(candidate: Candidate) -> Candidate:
    """Refit on the features that the group lasso keeps, or whose mean is clear, if those are at most half of all."""
    fit = candidate.fit
    is_intercept = fit.scaler.one != 0
    most = np.count_nonzero(~is_intercept) / 2
    if not fit.settings.sparsity or fit.scaler.support is not None or most < 1:
        return candidate
    # What profiles add is a way of mattering too.
    marginal = sample_of(fit.marginal if fit.effect is None else fit.sites.marginal(), fit.settings)
    theta = fit.optimum.parameters
    # The cross-validated covariance tells how sure a mean is. The fitted one has absorbed noise, and would flatter it.
    information = marginal.blocks.n_tasks * marginal.information(fit.parameters).expected.diagonal()
    support = has_mean = theta.mean**2 * information > 2 * np.log(len(information))  # The universal threshold.
    for _, W in lasso_path(balanced(marginal.blocks.less(theta.mean * has_mean)), fit.settings.seed, tol=1e-2):
        support = has_mean | W.any(axis=0)
        if np.count_nonzero(support & ~is_intercept) > most:
            return candidate
    if not (support & ~is_intercept).any():
        return candidate
    proposal = candidate.with_support(support | is_intercept)
    # Under heavy tails, a few held-out errors decide, and would let through a fit that is far too small.
    return candidate if proposal.fit.is_far_behind(fit) else proposal
