"""A fitted population with its other parts, and the steps that make it richer. A step that finds nothing returns it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from banditmeta._support.checks import Array, Mask
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.mixed_model.components import fit_components, one_task_components
from banditmeta.learners.mixed_model.drift import fit_drift
from banditmeta.learners.mixed_model.fit import Fit, fit_population
from banditmeta.learners.mixed_model.marginal import Parameters
from banditmeta.learners.mixed_model.nonlinearity import Residuals
from banditmeta.learners.mixed_model.sites import with_mean_reward_of
from banditmeta.model.basis import BasisExpansion, Network, Splines
from banditmeta.model.likelihoods import Likelihood
from banditmeta.model.model import USUAL_DOUBT, Model
from banditmeta.model.prior import Prior
from banditmeta.model.summary import summarise

#: What the quick test of another likelihood fits: two numbers of its shape, and a scale.
TESTED_PARAMETERS = 3


@dataclass(frozen=True)
class Candidate:
    """The mixture's `components` and `weights`, in the units of the `fit`.

    With an `expansion`, the `fit` is on its features. `linear` is always a fit on the logs' own.
    """

    fit: Fit
    linear: Fit
    components: list[Parameters]
    weights: Array
    drift: float = 0.0
    expansion: BasisExpansion | None = None

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """The simplest: linear, with one component and no drift."""
        return cls(fit, fit, [fit.parameters], np.ones(1))

    def may_gain_from(self, likelihood: Likelihood) -> bool:
        """Whether that is worth a fit, by a quick test on the cavities of this one, which is normal."""
        logs, settings = self.fit.logs, self.fit.settings
        cavities = self.fit.cavities_of(logs.some_tasks(settings.sample_rows, seed=settings.seed) | logs.extreme_tasks)
        return likelihood.gain_over_normal(*cavities) > settings.penalty_per_parameter * TESTED_PARAMETERS

    def with_likelihood(self, likelihood: Likelihood, logs: TaskLogs | None = None) -> Self:
        """Refit under another likelihood, and perhaps on other logs. Another link gets all the features back."""
        fit = self.fit
        support = fit.scaler.support if likelihood.is_linear else None
        return self.of(fit_population(logs or fit.logs, likelihood, fit.settings, support=support))

    def with_support(self, support: Mask) -> Self:
        """Refit on some of the features."""
        return self.of(fit_population(self.fit.logs, self.fit.likelihood, self.fit.settings, support=support))

    def residuals(self) -> Residuals:
        return Residuals(self.fit, self.linear.logs.dim, self.fit.settings.sample_rows)

    def with_network(self) -> Self:
        linear = self.linear
        return self.with_basis(Residuals(linear, linear.logs.dim, linear.settings.expansion_rows).network())

    def with_basis(self, basis: Network | Splines) -> Self:
        """Refit with this basis expansion, replacing any earlier one."""
        logs, settings, support = self.linear.logs, self.linear.settings, self.linear.scaler.support
        sample = logs.select(logs.some_tasks(settings.expansion_rows, seed=settings.seed))
        expansion = BasisExpansion.of(basis, sample.features)
        if not expansion.mixing.size:
            return self
        expansion = replace(expansion, low=logs.features.min(axis=0), high=logs.features.max(axis=0))
        expanded = logs.with_features(expansion(logs.features)[:, :-1], logs.schema)
        if support is not None:
            support = np.pad(support, (0, expanded.dim - logs.dim), constant_values=True)
        fit = fit_population(expanded, self.linear.likelihood, settings, support=support)
        return replace(self.of(fit), linear=self.linear, expansion=expansion)

    def with_components(self, count: int | None) -> Self:
        components, weights = fit_components(self.fit, count)
        return replace(self, components=components, weights=weights) if len(components) > 1 else self

    def with_unknown_correlation(self) -> Self:
        """For a fit of one task."""
        components, weights = one_task_components(self.fit)
        return replace(self, components=components, weights=weights)

    def with_drift(self, given: float | None) -> Self:
        drift, signal, noise = fit_drift(self.fit, given)
        if not drift:
            return self

        def drifting(theta: Parameters) -> Parameters:
            scaled = Parameters(theta.mean, np.sqrt(signal) * theta.L, signal * theta.tau2, noise * theta.sigma2)
            return with_mean_reward_of(theta, scaled, self.fit.likelihood, self.fit.scaler)

        items = self.fit.items  # A random effect fades as w does, so its variance has the same factor.
        if items and self.fit.likelihood.is_linear:  # Under another link, that would move the mean reward.
            items = items.times(signal)
        fit = replace(self.fit, items=items)
        return replace(self, fit=fit, components=list(map(drifting, self.components)), drift=drift)

    def with_mean_reward(self, weights: Array) -> Self:
        """With the intercept at which the rows, under these other weights, are expected to pay what they did."""
        fit, logs = self.fit, self.fit.logs
        X = logs.features @ fit.scaler.forward
        base = fit.scaler.offset + np.vecdot(X, fit.shifts[logs.owners])
        of_effects = 0 if fit.items is None else fit.items.variances[fit.items.items]
        moments = [(base + X @ c.mean, np.vecdot(X @ c.covariance, X) + of_effects) for c in self.components]

        def excess(shift: float) -> float:
            expected = self.weights @ [fit.likelihood.expected_reward(m + shift, v) for m, v in moments]
            return float(weights @ (expected - logs.reward))

        shift = fit.scaler.one * brentq(excess, -30, 30, xtol=1e-4)
        return replace(self, components=[theta._replace(mean=theta.mean + shift) for theta in self.components])

    def model(self) -> Model:
        """In the user's units."""
        fit, scaler = self.fit, self.fit.scaler
        components = tuple(scaler.to_original(fit.component(theta)) for theta in self.components)
        summary = components[0]
        if len(components) > 1 or not fit.likelihood.is_conjugate:
            summary = summarise(components, self.weights, fit.likelihood, scaler.original_arm)
            summary = replace(summary, rank=fit.parameters.rank)
        model = Model(components, self.weights, fit.likelihood, self.drift, summary, fit.random_effects())
        model = replace(model, doubt=float(np.clip(1 / fit.logs.n_tasks, fit.settings.least_doubt, USUAL_DOUBT)))
        if fit.error is not None:
            model = replace(model, mean_error=scaler.reward_scale * scaler.forward @ fit.error)
        if fit.logs.profiles is not None:
            model = replace(model, profile_covariance=np.atleast_2d(np.cov(fit.logs.profiles.T, bias=True)))
        return model.expanded(self.expansion) if self.expansion else model

    def prior(self, **diagnostics: Any) -> Prior:
        return Prior.of(self.model(), diagnostics=self.fit.diagnostics() | diagnostics, **self.linear.scaler.about)
