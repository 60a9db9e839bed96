"""The one loop that fits a Gaussian population under any likelihood.

Each sweep turns the rows into sites, and maximises the sites' marginal likelihood. A normal likelihood's sites are
its rows, so it takes one sweep; its rank is then that of the tasks before their profiles are taken out.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from banditmeta._checks import Array, Mask
from banditmeta._progress import progress
from banditmeta.fitting.calibration import calibrate
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters
from banditmeta.fitting.maximiser import Maximiser, Optimum, fit_isotropic, free_parameters, vague
from banditmeta.fitting.profiles import profile_effect, profile_shifts
from banditmeta.fitting.rank import most_directions, prune_rank, sample_of, search_rank
from banditmeta.fitting.sites import Sites, in_users_units, with_same_rate
from banditmeta.fitting.units import Units
from banditmeta.likelihoods import Likelihood
from banditmeta.logs import TaskLogs
from banditmeta.model import Component
from banditmeta.prior import Prior

MOST_SWEEPS = 40
#: Directions are added in the first sweeps only, so that the rank cannot go back and forth for good.
RANK_SWEEPS = 4
#: In standard errors: how near the optimum a fit ends, and how little a last sweep moves each parameter.
TOLERANCE = 0.2
#: The most that one sweep may move a typical arm's η, in its mean or its deviation, under a link that bends.
TRUST_RADIUS = 1.0
#: The least share of the rewards' variance that μ's prior allows it to explain.
LEAST_MEAN = 0.01
#: As a share of the rewards' deviation. A user who meets an item again often gives the same rating, and with a weight
#: for each item the likelihood would then grow without bound as σ falls.
LEAST_ITEM_NOISE = 0.1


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
    """

    likelihood: Likelihood
    sites: Sites
    marginal: MarginalLikelihood
    effect: Array | None
    optimum: Optimum
    parameters: Parameters

    @property
    def units(self) -> Units:
        return self.sites.units

    @property
    def shifts(self) -> Array:
        return profile_shifts(self.effect, self.units.logs)

    def component(self, theta: Parameters) -> Component:
        """Still in `units`. The factor is L with its strongest directions first, and then τI."""
        moment = self.marginal.blocks.moment()
        L = theta.L @ np.linalg.eigh(theta.L.T @ moment @ theta.L).eigenvectors[:, ::-1]
        factor = np.hstack([L, np.sqrt(theta.tau2) * np.eye(len(L))]) if theta.tau2 else L
        profiles = self.units.logs.profiles
        centre = None if profiles is None else profiles.mean(axis=0)
        return Component(theta.mean, factor, float(np.sqrt(theta.sigma2)), theta.rank, self.effect, centre)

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
            found["log_likelihood"] = float(-loss)
        return found


def fit_population(
    logs: TaskLogs, likelihood: Likelihood, seed: int, rank: int | None = None, previous: Prior | None = None
) -> Fit:
    """At that `rank`, or at the best one. `previous` lends its directions as a start."""
    units = Units.standardised(logs, likelihood)
    sites = Sites.empty(units)
    theta = vague(units.dim) if likelihood.is_linear else vague(units.dim)._replace(sigma2=1.0)
    effect = None
    iterations = 0
    step = 1.0
    last_gain = np.inf
    for sweep in range(MOST_SWEEPS):
        # The sites, given the parameters.
        if likelihood.is_conjugate:
            sites = Sites.exact(units)
        else:
            progress("Fitting the likelihood", sweep)
            likelihood, sites = sites.updated(likelihood, theta, profile_shifts(effect, logs))
        whole = sites.marginal()
        if not sweep:
            maximise, theta = _first_guess(units, whole, likelihood, theta, previous, rank)

        # The parameters, given the sites: first the population's, then the profiles' effect and those again.
        marginal = whole.less(profile_shifts(effect, logs))
        before = maximise.penalised(marginal, theta)[0] if sweep else np.inf
        if sweep < RANK_SWEEPS or rank is not None:
            optimum = search_rank(marginal, maximise, theta, rank, seed)
        else:
            optimum = prune_rank(marginal, maximise, theta)
        iterations += optimum.iterations
        effect = profile_effect(whole, optimum.parameters, logs)
        if effect is not None:
            marginal = whole.less(profile_shifts(effect, logs))
            optimum = maximise(marginal, optimum.parameters)
        aim = optimum.parameters

        # A parameter that moves by z standard errors gains z²/2. A gain that grows means that the sweeps overshoot.
        gain = abs(before - optimum.loss - maximise.penalty(aim)) if aim.rank == theta.rank else np.inf
        count = units.dim + free_parameters(units.dim, aim.rank) + 2
        settled = likelihood.is_conjugate or bool(gain < count * TOLERANCE**2 / 2)
        if last_gain < gain < np.inf:
            step /= 2
        last_gain = gain
        theta = aim if likelihood.is_linear else _toward(theta, aim, step, likelihood, units)
        if settled:
            break

    progress("Calibrating on held-out tasks")
    calibrated = with_same_rate(calibrate(marginal, maximise, aim, units.one, seed), theta, likelihood, units)
    optimum = Optimum(theta, optimum.loss, iterations, optimum.converged and settled)
    return Fit(likelihood, sites, marginal, effect, optimum, calibrated)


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
