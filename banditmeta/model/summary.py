"""A model's summary: one Gaussian w ~ N(mean, factor·factorᵀ) with normal noise, in units of reward."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.model.likelihoods import Likelihood
from banditmeta.model.likelihoods.quadrature import LEAST_VARIANCE, expectation
from banditmeta.model.model import Component, Model


class TypicalArm(NamedTuple):
    """The features' `mean` and second `moment`; and weights `one` with xᵀone = 1, or zeros without an intercept."""

    mean: Array
    moment: Array
    one: Array


def merged(components: Sequence[Component], weights: Array) -> Component:
    """The Gaussian with a mixture's mean μ = Σ π_c μ_c and covariance Σ π_c (F_c F_cᵀ + (μ_c − μ)(μ_c − μ)ᵀ)."""
    first = components[0]
    if len(components) == 1:
        return first
    mean = weights @ [c.mean for c in components]
    roots = [np.sqrt(w) * np.column_stack([c.factor, c.mean - mean]) for w, c in zip(weights, components, strict=True)]
    factor = np.linalg.qr(np.hstack(roots).T).R.T
    noise = float(np.sqrt(weights @ [c.noise**2 for c in components]))
    return Component(mean, factor, noise, first.rank, first.profile_effect, first.profile_mean)


def summarise(components: Sequence[Component], weights: Array, likelihood: Likelihood, arm: TypicalArm) -> Component:
    """The mixture as one Gaussian, with the inverse link as the line that fits it best over a typical arm's η:

    E[y | η] ≈ a + b·η        b = Cov(y, η)/Var η        noise² = E Var[y | η]
    """
    whole = merged(components, weights)
    factor = whole.factor
    if len(components) > 1:  # The strongest directions come first.
        factor = factor @ np.linalg.eigh(factor.T @ arm.moment @ factor).eigenvectors[:, ::-1]
    m = np.asarray(arm.mean @ whole.mean)
    second = whole.mean @ arm.moment @ whole.mean + np.vdot(factor, arm.moment @ factor)
    v = np.maximum(second - m**2, LEAST_VARIANCE)
    noise = float(np.sqrt(expectation(lambda eta: likelihood.variance(eta, whole.noise), m, v)))
    a, b = 0.0, 1.0
    if not likelihood.is_linear:
        b = float(expectation(lambda eta: likelihood.mean(eta) * (eta - m), m, v) / v)
        a = float(likelihood.expected_reward(m, v) - b * m)
    effect = None if whole.profile_effect is None else b * whole.profile_effect
    rank = min(whole.rank, *factor.shape)
    return Component(a * arm.one + b * whole.mean, b * factor, noise, rank, effect, whole.profile_mean)


def link_slope(model: Model) -> float:
    """The b of `summarise`: the summary's units of reward for one of η."""
    if model.likelihood.is_linear:
        return 1.0
    factor = merged(model.components, model.weights).factor[: model.summary.dim]
    sizes = np.linalg.norm(model.summary.factor), np.linalg.norm(factor)
    return float(sizes[0] / sizes[1]) if all(sizes) else 1.0


def with_summary(model: Model, new: Component) -> Model:
    """The model after a user has edited its summary, as by `dataclasses.replace(prior, mean=...)`.

    A new mean moves every component, and a new noise scales each one's. A new factor leaves one component. A new factor
    or effect of profiles is of x alone, so it leaves no basis expansion.
    """
    old = model.summary
    if model.is_own_summary:
        error = model.mean_error if _same(new.factor, old.factor) else None
        return replace(model, components=(new,), summary=new, mean_error=error)
    has_new_factor = not np.array_equal(new.factor, old.factor)
    has_new_effect = not _same(new.profile_effect, old.profile_effect)
    if has_new_factor or has_new_effect:
        model = model.linearised()
    slope = link_slope(model)
    if has_new_factor:
        only = replace(merged(model.components, model.weights), factor=new.factor / slope, rank=new.rank)
        implicit = model.implicit and replace(model.implicit, profile_factor=None)
        model = replace(model, components=(only,), weights=np.ones(1), implicit=implicit, mean_error=None)
    shift = np.pad((new.mean - old.mean) / slope, (0, model.components[0].dim - new.dim))
    ratio = new.noise / old.noise if model.likelihood.is_linear else 1

    def edited(component: Component) -> Component:
        if has_new_effect:
            component = replace(
                component, profile_effect=None if new.profile_effect is None else new.profile_effect / slope
            )
        if not _same(new.profile_mean, old.profile_mean):
            component = replace(component, profile_mean=new.profile_mean)
        return replace(component, mean=component.mean + shift, noise=component.noise * ratio)

    return replace(model, components=tuple(map(edited, model.components)), summary=new)


def _same(first: Array | None, second: Array | None) -> bool:
    return first is second if first is None or second is None else np.array_equal(first, second)
