"""Shrinking fitted parameters by cross-validation, so that the prior also covers its own estimation error."""

import numpy as np
from scipy.optimize import Bounds, minimize

from banditmeta._checks import Array
from banditmeta.blocks import task_folds
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters
from banditmeta.fitting.maximiser import MOST_NOISE, Maximiser, fit_isotropic
from banditmeta.fitting.rank import search_rank

#: In no direction is a prior surer than this many rows with a typical arm would make it, so an agent can outgrow it.
#: Where the past tasks were longer, it is their length: they showed that much, and a new task will have as long.
OUTGROWN = 50
#: Those rows count as at least even chances of a click. A rare click tells so little that nothing would be left.
LEAST_WEIGHT = 1 / 4
#: L keeps at least this share of its size, so that it still spans the subspace that was found.
LEAST_SHARE = 0.1
#: Folds are fitted until this many tasks were held out. Four numbers need no more.
ENOUGH_TASKS = 500


def least_variance(row_weight: float, sigma2: float, rows: float = OUTGROWN) -> float:
    """Of a typical arm's η, where a typical row has that weight."""
    return sigma2 / (rows * max(row_weight, LEAST_WEIGHT))


def least_tau2(marginal: MarginalLikelihood, sigma2: float) -> float:
    blocks = marginal.blocks
    rows = max(float(np.median(blocks.counts)), OUTGROWN)
    return least_variance(blocks.total_weight / blocks.n_rows, sigma2, rows) / blocks.dim


def calibrate(whole: MarginalLikelihood, maximise: Maximiser, theta: Parameters, level: Array, seed: int) -> Parameters:
    """(a·μ, b·L, τ², σ²), for the a, b, τ and σ under which each fold of tasks is likeliest with the others' μ and L.

    `level` (d,) marks the intercept, whose weight is not shrunk.
    """
    blocks = whole.blocks
    floor = least_tau2(whole, theta.sigma2)
    masks = task_folds(blocks.n_tasks, seed, enough=ENOUGH_TASKS)
    if not masks:  # One task cannot tell what is shared from what is its own, or its weights from noise.
        sigma2 = fit_isotropic(whole).parameters.sigma2 if maximise.free_sigma else theta.sigma2
        return theta._replace(tau2=theta.tau2 + float(theta.mean @ theta.mean) / blocks.dim, sigma2=sigma2)
    folds = [(whole.select(held), _fit_afresh(whole.select(~held), maximise, theta, seed)) for held in masks]

    # The search is over (a, b, log τ², log σ²), in standard errors. τ starts from about the error in μ and L.
    error = (theta.rank + 1) * theta.sigma2 / max(blocks.total_weight, 1)
    start = np.array([1, 1, np.log(theta.tau2 + error + floor), np.log(theta.sigma2)])
    noises = [maximise.least_noise, MOST_NOISE] if maximise.free_sigma else [np.sqrt(theta.sigma2)] * 2
    lower = np.array([0, LEAST_SHARE, np.log(floor), 2 * np.log(noises[0])])
    upper = np.array([1, 1, 2 * np.log(MOST_NOISE), 2 * np.log(noises[1])])
    steps = 1 / np.sqrt(_curvature(folds, np.exp(start[2])))
    shrinks = level == 0

    def adjusted(fitted: Parameters, point: Array) -> Parameters:
        a, b, log_tau2, log_sigma2 = point * steps
        return Parameters(np.where(shrinks, a, 1) * fitted.mean, b * fitted.L, np.exp(log_tau2), np.exp(log_sigma2))

    def objective(point: Array) -> tuple[float, Array]:
        total = 0.0
        slopes = np.zeros(4)
        for held_out, fitted in folds:
            trial = adjusted(fitted, point)
            loss, g = held_out.loss(trial)
            total += loss
            in_a = g.mean @ (shrinks * fitted.mean)
            slopes += np.array([in_a, np.vdot(g.L, fitted.L), g.tau2 * trial.tau2, g.sigma2 * trial.sigma2])
        return total, slopes * steps

    result = minimize(
        objective,
        start / steps,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower / steps, upper / steps),
        options={"gtol": 0.01, "ftol": 1e-13, "maxiter": 100},
    )
    return adjusted(theta, result.x)


def _fit_afresh(others: MarginalLikelihood, maximise: Maximiser, theta: Parameters, seed: int) -> Parameters:
    """At the rank of `theta`, but without its directions.

    Scarce logs have many optima. From the whole's L, a fit would stay in one that remembers the held-out tasks.
    """
    spread_evenly = np.vdot(theta.L, theta.L) / len(theta.L)
    start = theta._replace(L=theta.L[:, :0], tau2=theta.tau2 + spread_evenly)
    return search_rank(others, maximise, start, theta.rank, seed).parameters


def _curvature(folds: list[tuple[MarginalLikelihood, Parameters]], tau2: float) -> Array:
    """Roughly the second derivatives of the held-out loss in a, b, log τ² and log σ²."""
    total = np.ones(4)
    for held_out, fitted in folds:
        info = held_out.information(fitted._replace(tau2=tau2))
        T = held_out.blocks.n_tasks
        in_a = T * fitted.mean @ info.expected @ fitted.mean
        in_b = 2 * T * np.sum((fitted.L.T @ info.expected @ fitted.L) ** 2)
        total += np.array([in_a, in_b, info.tau2 * tau2**2, info.log_sigma2])
    return total
