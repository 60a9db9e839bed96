"""A mean that depends on the profile z: w ~ N(μ + Hz, Σ), by generalised least squares given Σ.

A column of H has the prior N(0, λΣ): a profile moves a task along the directions in which tasks differ anyway.
There Σ includes the variance that a task's own rows cannot tell from noise, since a fit on short tasks misses it.
Each field of the profile, such as a category with all its indicators, has its own λ, chosen by evidence. So a field
that tells nothing changes nothing.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.scaler import CONSTANT, Scaler
from banditmeta.learners.settings import Settings

#: The λ that are tried for a field, besides zero.
LAMBDAS = np.logspace(-4, 2, 13)


def profile_shifts(effect: Array | None, scaler: Scaler) -> Array:
    """What each task's profile adds to its mean, (T, d). Profiles are measured from their mean."""
    logs = scaler.logs
    if effect is None or logs.profiles is None:
        return np.zeros((logs.n_tasks, scaler.dim))
    return np.asarray((logs.profiles - logs.profiles.mean(axis=0)) @ effect.T)


def profile_effect(marginal: MarginalLikelihood, theta: Parameters, logs: TaskLogs, settings: Settings) -> Array | None:
    """H (d, p), or None without profiles.

    Write H = R·G·diag(scale), for a root R of Σ and a scale that holds √λ, so that G's prior is standard normal.
    Its posterior mean solves G = Rᵀ Σ_t g_t z_tᵀ, where g_t is task t's score at the mean μ + Hz_t. That is linear in
    G, and conjugate gradients solve it, preconditioned as if all tasks were equally informative.
    """
    if logs.profiles is None:
        return None
    Z = logs.profiles - logs.profiles.mean(axis=0)
    fields, scale = _fields(logs, logs.profiles)

    # R is rotated so that a task's mean information is diagonal.
    blocks = marginal.blocks
    unseen = theta.sigma2 * blocks.n_tasks / blocks.n_rows / blocks.dim
    R = theta._replace(tau2=theta.tau2 + unseen).root
    information, axes = np.linalg.eigh(R.T @ marginal.information(theta).expected @ R)
    information = np.maximum(information, 0)
    R = R @ axes
    scores = marginal.scores(theta)
    natural: Array = R.T @ scores(np.zeros((len(Z), blocks.dim))).T @ Z
    lambdas = _lambdas(
        natural * scale, information, (Z * scale).T @ (Z * scale), fields, settings.penalty_per_parameter
    )
    scale = scale * np.sqrt(lambdas)[fields]
    if not scale.any():
        return np.zeros_like(natural)

    Z = Z * scale
    natural = natural * scale
    values, vectors = np.linalg.eigh(Z.T @ Z)

    def times_precision(flat: Array) -> Array:
        G = flat.reshape(natural.shape)
        return np.ravel(G + natural - R.T @ scores(Z @ (R @ G).T).T @ Z)

    def precondition(flat: Array) -> Array:
        return np.ravel((flat.reshape(natural.shape) @ vectors / (1 + np.outer(information, values))) @ vectors.T)

    system, guess = (LinearOperator((natural.size,) * 2, f, dtype=float) for f in (times_precision, precondition))
    G, _ = cg(system, natural.ravel(), M=guess, rtol=1e-3, maxiter=20)
    return np.asarray(R @ G.reshape(natural.shape) * scale)


def _fields(logs: TaskLogs, profiles: Array) -> tuple[Indices, Array]:
    """Each profile column's field, and the scale that gives the field a variance of one; 0 for a constant.

    Columns without names are one field, and are scaled each by itself.
    """
    columns = logs.schema.profile if logs.schema else ()
    fields = np.zeros(profiles.shape[1], dtype=int)
    size = profiles.std(axis=0)
    if columns:
        fields = np.repeat(np.arange(len(columns)), [column.width for column in columns])
        size = np.sqrt(np.bincount(fields, size**2))[fields]
    return fields, np.divide(1, size, out=np.zeros(len(size)), where=size > CONSTANT * np.abs(profiles).max(axis=0))


def _lambdas(natural: Array, information: Array, gram: Array, fields: Indices, penalty: float) -> Array:
    """Each field's λ, in turn and twice over, by the evidence that it would have if tasks were equally informative.

    In the eigenvectors of the scaled ZᵀZ, each entry of G then has a precision P and a natural mean h of its own, and
    adds (h²/P − log P)/2 to the log-evidence.
    """

    def evidence(lambdas: Array) -> float:
        root = np.sqrt(lambdas[fields])
        values, vectors = np.linalg.eigh(gram * root * root[:, None])
        precision = 1 + np.outer(information, np.maximum(values, 0))
        gain = np.sum((natural * root @ vectors) ** 2 / precision - np.log(precision)) / 2
        return float(gain - penalty * np.count_nonzero(lambdas))

    lambdas = np.zeros(fields.max() + 1)
    for field in [*range(len(lambdas))] * 2:
        is_field = np.arange(len(lambdas)) == field
        lambdas = max((np.where(is_field, value, lambdas) for value in (0, *LAMBDAS)), key=evidence)
    return lambdas
