"""How far an agent should follow its task's own rewards.

Where noise is uneven, as in watch times or revenue, the likelihood takes a task's few huge rewards for its taste, and
makes Σ too wide. Squared errors are not fooled. Each row's cavity predicts it from its task's other rows.
"""

import numpy as np

from banditmeta._checks import Array
from banditmeta.fitting.calibration import least_tau2
from banditmeta.fitting.loop import Fit
from banditmeta.fitting.marginal import Parameters
from banditmeta.fitting.significance import is_clear_gain
from banditmeta.fitting.sites import SAMPLE_ROWS, with_same_rate

#: The factors by which the tasks' standard deviations are tried, until one brings no gain.
SCALES = (0.5, 0.25, 0.1)


def narrowed(fit: Fit, scale: float) -> Parameters:
    """L's row for the intercept is spared, since a task's level changes no ranking. τ keeps its floor."""
    theta = fit.parameters
    tau2 = max(theta.tau2 * scale**2, min(theta.tau2, least_tau2(fit.marginal, theta.sigma2)))
    narrow = theta._replace(L=theta.L * np.where(fit.units.one, 1, scale)[:, None], tau2=tau2)
    return with_same_rate(narrow, theta, fit.likelihood, fit.units)


def fit_spread(fit: Fit) -> float:
    """The scale with the least squared error, if that is clearly less than the fit's own; otherwise 1."""
    if fit.likelihood.is_exhaustive:  # It cannot be wrong about the noise.
        return 1.0
    logs = fit.units.logs
    tasks = logs.some_tasks(SAMPLE_ROWS)
    owners = logs.owners[tasks[logs.owners]]

    def errors(scale: float) -> Array:
        y, mean, variance, noise = fit.rows_of(tasks, narrowed(fit, scale))
        missed = y - fit.likelihood.expected_reward(mean, variance)
        return np.asarray(np.bincount(owners, fit.likelihood.loss(missed, noise)))

    own = least = errors(1.0)
    best = 1.0
    for scale in SCALES:
        found = errors(scale)
        if found.sum() >= least.sum():
            break
        best = scale
        least = found
    return best if is_clear_gain(own - least) else 1.0
