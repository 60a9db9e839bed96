from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from banditmeta._support.checks import Array
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.choices import on_differences
from banditmeta.learners.features import learn_features
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.maximiser import fit_isotropic
from banditmeta.learners.scaler import MIN_NOISE, Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior


@dataclass(frozen=True)
class NoTransfer:
    """The baseline of learning alone: equal variance on all scaled features, and no mean but the rewards' level.

    A constant feature has a variance of its own. The variances and the noise maximise the marginal likelihood, so
    the baseline is well tuned.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> NoTransfer().fit(logs).rank
    8
    """

    @one_blas_thread()
    @on_differences
    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs, Settings())
        scaler = Scaler.standardised(logs)
        marginal = MarginalLikelihood(Blocks.of(scaler, orthogonal=True))
        fit = fit_isotropic(marginal)
        model = (
            fit.parameters
            if scaler.intercept is None
            else _with_intercept_variance(marginal, fit.parameters, scaler.intercept)
        )
        # A variance of exactly zero would leave an agent unable to learn.
        variances = max(model.tau2, 1 / (logs.n_rows * logs.dim)) + np.sum(model.L**2, axis=1)
        return scaler.prior(np.diag(np.sqrt(variances)), np.sqrt(model.sigma2), converged=fit.converged)


def _with_intercept_variance(marginal: MarginalLikelihood, start: Parameters, intercept: int) -> Parameters:
    axis = np.eye(len(start.mean))[:, [intercept]]
    T = marginal.blocks.n_tasks

    def model(logs_of_variances: Array) -> Parameters:
        variance, tau2, sigma2 = np.exp(logs_of_variances)
        return Parameters(start.mean, axis * np.sqrt(variance), tau2, sigma2)

    def objective(point: Array) -> tuple[float, Array]:
        loss, g = marginal.loss(at := model(point))
        return loss / T, np.array([np.vdot(g.L, at.L) / 2, g.tau2 * at.tau2, g.sigma2 * at.sigma2]) / T

    first = np.log([0.1, max(start.tau2, 1e-4), start.sigma2])
    bounds = [(2 * np.log(MIN_NOISE), 5)] * 3
    return model(minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x)
