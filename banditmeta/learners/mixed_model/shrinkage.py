"""Cross-validated shrinkage, so that the prior also covers the error in its own estimate.

μ and L are refitted without one fold of tasks after another. So are a few weak directions K, which did not pay for a
place in L. Five numbers (a, b, c, τ², σ²) then maximise the marginal likelihood of the held-out tasks under

    w ~ N(a·μ, b²·LLᵀ + c²·KKᵀ + τ²I)        noise ~ N(0, σ²)        a, b ~ Beta(2, 1)

and are applied to the fit of all tasks. The intercept's mean is not shrunk. The prior of a and b keeps them from zero,
where a fit would lose its ranking or its subspace.

Held-out tasks had the same logging policy, so they cannot show an error in a direction that nobody played. μ's
posterior covariance has that.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, minimize

from banditmeta._support.checks import Array, Mask
from banditmeta.data.splits import task_folds
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters, inverse_root
from banditmeta.learners.mixed_model.maximiser import MOST_NOISE, Maximiser, fit_isotropic, free_parameters
from banditmeta.learners.mixed_model.rank import search_rank, weak_directions
from banditmeta.learners.settings import Settings

#: Weak directions are worth their work from this share of the variance that the fit has.
LEAST_WEAK = 1 / 10


def least_variance(row_weight: float, sigma2: float, rows: float) -> float:
    """The variance of η that this many rows of this weight would leave.

    A row weighs at least ¼, as a click of even chances does. Rare clicks tell so little that the floor would be all.
    """
    return sigma2 / (rows * max(row_weight, 1 / 4))


def least_tau2(marginal: MarginalLikelihood, sigma2: float, settings: Settings) -> float:
    """The floor of τ². Past tasks that were longer than `floor_rows` lower it, since a new task will have as long."""
    blocks = marginal.blocks
    rows = max(float(np.median(blocks.counts)), settings.floor_rows)
    return least_variance(blocks.total_weight / blocks.n_rows, sigma2, rows) / blocks.dim


def shrunk(
    whole: MarginalLikelihood, maximise: Maximiser, theta: Parameters, intercept: Array, settings: Settings
) -> tuple[Parameters, Array]:
    """(a·μ, b·L, τ², σ²), and c·K. `intercept` (d,) marks that feature."""
    blocks = whole.blocks
    floor = least_tau2(whole, theta.sigma2, settings)
    shrinks = intercept == 0
    masks = task_folds(blocks.n_tasks, settings.seed, enough=_tasks_to_hold_out(blocks.n_tasks, theta, settings))
    if not masks:  # One task cannot separate shared weights from individual ones: halve μ, and refit σ.
        sigma2 = fit_isotropic(whole).parameters.sigma2 if maximise.free_sigma else theta.sigma2
        tau2 = max(theta.tau2 + float(theta.mean @ theta.mean) / blocks.dim, floor)
        return Parameters(np.where(shrinks, 1 / 2, 1) * theta.mean, theta.L, tau2, sigma2), theta.L[:, :0]
    expected = whole.information(theta).expected
    k, weak = theta.rank, weak_directions(whole, theta, settings.weak_directions * maximise.free_sigma)
    moment = blocks.moment()
    if np.vdot(weak, moment @ weak) < LEAST_WEAK * np.vdot(theta.covariance, moment):
        weak = weak[:, :0]
    folds = [
        (whole.select(held), fitted._replace(L=np.hstack([fitted.L, weak_directions(others, fitted, weak.shape[1])])))
        for held, (others, fitted) in zip(masks, _refitted(whole, masks, maximise, theta, settings), strict=True)
    ]

    # The search is over (a, b, log τ², log σ², c), in standard errors. τ starts from about the error in μ and L.
    error = (theta.rank + 1) * theta.sigma2 / max(blocks.total_weight, 1)
    start = np.array([1, 1, np.log(theta.tau2 + error + floor), np.log(theta.sigma2), 1 / 3])
    noises = [maximise.least_noise, MOST_NOISE] if maximise.free_sigma else [np.sqrt(theta.sigma2)] * 2
    lower = np.array([1e-3, 1e-3, np.log(floor), 2 * np.log(noises[0]), 1e-3])
    upper = np.array([1, 1, 2 * np.log(MOST_NOISE), 2 * np.log(noises[1]), 1])
    steps = np.append(1 / np.sqrt(_curvature(expected, folds, np.exp(start[2]))), 1 / 5)

    def adjusted(fitted: Parameters, point: Array) -> Parameters:
        a, b, log_tau2, log_sigma2, c = point * steps
        sizes = np.where(np.arange(fitted.rank) < k, b, c)
        return Parameters(np.where(shrinks, a, 1) * fitted.mean, sizes * fitted.L, np.exp(log_tau2), np.exp(log_sigma2))

    def objective(point: Array) -> tuple[float, Array]:
        a, b = (point * steps)[:2]
        total = -float(np.log(a * b))
        slopes = -np.array([1 / a, 1 / b, 0, 0, 0])
        for held_out, fitted in folds:
            trial = adjusted(fitted, point)
            loss, g = held_out.loss(trial)
            total += loss
            in_a = g.mean @ (shrinks * fitted.mean)
            in_b, in_c = (np.vdot(g.L[:, part], fitted.L[:, part]) for part in (slice(k), slice(k, None)))
            slopes += np.array([in_a, in_b, g.tau2 * trial.tau2, g.sigma2 * trial.sigma2, in_c])
        return total, slopes * steps

    result = minimize(
        objective,
        start / steps,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower / steps, upper / steps),
        options={"gtol": 0.01, "ftol": 1e-13, "maxiter": 100},
    )
    final = adjusted(theta._replace(L=np.hstack([theta.L, weak])), result.x)
    return final._replace(L=final.L[:, :k]), final.L[:, k:]


def _tasks_to_hold_out(n_tasks: int, theta: Parameters, settings: Settings) -> int:
    """Enough that the shrinkage's numbers add only a small share to the fit's own error.

    Estimating p parameters from T tasks costs a new task about p/2T in log-likelihood. Only those of L count, since
    they have paid their penalty. μ may be mostly noise, which the shrinkage is there to find.
    """
    enough = 4 / settings.shrinkage_error * n_tasks / max(free_parameters(*theta.L.shape), 1)
    return int(np.clip(enough, settings.fewest_held_out, settings.sample_tasks))


def error_of_mean(whole: MarginalLikelihood, maximise: Maximiser, theta: Parameters) -> tuple[Array, float]:
    """A root of μ's posterior covariance, (Σ_t XᵀC⁻¹X + its prior's precision)⁻¹.

    Also the τ² that would add as much to the variance of a logged arm's η.
    """
    information = whole.blocks.n_tasks * whole.information(theta).expected
    root = inverse_root(information + np.diag(maximise.precision(theta)))
    moment = whole.blocks.moment()
    return root, float(np.vdot(root, moment @ root) / (np.trace(moment) or 1))


def _refitted(
    whole: MarginalLikelihood, masks: list[Mask], maximise: Maximiser, theta: Parameters, settings: Settings
) -> Iterator[tuple[MarginalLikelihood, Parameters]]:
    """All but each mask's tasks, and their fit: at the rank of `theta`, but without its directions.

    Scarce logs have many optima. From the whole's L, a fit would stay in one that remembers the held-out tasks.
    """
    isotropic = np.vdot(theta.L, theta.L) / len(theta.L)
    start = theta._replace(L=theta.L[:, :0], tau2=theta.tau2 + isotropic)
    # At rank 0 there is one optimum, and the information only scales the search. So the folds share it.
    shared = None if theta.rank else whole.information(theta)
    for held in masks:
        others = whole.select(~held)
        others.shared = shared
        yield others, search_rank(others, maximise, start, theta.rank, settings).parameters


def _curvature(expected: Array, folds: list[tuple[MarginalLikelihood, Parameters]], tau2: float) -> Array:
    """Roughly the second derivatives of the held-out loss in a, b, log τ² and log σ²."""
    total = np.ones(4)
    for held_out, fitted in folds:
        info = held_out.information(fitted._replace(tau2=tau2))
        T = held_out.blocks.n_tasks
        in_a = T * fitted.mean @ expected @ fitted.mean
        in_b = 2 * T * np.sum((fitted.L.T @ expected @ fitted.L) ** 2)
        # Without noise, the information is a difference of huge numbers, and rounding may leave it below zero.
        total += np.abs(np.array([in_a, in_b, info.tau2 * tau2**2, info.log_sigma2]))
    return total
