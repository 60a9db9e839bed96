"""The one loop that fits a Gaussian population under any likelihood.

Each sweep turns the rows into sites, and maximises the sites' marginal likelihood. A normal likelihood's sites are
its rows, so without item ids it takes one sweep; its rank is then that of the tasks before their profiles are taken
out.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from banditmeta._checks import Array, Mask, read_only
from banditmeta._progress import progress
from banditmeta.fitting.calibration import calibrate
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters
from banditmeta.fitting.maximiser import Maximiser, Optimum, fit_isotropic, free_parameters, vague
from banditmeta.fitting.own_parts import LEAST_ITEM_NOISE, ItemVariances
from banditmeta.fitting.profiles import profile_effect, profile_shifts
from banditmeta.fitting.rank import most_directions, prune_rank, sample_of, search_rank
from banditmeta.fitting.sites import Sites, in_users_units, with_same_rate
from banditmeta.fitting.units import Units
from banditmeta.likelihoods import Likelihood
from banditmeta.logs import TaskLogs
from banditmeta.model import Component, OwnParts
from banditmeta.prior import Prior

MOST_SWEEPS = 40
#: Directions are added in the first sweeps only, so that the rank cannot go back and forth for good.
RANK_SWEEPS = 4
#: In standard errors: how near the optimum a fit ends, and how little a last sweep moves each parameter.
TOLERANCE = 0.2
#: The most that one sweep may move a typical arm's η, in its mean or its deviation, under a link that bends.
TRUST_RADIUS = 1.0
#: Sweeps that overshoot halve their step, down to the first number. Any other sweep multiplies it by the second.
LEAST_STEP, RECOVERY = 0.1, 1.2
#: The least share of the rewards' variance that μ's prior allows it to explain.
LEAST_MEAN = 0.01


@dataclass(frozen=True)
class Fit:
    """A Gaussian population, in `units`.

    Attributes
    ----------
    marginal
        Of the `sites`, less what the profiles' `effect` (d, p) adds.
    optimum
        Where the sweeps ended. It has converged only if they have.
    parameters
        The same after calibration.
    items
        The variances of the items' own parts, where there are ids.
    """

    likelihood: Likelihood
    sites: Sites
    marginal: MarginalLikelihood
    effect: Array | None
    optimum: Optimum
    parameters: Parameters
    items: ItemVariances | None = None

    @property
    def units(self) -> Units:
        return self.sites.units

    @property
    def shifts(self) -> Array:
        return profile_shifts(self.effect, self.units)

    def component(self, theta: Parameters) -> Component:
        """Still in `units`. The factor is L with its strongest directions first, and then τI."""
        moment = self.marginal.blocks.moment()
        L = theta.L @ np.linalg.eigh(theta.L.T @ moment @ theta.L).eigenvectors[:, ::-1]
        factor = np.hstack([L, np.sqrt(theta.tau2) * np.eye(len(L))]) if theta.tau2 else L
        profiles = self.units.logs.profiles
        centre = None if profiles is None else profiles.mean(axis=0)
        noise = float(np.sqrt(theta.sigma2 / _noise_share(self.sites, self.likelihood)))
        return Component(theta.mean, factor, noise, theta.rank, self.effect, centre)

    def own_parts(self) -> OwnParts | None:
        """In the user's units."""
        if self.items is None:
            return None
        # Calibration and a narrower spread have changed the population since the last sweep.
        items = self.items.under(self.parameters)
        share = 1.0
        if self.likelihood.is_linear:
            whole = self.parameters.sigma2 / _noise_share(self.sites, self.likelihood)
            share = max(1 - items.typical / whole, LEAST_ITEM_NOISE**2)
        return OwnParts(read_only(items.variances * self.units.reward_scale**2), share)

    def own_parts_shift(self) -> Array:
        """What μ must gain for those own parts to give the mean reward of the fitted ones, (d,)."""
        theta, one = self.parameters, self.units.one
        if self.items is None:
            return np.zeros_like(theta.mean)
        final, fitted = (
            theta._replace(L=np.column_stack([theta.L, np.sqrt(own.typical) * one]))
            for own in (self.items.under(theta), self.items)
        )
        return with_same_rate(final, fitted, self.likelihood, self.units).mean - theta.mean

    def rows_of(self, tasks: Mask, theta: Parameters) -> tuple[Array, Array, Array, float]:
        """Some tasks' rows with their cavities under `theta`, as `in_users_units` gives them."""
        cavities = self.sites.cavities(theta, self.shifts, np.flatnonzero(tasks))
        rows = np.flatnonzero(tasks[self.units.logs.owners])
        return in_users_units(self.units, rows, cavities.of(rows), theta.sigma2)

    def diagnostics(self) -> dict[str, Any]:
        """`log_likelihood` is that of Gaussian rows, and so is left out for any others."""
        units, theta = self.units, self.parameters
        factor = self.component(theta).factor
        moment = self.marginal.blocks.moment() * units.logs.n_rows / self.marginal.blocks.total_weight
        found: dict[str, Any] = {
            "converged": self.optimum.converged,
            "iterations": self.optimum.iterations,
            "leftover_std": float(np.sqrt(theta.tau2) * units.reward_scale),
            "spectrum": units.spectrum(np.linalg.eigvalsh(factor.T @ moment @ factor)),
        }
        if self.likelihood.is_conjugate:
            loss = self.marginal.loss(theta)[0] + units.logs.n_rows * np.log(units.reward_scale)
            found["log_likelihood"] = float(self.sites.log_jacobian() - loss)
        return found


def fit_population(
    logs: TaskLogs,
    likelihood: Likelihood,
    seed: int,
    rank: int | None = None,
    previous: Prior | None = None,
    support: Mask | None = None,
) -> Fit:
    """At that `rank`, or else at the best one. `previous` lends its directions as a start.

    Features outside the `support` get no weight.
    """
    if likelihood.bounds[0] > logs.reward.min():  # A stray below a scale.
        logs = logs.with_reward(logs.reward.clip(*likelihood.bounds))
    units = Units.standardised(logs, likelihood).within(support)
    sites = Sites.exact(units) if likelihood.is_conjugate else Sites.empty(units)
    items = ItemVariances.of(units)
    theta = vague(units.dim) if likelihood.is_linear else vague(units.dim)._replace(sigma2=1.0)
    effect = None
    iterations = 0
    step = 1.0
    last_gain = np.inf
    for sweep in range(MOST_SWEEPS):
        # The items' own parts, given the rest.
        items_gain = 0.0
        if sweep and items:
            items, items_gain = items.refitted(sites, theta, profile_shifts(effect, units), step)
            sites, theta = _with_own_parts(sites, theta, items, likelihood)

        # The sites, given the parameters.
        if not likelihood.is_conjugate:
            progress("Fitting the likelihood", sweep)
            likelihood, sites = sites.updated(likelihood, theta, profile_shifts(effect, units), step)
        whole = sites.marginal()
        if not sweep:
            maximise, theta = _first_guess(units, whole, likelihood, theta, previous, rank)

        # The parameters, given the sites: first the population's, then the profiles' effect and those again.
        marginal = whole.less(profile_shifts(effect, units))
        before = maximise.penalised(marginal, theta)[0] if sweep else np.inf
        if sweep < RANK_SWEEPS or rank is not None:
            optimum = search_rank(marginal, maximise, theta, rank, seed)
        else:
            optimum = prune_rank(marginal, maximise, theta)
        iterations += optimum.iterations
        effect = profile_effect(whole, optimum.parameters, logs)
        if effect is not None:
            marginal = whole.less(profile_shifts(effect, units))
            optimum = maximise(marginal, optimum.parameters)
        aim = optimum.parameters

        # A parameter that moves by z standard errors gains z²/2. A gain that grows means that the sweeps overshoot.
        gain = abs(before - optimum.loss - maximise.penalty(aim)) if aim.rank == theta.rank else np.inf
        gain += items_gain
        count = units.dim + free_parameters(units.dim, aim.rank) + 2
        settled = (likelihood.is_conjugate and not items) or bool(gain < count * TOLERANCE**2 / 2)
        step = max(step / 2, LEAST_STEP) if last_gain < gain < np.inf else min(step * RECOVERY, 1)
        last_gain = gain
        theta = aim if likelihood.is_linear else _toward(theta, aim, step, likelihood, units)
        if settled:
            break

    if step < 1 and not likelihood.is_linear:
        theta = sites.levelled(likelihood, theta, profile_shifts(effect, units))
    progress("Calibrating on held-out tasks")
    calibrated = with_same_rate(calibrate(marginal, maximise, aim, units.one, seed), theta, likelihood, units)
    optimum = Optimum(theta, optimum.loss, iterations, optimum.converged and settled)
    return Fit(likelihood, sites, marginal, effect, optimum, calibrated, items)


def _noise_share(sites: Sites, likelihood: Likelihood) -> float:
    """σ² over itself and a typical row's s². A link that bends has no σ to share."""
    return 1 / (1 + float(sites.own.mean())) if sites.own is not None and likelihood.is_linear else 1.0


def _with_own_parts(
    sites: Sites, theta: Parameters, items: ItemVariances, likelihood: Likelihood
) -> tuple[Sites, Parameters]:
    """What the own parts gain the noise loses, though at most half in one sweep."""
    if likelihood.is_linear:
        left = theta.sigma2 / _noise_share(sites, likelihood) - items.typical
        theta = theta._replace(sigma2=max(left, theta.sigma2 / 2, LEAST_ITEM_NOISE**2))
    return replace(sites, own=items.variances[items.items] / theta.sigma2), theta


def _first_guess(
    units: Units,
    marginal: MarginalLikelihood,
    likelihood: Likelihood,
    start: Parameters,
    previous: Prior | None,
    rank: int | None,
) -> tuple[Maximiser, Parameters]:
    """The maximiser, and where it starts.

    μ's prior says that it is no larger than a typical task's weights, which keeps a fit of scarce data finite. The
    level may be as large as the rewards.
    """
    if likelihood.is_linear:
        start = fit_isotropic(sample_of(marginal, 0)).parameters
    precision = np.where(units.one, 1, 1 / max(start.tau2, LEAST_MEAN / units.dim))
    free = likelihood.is_linear
    maximise = Maximiser(mean_precision=precision, restricted=free, free_sigma=free, tolerance=TOLERANCE)
    if units.logs.items:
        maximise = replace(maximise, least_noise=LEAST_ITEM_NOISE)
        start = start._replace(sigma2=max(start.sigma2, LEAST_ITEM_NOISE**2))
    if previous is not None:
        L = units.inward(previous.factor[:, : previous.rank])
        start = start._replace(L=L[:, L.any(axis=0)][:, : most_directions(marginal)][:, :rank])
    return maximise, start


def _toward(start: Parameters, aim: Parameters, step: float, likelihood: Likelihood, units: Units) -> Parameters:
    """That share of the way to `aim`, or less if it would leave the trust radius: sites hold only nearby."""
    moment = units.typical_arm.moment
    change = aim.mean - start.mean
    deviations = [np.sqrt(np.vdot(own.covariance, moment)) for own in (start, aim)]
    distance = max(float(np.sqrt(change @ moment @ change)), abs(deviations[1] - deviations[0]), TRUST_RADIUS)
    share = min(step, TRUST_RADIUS / distance)
    moved = start._replace(mean=start.mean + share * change)
    # The covariance goes the same share of the way, as far as the aim's rank can hold it.
    L = aim.L
    if share < 1:
        values, vectors = np.linalg.eigh((1 - share) * start.L @ start.L.T + share * aim.L @ aim.L.T)
        L = (vectors * np.sqrt(values.clip(0)))[:, len(values) - aim.rank :]
    widened = moved._replace(L=L, tau2=start.tau2 + share * (aim.tau2 - start.tau2))
    return with_same_rate(widened, moved, likelihood, units)
