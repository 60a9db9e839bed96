"""A profile that is partly or wholly unknown is integrated out.

Let profiles be normal, with the past tasks' mean and covariance. Given the known fields k, the unknown ones u have

    E z_u = mean_u + C_uk C_kk⁺ (z_k − mean_k)        Cov z_u = C_uu − C_uk C_kk⁺ C_ku

and each component's covariance gains H_u·Cov z_u·H_uᵀ.
"""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array
from banditmeta._support.linalg import whitening
from banditmeta.model.model import Component, Model


def given_profiles(model: Model, profiles: Array | None) -> tuple[Model, Array | None]:
    """The model of some tasks, and their `profiles` (M, p) with each NaN filled in.

    The tasks share one covariance, so a field that any of them lacks counts as uncertain for all.
    """
    mean, C = model.summary.profile_mean, model.profile_covariance
    if mean is None or (profiles is not None and not np.isnan(profiles).any()):
        return model, profiles
    if profiles is not None and np.isnan(profiles).all():
        profiles = None
    unknown = np.ones((1, len(mean)), dtype=bool) if profiles is None else np.isnan(profiles)
    filled = None if profiles is None else np.where(unknown, mean, profiles)
    if C is None:
        return model, filled
    u = unknown.any(axis=0)
    W = whitening(C[np.ix_(~u, ~u)])
    loadings = C[np.ix_(u, ~u)] @ W
    if filled is not None:
        filled[:, u] += unknown[:, u] * ((filled - mean)[:, ~u] @ W @ loadings.T)
    variances, axes = np.linalg.eigh(C[np.ix_(u, u)] - loadings @ loadings.T)
    root = axes * np.sqrt(variances.clip(0))

    def widened(component: Component) -> Component:
        if component.profile_effect is None:
            return component
        return replace(component, factor=np.hstack([component.factor, component.profile_effect[:, u] @ root]))

    return model.mapped(widened), filled
