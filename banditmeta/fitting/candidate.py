"""A fitted population with its other parts, and the steps that make it richer. A step that finds nothing returns it."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from banditmeta._checks import Array, Mask
from banditmeta.bend import Bend, Network, Splines
from banditmeta.fitting.components import fit_components
from banditmeta.fitting.curvature import LOOK_ROWS, TRAINING_ROWS, Residuals
from banditmeta.fitting.drift import fit_drift
from banditmeta.fitting.loop import Fit, fit_population
from banditmeta.fitting.marginal import Parameters
from banditmeta.fitting.predictive import predictive
from banditmeta.fitting.rank import PENALTY_PER_PARAMETER
from banditmeta.fitting.sites import SAMPLE_ROWS, with_same_rate
from banditmeta.fitting.sparsity import fit_support
from banditmeta.fitting.spread import fit_spread, narrowed
from banditmeta.likelihoods import Likelihood
from banditmeta.logs import TaskLogs
from banditmeta.model import Component, Model, summarise
from banditmeta.prior import Prior


@dataclass(frozen=True)
class Candidate:
    """The `components` are the terms of the model's mixture, in the fit's units.

    At first there is one for each τ² that `predictive` leaves open. A narrower spread, and several `kinds` of task with
    a component each, start again from the fit's calibrated parameters, and must win without that mixture.

    With a `bend`, the fit is on its features, and `straight` is the candidate on the logs' own that it came from.
    """

    fit: Fit
    components: list[Component]
    weights: Array
    kinds: int = 1
    drift: float = 0.0
    spread: float = 1.0
    bend: Bend | None = None
    straight: "Candidate | None" = None

    @classmethod
    def of(
        cls,
        logs: TaskLogs,
        likelihood: Likelihood,
        seed: int,
        previous: Prior | None = None,
        support: Mask | None = None,
    ) -> Self:
        """The simplest under this likelihood: one kind of task, which does not change."""
        fit = fit_population(logs, likelihood, seed, previous=previous, support=support)
        return cls(fit, *predictive(fit))

    @classmethod
    def plain(cls, fit: Fit) -> Self:
        """The fitted Gaussian alone, with its parameters taken as known."""
        return cls(fit, [fit.component(fit.parameters)], np.ones(1))

    def may_gain_from(self, likelihood: Likelihood) -> bool:
        """Whether that is worth a fit, by a quick look at this one's cavities."""
        logs = self.fit.units.logs
        if not self.fit.likelihood.is_linear:  # The look is at a straight line's errors, so there is none here.
            return likelihood.is_conjugate
        rows = self.fit.rows_of(logs.some_tasks(SAMPLE_ROWS) | logs.extreme_tasks, self.fit.parameters)
        parameters = len(fields(likelihood)) + 1  # Its own, and a scale.
        return likelihood.gain_over_normal(*rows) > PENALTY_PER_PARAMETER * parameters

    def with_less_spread(self) -> Self:
        scale = fit_spread(self.fit)
        if scale == 1:
            return self
        return replace(self._alike(self.plain(replace(self.fit, parameters=narrowed(self.fit, scale)))), spread=scale)

    def _alike(self, other: Self) -> Self:
        """Another candidate on the same features."""
        return replace(other, bend=self.bend, straight=self.straight)

    def residuals(self, seed: int) -> Residuals:
        return Residuals(self.fit, (self.straight or self).fit.units.logs.dim, LOOK_ROWS, seed)

    def with_network(self, seed: int) -> Self:
        fit = (self.straight or self).fit
        return self.with_curves(Residuals(fit, fit.units.logs.dim, TRAINING_ROWS, seed).network(), seed)

    def with_curves(self, curves: Network | Splines, seed: int) -> Self:
        """Anew, and in the place of any curves that it has."""
        straight = self.straight or self
        logs = straight.fit.units.logs
        bend = Bend.of(curves, logs.select(logs.some_tasks(TRAINING_ROWS, seed=seed)).features)
        if not bend.mixing.size:
            return self
        bend = replace(bend, low=logs.features.min(axis=0), high=logs.features.max(axis=0))
        bent = self.of(logs.with_features(bend(logs.features)[:, :-1], logs.schema), self.fit.likelihood, seed)
        bent = replace(bent, bend=bend, straight=straight).with_less_spread()
        return bent if straight.fit.units.support is None else bent.with_fewer_features(seed)

    def with_likelihood(self, likelihood: Likelihood, seed: int) -> Self:
        """Anew, and with the parts that this one has, as that likelihood finds them."""
        rival = self._alike(self.of(self.fit.units.logs, likelihood, seed)).with_less_spread()
        return rival if self.fit.units.support is None else rival.with_fewer_features(seed)

    def with_fewer_features(self, seed: int) -> Self:
        support = fit_support(self.fit, seed) if self.fit.units.support is None else None
        if support is None:
            return self
        return self._alike(self.of(self.fit.units.logs, self.fit.likelihood, seed, support=support)).with_less_spread()

    def with_kinds(self, count: int | None, seed: int) -> Self:
        kinds, weights = fit_components(self.fit, count, seed)
        if len(kinds) == 1:
            return self
        return replace(self, components=list(map(self.fit.component, kinds)), weights=weights, kinds=len(kinds))

    def with_drift(self, given: float | None, seed: int) -> Self:
        drift, signal, noise = fit_drift(self.fit, given, seed)
        if not drift:
            return self
        components = []
        for own in self.components:
            still = Parameters(own.mean, own.factor, 0.0, own.noise**2)
            moving = with_same_rate(
                still._replace(L=np.sqrt(signal) * own.factor), still, self.fit.likelihood, self.fit.units
            )
            components.append(replace(own, mean=moving.mean, factor=moving.L, noise=np.sqrt(noise) * own.noise))
        return replace(self, components=components, drift=drift)

    def model(self) -> Model:
        """In the user's units."""
        units, likelihood = self.fit.units, self.fit.likelihood
        shift = self.fit.own_parts_shift()
        components = tuple(units.outward(replace(own, mean=own.mean + shift)) for own in self.components)
        summary = components[0]
        if len(components) > 1 or not likelihood.is_conjugate:
            summary = summarise(components, self.weights, likelihood, units.users_arm)
            summary = replace(summary, rank=self.fit.parameters.rank)
        model = Model(components, self.weights, likelihood, self.drift, summary, self.fit.own_parts())
        return model.bent(self.bend) if self.bend else model

    def prior(self, **diagnostics: Any) -> Prior:
        about = (self.straight or self).fit.units.about
        return Prior.of(self.model(), diagnostics=self.fit.diagnostics() | diagnostics, **about)
