"""Tasks that change: after each row, w − μ becomes ρ(w − μ) + drift·fresh, where ρ² + drift² = 1.

A task's sites then have the covariance

    C_ij = signal·ρ^|i − j|·K_ij + δ_ij·(uneven·K_ii + noise·σ²/weight_i)        K = XΣXᵀ

A fit without drift takes some of a task's variance for noise, and the factors `signal` and `noise` put that right.
`uneven` is for noise that varies by arm, which would otherwise pass for a very fast drift. Σ is that of all tasks
together, even under a mixture.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from banditmeta._support.checks import Array
from banditmeta._support.solves import inverse_cholesky
from banditmeta.data.batches import padded_rows
from banditmeta.learners.mixed_model.fit import Fit
from banditmeta.learners.mixed_model.sites import Cavities, in_users_units
from banditmeta.learners.significance import is_clear_gain

#: The most rows of a task that are used, evenly spaced. The cost grows with their cube.
KERNEL_ROWS = 50
#: The search starts from this drift, and from this much uneven noise.
START = 0.1
#: Sites that were made without drift hide some of the drift, and are made anew this often.
SWEEPS = 3
#: Of the drift, `signal`, `uneven` and `noise`. A drift of 1 is no drift at all, but noise.
BOUNDS = np.array([(0.001, 0.9), (0.05, 20), (0.001, 20), (0.02, 3)])


class Drift(NamedTuple):
    """`signal` and `noise` are the factors for two variances: of w, and of the noise."""

    drift: float = 0.0
    signal: float = 1.0
    noise: float = 1.0


def fit_drift(fit: Fit, given: float | None) -> Drift:
    """The likeliest, at the `given` drift if there is one. Otherwise none, unless it pays for its parameter."""
    sample = _Sample(fit)
    if not given and not sample.shows_drift():
        return Drift()
    point, loss = sample.likeliest(given)
    # On a dozen tasks, the score test and the held-out tasks together would let a false drift through.
    if not given and sample.likeliest(0)[1] - loss < fit.settings.penalty_per_parameter:
        return Drift()
    for _ in range(0 if fit.likelihood.is_conjugate else SWEEPS):
        sample.update_sites(point)
        point, _ = sample.likeliest(given)
    drift, signal, uneven, noise = point.tolist()
    if fit.likelihood.is_linear:  # An agent has one noise for all arms.
        noise += uneven * sample.variances[sample.mask].mean() / fit.parameters.sigma2
    return Drift(drift, signal, noise)


class _Sample:
    """Some tasks' sites: their residuals r and their noises' variances (t, n), and K and the lags (t, n, n).

    A `point` holds the drift, `signal`, `uneven` and `noise`.
    """

    def __init__(self, fit: Fit) -> None:
        logs, theta = fit.logs, fit.parameters
        count = fit.settings.sample_rows // min(logs.counts.max(), KERNEL_ROWS)
        tasks = np.random.default_rng(fit.settings.seed).permutation(logs.n_tasks)[:count]
        rows, self.mask = padded_rows(logs, tasks, KERNEL_ROWS)
        stride = np.maximum(logs.counts[tasks, None] / KERNEL_ROWS, 1)
        times = ((rows - rows[:, :1]) * stride).astype(int)
        self.fit = fit
        self.rows = rows[:, :1] + times
        self.lags = np.abs(times[:, :, None] - times[:, None, :])
        X = logs.features[self.rows] @ fit.scaler.forward * self.mask[..., None]
        self.K = X @ theta.covariance @ X.mT
        if fit.sites.ratios is not None and logs.item_codes is not None:  # A random effect fades as w does.
            items = logs.item_codes[self.rows]
            deviations = np.sqrt(theta.sigma2 * fit.sites.ratios[self.rows]) * self.mask
            self.K += (items[:, :, None] == items[:, None, :]) * deviations[:, :, None] * deviations[:, None, :]
        self.variances = np.einsum("tii->ti", self.K)
        self.expected = np.matvec(X, theta.mean + fit.shifts[tasks])
        self.r = (fit.sites.mean[self.rows] - self.expected) * self.mask
        self.noise = theta.sigma2 / fit.sites.weight[self.rows] * self.mask

    def _solved(self, point: Array) -> tuple[float, Array, Array, Array]:
        """The negative log-likelihood; C's part that drifts; C⁻¹; and C⁻¹r."""
        drift, signal, uneven, noise = point
        moving = self.K * (signal * np.sqrt(1 - drift**2) ** np.arange(self.lags.max() + 1))[self.lags]
        C = moving.copy()
        np.einsum("tii->ti", C)[:] += uneven * self.variances + noise * self.noise + ~self.mask
        root = inverse_cholesky(C)
        z = np.matvec(root, self.r)
        loss = np.vdot(z, z) / 2 - np.log(np.einsum("tii->ti", root)).sum()
        return float(loss), moving, root.mT @ root, np.vecmat(z, root)

    def _loss(self, point: Array) -> tuple[float, Array, Array]:
        """The loss, C's part that drifts, and the loss's gradient in C, G = (C⁻¹ − C⁻¹rrᵀC⁻¹)/2."""
        loss, moving, inverse, Cr = self._solved(point)
        return loss, moving, (inverse - Cr[:, :, None] * Cr[:, None, :]) / 2

    def shows_drift(self) -> bool:
        """A score test at ρ = 1: whether near rows agree more than far ones do."""
        _, _, G = self._loss(np.array([0, 1, 0, 1]))
        pairs = self.mask[:, :, None] & self.mask[:, None, :] & (self.lags > 0)
        usual = np.sum(self.lags * pairs, axis=(1, 2), keepdims=True) / pairs.sum(axis=(1, 2), keepdims=True).clip(1)
        return is_clear_gain(np.sum(G * self.K * (self.lags - usual) * pairs, axis=(1, 2)), self.fit.settings.margin)

    def likeliest(self, given: float | None) -> tuple[Array, float]:
        """The best point, at that drift if one is given, and its loss. The search is over logarithms."""

        def at(logarithms: Array) -> Array:
            return np.exp(logarithms) if given is None else np.append(given, np.exp(logarithms[1:]))

        def objective(logarithms: Array) -> tuple[float, Array]:
            drift, _, uneven, noise = point = at(logarithms)
            loss, moving, G = self._loss(point)
            diagonal = np.einsum("tii->ti", G)
            in_drift = -np.vdot(G * self.lags, moving) * drift**2 / (1 - drift**2) if given is None else 0
            in_uneven = uneven * np.vdot(diagonal, self.variances)
            in_noise = noise * np.vdot(diagonal, self.noise) * self.fit.likelihood.is_linear
            return loss / len(G), np.array([in_drift, np.vdot(G, moving), in_uneven, in_noise]) / len(G)

        start = np.log([START, 1, START, 1])
        found = minimize(
            objective, start, jac=True, bounds=np.log(BOUNDS), method="L-BFGS-B", options={"gtol": 0.01, "ftol": 1e-5}
        )
        return at(found.x), float(found.fun) * len(self.r)

    def update_sites(self, point: Array) -> None:
        """From the cavities under drift. Given the others, r_i ~ N(r_i − (C⁻¹r)_i/C⁻¹_ii, 1/C⁻¹_ii)."""
        fit, mask = self.fit, self.mask
        _, _, inverse, Cr = self._solved(point)
        total = 1 / np.einsum("tii->ti", inverse)
        mean = self.expected + self.r - Cr * total
        cavities = Cavities(mean[mask], np.maximum(total - point[3] * self.noise, 0)[mask])
        sigma2 = fit.parameters.sigma2
        weight, z = fit.likelihood.site(*in_users_units(fit.scaler, self.rows[mask], cavities, point[3] * sigma2))
        self.r[mask] = (z - fit.scaler.offset) / fit.scaler.reward_scale - self.expected[mask]
        self.noise[mask] = sigma2 / (weight * fit.sites.row_weights[self.rows[mask]])
