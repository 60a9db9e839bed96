"""The one loop that fits a Gaussian population w ~ N(μ + Hz, LLᵀ + τ²I), for centred profiles z.

A sweep updates, each given the rest:

1. the variances of the user-item random effects, if there are item ids;
2. the likelihood's own parameters, and each row's Gaussian site;
3. the rank, and μ, L, τ and σ, by the sites' marginal likelihood;
4. H, and then μ, L, τ and σ again.

Normal rows are their own sites, so without item ids or profiles one sweep is enough. After the last sweep,
μ and L are shrunk by cross-validation.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Mask, read_only
from banditmeta._support.progress import progress
from banditmeta.data.logs import TaskLogs
from banditmeta.data.slates import slate_starts
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.maximiser import Maximiser, Optimum, fit_isotropic, free_parameters, vague
from banditmeta.learners.mixed_model.profiles import profile_effect, profile_shifts
from banditmeta.learners.mixed_model.random_effects import ItemVariances
from banditmeta.learners.mixed_model.rank import SLACK, most_directions, prune_rank, sample_of, search_rank
from banditmeta.learners.mixed_model.shrinkage import error_of_mean, least_tau2, least_variance, shrunk
from banditmeta.learners.mixed_model.sites import Sites, in_users_units, with_mean_reward_of
from banditmeta.learners.mixed_model.slate_sites import SlateSites
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Choice, Likelihood
from banditmeta.model.model import Component, RandomEffects
from banditmeta.model.prior import Prior

MOST_SWEEPS = 40
#: Directions are added in the first sweeps only, so that the rank cannot go back and forth for good.
RANK_SWEEPS = 4
#: The most that one sweep may move a typical arm's η, in its mean or its deviation, under a non-linear link.
TRUST_RADIUS = 1.0
#: Sweeps that overshoot halve their step, down to the first number. Any other sweep multiplies it by the second.
LEAST_STEP, RECOVERY = 0.1, 1.2
#: The least share of the rewards' variance that μ's prior allows it to explain.
LEAST_MEAN = 0.01


@dataclass(frozen=True)
class Fit:
    """A Gaussian population, in the `scaler`'s units.

    Attributes
    ----------
    marginal
        Of the `sites`, less what the profiles' `effect` H (d, p) adds.
    optimum
        Where the sweeps ended. It has converged only if they have.
    parameters
        The same after shrinkage.
    items
        The variances of the random effects, where there are ids.
    error, weak : (d, d) and (d, ·)
        Roots of what a new task's covariance has besides: μ's posterior covariance, and the weak directions.
    """

    settings: Settings
    likelihood: Likelihood
    sites: Sites
    marginal: MarginalLikelihood
    effect: Array | None
    optimum: Optimum
    parameters: Parameters
    items: ItemVariances | None = None
    error: Array | None = None
    weak: Array | None = None

    @property
    def scaler(self) -> Scaler:
        return self.sites.scaler

    @property
    def logs(self) -> TaskLogs:
        return self.scaler.logs

    @property
    def shifts(self) -> Array:
        return profile_shifts(self.effect, self.scaler)

    def component(self, theta: Parameters) -> Component:
        """Still in the scaler's units. The factor is L with its strongest directions first, and then all the rest."""
        moment = self.marginal.blocks.moment()
        L = theta.L @ np.linalg.eigh(theta.L.T @ moment @ theta.L).eigenvectors[:, ::-1]
        rest = np.sqrt(theta.tau2) * np.eye(len(L), len(L) * bool(theta.tau2))
        if self.error is not None and self.weak is not None:
            rest = np.linalg.qr(np.hstack([rest, self.error, self.weak]).T).R.T
        factor = np.hstack([L, rest])
        centre = None if self.logs.profiles is None else self.logs.profiles.mean(axis=0)
        noise = float(np.sqrt(theta.sigma2 / _noise_share(self.sites, self.likelihood)))
        return Component(theta.mean, factor, noise, theta.rank, self.effect, centre)

    def random_effects(self) -> RandomEffects | None:
        """In the user's units. The sites hold s²/σ² fixed, so s² follows any change that the shrinkage made to σ²."""
        if self.items is None:
            return None
        scale = self.scaler.reward_scale**2 * self.parameters.sigma2 / self.optimum.parameters.sigma2
        parts = scale * self.items.residual, scale * self.items.cold_start
        return RandomEffects(read_only(scale * self.items.variances), _noise_share(self.sites, self.likelihood), *parts)

    def cavities_of(self, tasks: Mask) -> tuple[Array, Array, Array, float]:
        """Some tasks' rewards with their cavities, as `in_users_units` gives them."""
        cavities = self.sites.cavities(self.parameters, self.shifts, np.flatnonzero(tasks))
        rows = np.flatnonzero(tasks[self.logs.owners])
        return in_users_units(self.scaler, rows, cavities.of(rows), self.parameters.sigma2)

    def is_far_behind(self, larger: "Fit") -> bool:
        """Whether a fit of the same rows with more parameters gains so much for each that no held-out task is needed.

        Only normal rows have a likelihood that compares.
        """
        if not self.likelihood.is_conjugate:
            return False
        losses = [fit.optimum.loss - fit.sites.log_jacobian() for fit in (self, larger)]
        counts = [fit.scaler.dim + free_parameters(*fit.parameters.L.shape) for fit in (self, larger)]
        return losses[0] - losses[1] > SLACK * self.settings.penalty_per_parameter * abs(counts[1] - counts[0])

    def diagnostics(self) -> dict[str, Any]:
        """`log_likelihood` is that of Gaussian rows, and so is left out for any others."""
        scaler, theta = self.scaler, self.parameters
        factor = self.component(theta).factor
        moment = self.marginal.blocks.moment() * self.logs.n_rows / self.marginal.blocks.total_weight
        found: dict[str, Any] = {
            "converged": self.optimum.converged,
            "iterations": self.optimum.iterations,
            "leftover_std": float(np.sqrt(theta.tau2) * scaler.reward_scale),
            "spectrum": scaler.spectrum(np.linalg.eigvalsh(factor.T @ moment @ factor)),
        }
        if self.likelihood.is_conjugate:
            loss = self.marginal.loss(theta)[0] + self.logs.n_rows * np.log(scaler.reward_scale)
            found["log_likelihood"] = float(self.sites.log_jacobian() - loss)
        return found


def fit_population(
    logs: TaskLogs,
    likelihood: Likelihood,
    settings: Settings,
    *,
    rank: int | None = None,
    previous: Prior | None = None,
    support: Mask | None = None,
) -> Fit:
    """At that `rank`, or else at the best one. `previous` lends its directions as a start.

    Features outside the `support` get no weight.
    """
    scaler = Scaler.standardised(logs, likelihood, by_active_rows=settings.active_rows).within(support)
    sites = Sites.exact(scaler) if likelihood.is_conjugate else Sites.empty(scaler)
    items = ItemVariances.of(scaler) if settings.random_effects else None
    answers = logs.n_rows
    if isinstance(likelihood, Choice) and logs.slate is not None:
        sites, items, answers = SlateSites.of(scaler, likelihood), None, len(slate_starts(logs.slate))
    theta = vague(scaler.dim) if likelihood.is_linear else vague(scaler.dim)._replace(sigma2=1.0)
    # One click of each task says nothing of how tasks differ. Weighted visits would have their weights explained by it.
    is_pooled = (logs.weight is not None or likelihood.is_exhaustive) and (logs.are_visits or answers == logs.n_tasks)
    rank = 0 if is_pooled else rank

    def pooled_tau2(sigma2: float) -> float:
        return least_variance(float(likelihood.is_linear), sigma2, settings.floor_rows) / scaler.dim

    effect = None
    iterations = 0
    step = 1.0
    last_gain = np.inf
    for sweep in range(MOST_SWEEPS):
        shifts = profile_shifts(effect, scaler)
        items_gain = 0.0
        if sweep and items:
            items, items_gain = items.refitted(sites, likelihood, theta, shifts, step, settings)
            sites, theta = _with_random_effects(sites, theta, items, likelihood, step, settings)

        if not likelihood.is_conjugate:
            progress("Fitting the likelihood", sweep)
            likelihood, sites = sites.updated(likelihood, theta, shifts, step, settings, is_late=sweep >= RANK_SWEEPS)
        whole = sites.marginal()
        if not sweep:
            maximise, theta = _start(scaler, whole, likelihood, theta, previous, rank, settings)
            if is_pooled:
                # μ is fitted under τ's floor, which would else raise the chances of an item with unusual features.
                tau2 = pooled_tau2(theta.sigma2) * (logs.weight is None)
                maximise, theta = replace(maximise, free_tau=False), theta._replace(tau2=tau2)
        elif not likelihood.is_linear:
            maximise = _with_room_for_mean(maximise, theta, scaler)

        marginal = whole.less(shifts)
        before = maximise.penalised(marginal, theta)[0] if sweep else np.inf
        if sweep < RANK_SWEEPS or rank is not None:
            optimum = search_rank(marginal, maximise, theta, rank, settings)
        else:
            optimum = prune_rank(marginal, maximise, theta, settings)
        iterations += optimum.iterations

        effect = profile_effect(whole, optimum.parameters, logs, settings)
        if effect is not None:
            marginal = whole.less(profile_shifts(effect, scaler))
            optimum = maximise(marginal, optimum.parameters)
        aim = optimum.parameters

        # A parameter that moves by z standard errors gains z²/2. A gain that grows means that the sweeps overshoot.
        gain = abs(before - optimum.loss - maximise.penalty(aim)) if aim.rank == theta.rank else np.inf
        gain += items_gain
        count = scaler.dim + free_parameters(scaler.dim, aim.rank) + 2
        is_exact = likelihood.is_conjugate and not items and (effect is None or not effect.any())
        faint = settings.penalty_per_row * logs.n_rows * likelihood.is_linear
        settled = is_exact or bool(gain < max(count * settings.tolerance**2 / 2, faint))
        step = max(step / 2, LEAST_STEP) if last_gain < gain < np.inf else min(step * RECOVERY, 1)
        last_gain = np.inf if sweep + 1 == RANK_SWEEPS else gain  # The first late sweep may have another aim.
        if items and logs.groups is not None:  # The sites held s²/σ² fixed as σ moved, and its next step starts there.
            items = items.times(aim.sigma2 / theta.sigma2)
        theta = aim if likelihood.is_linear else _toward(theta, aim, step, likelihood, scaler)
        if settled:
            break

    if step < 1 and not likelihood.is_linear:
        theta = sites.with_fresh_intercept(likelihood, theta, profile_shifts(effect, scaler), settings)
    optimum = Optimum(theta, optimum.loss, iterations, optimum.converged and settled)
    if not settings.shrinkage:
        return Fit(settings, likelihood, sites, marginal, effect, optimum, theta, items)
    progress("Shrinking by cross-validation")
    error, typical = error_of_mean(marginal, maximise, aim)
    floor = pooled_tau2(theta.sigma2) if is_pooled else least_tau2(marginal, theta.sigma2, settings)
    final, weak = (theta, theta.L[:, :0]) if is_pooled else shrunk(marginal, maximise, aim, scaler.one, settings)
    # Held-out tasks have shown the error in μ as a part of τ, as far as their arms could. It now has its own place.
    tau2 = max(final.tau2 - typical, floor)
    widest = final._replace(L=np.hstack([final.L, weak]), tau2=tau2 + typical)
    final = final._replace(mean=with_mean_reward_of(theta, widest, likelihood, scaler).mean, tau2=tau2)
    return Fit(settings, likelihood, sites, marginal, effect, optimum, final, items, error, weak)


def _noise_share(sites: Sites, likelihood: Likelihood) -> float:
    """σ²/(σ² + s²), for a typical row's s². Under a non-linear link there is no σ to share."""
    return 1 / (1 + float(sites.ratios.mean())) if sites.ratios is not None and likelihood.is_linear else 1.0


def _with_random_effects(
    sites: Sites, theta: Parameters, items: ItemVariances, likelihood: Likelihood, step: float, settings: Settings
) -> tuple[Sites, Parameters]:
    """The variance that they gain the noise loses. It goes the share `step` of that way, and loses at most half."""
    if likelihood.is_linear:
        left = theta.sigma2 / _noise_share(sites, likelihood) - items.typical
        left = theta.sigma2 + step * (left - theta.sigma2)
        theta = theta._replace(sigma2=max(left, theta.sigma2 / 2, settings.least_item_noise**2))
    return replace(sites, ratios=items.variances[items.items] / theta.sigma2), theta


def _start(
    scaler: Scaler,
    marginal: MarginalLikelihood,
    likelihood: Likelihood,
    start: Parameters,
    previous: Prior | None,
    rank: int | None,
    settings: Settings,
) -> tuple[Maximiser, Parameters]:
    """The maximiser, and where it starts.

    μ's prior says that it is no larger than a typical task's weights, which keeps a fit of scarce data finite. The
    intercept may be as large as the rewards. τ stands for the directions that L lacks, so at full rank it is zero.
    """
    d = scaler.dim
    if likelihood.is_linear:
        start = fit_isotropic(sample_of(marginal, settings)).parameters
    variance = max(start.tau2, LEAST_MEAN / d)
    maximise = Maximiser(
        mean_precision=np.where(scaler.one, 1, 1 / variance) * settings.regularised,
        restricted=likelihood.is_linear and settings.regularised,
        free_tau=rank != d,
        free_sigma=likelihood.is_linear,
        tolerance=settings.tolerance,
    )
    if scaler.logs.items and settings.random_effects:
        maximise = replace(maximise, least_noise=settings.least_item_noise)
        start = start._replace(sigma2=max(start.sigma2, settings.least_item_noise**2))
    if rank == d:
        start = start._replace(L=np.sqrt(variance) * np.eye(d), tau2=0.0)
    elif previous is not None:
        L = scaler.to_scaled(previous.factor[:, : previous.rank])
        start = start._replace(L=L[:, L.any(axis=0)][:, : most_directions(marginal)][:, :rank])
    return maximise, start


def _with_room_for_mean(maximise: Maximiser, theta: Parameters, scaler: Scaler) -> Maximiser:
    """Under a non-linear link, only the sweeps show how large a typical task's weights are. μ's prior follows them."""
    assert maximise.mean_precision is not None
    is_slope = scaler.one == 0
    variance = np.sum((theta.mean**2 + theta.covariance.diagonal())[is_slope]) / scaler.dim
    precision = np.minimum(maximise.mean_precision, 1 / max(variance, np.finfo(float).eps))
    return replace(maximise, mean_precision=np.where(is_slope, precision, maximise.mean_precision))


def _toward(start: Parameters, aim: Parameters, step: float, likelihood: Likelihood, scaler: Scaler) -> Parameters:
    """That share of the way to `aim`, or less if it would leave the trust region: sites hold only nearby."""
    moment = scaler.typical_arm.moment
    change = aim.mean - start.mean
    share = min(step, TRUST_RADIUS / max(float(np.sqrt(change @ moment @ change)), TRUST_RADIUS))
    old, new = (float(np.vdot(theta.covariance, moment)) for theta in (start, aim))
    widest = (np.sqrt(old) + TRUST_RADIUS) ** 2
    if new > widest:
        share = min(share, (widest - old) / (new - old))
    moved = start._replace(mean=start.mean + share * change)
    # The covariance goes the same share of the way, as far as the aim's rank can hold it.
    L = aim.L
    if share < 1:
        values, vectors = np.linalg.eigh((1 - share) * start.L @ start.L.T + share * aim.L @ aim.L.T)
        L = (vectors * np.sqrt(values.clip(0)))[:, len(values) - aim.rank :]
    widened = moved._replace(L=L, tau2=start.tau2 + share * (aim.tau2 - start.tau2))
    return with_mean_reward_of(moved, widened, likelihood, scaler)
