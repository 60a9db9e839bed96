"""The one model, as a value:

    w ~ Σ_c π_c N(μ_c + H_c·(profile − centre), F_c F_cᵀ)        η = φ(x)ᵀw + δ_item        y ~ likelihood(η)

A plain Gaussian prior is the case of one component, φ(x) = x, no δ and a normal likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from banditmeta._checks import Array, Indices, as_array
from banditmeta.bend import Bend
from banditmeta.likelihoods import Likelihood
from banditmeta.likelihoods.quadrature import LEAST_VARIANCE, expectation


@dataclass(frozen=True, eq=False, repr=False)
class Component:
    """w ~ N(mean + profile_effect·(profile − profile_mean), factor·factorᵀ), with rewards of the scale `noise`.

    `mean` is (d,) and `factor` (d, k), whose first `rank` columns span the shared subspace. `profile_effect` is (d, p).
    """

    mean: Array
    factor: Array
    noise: float
    rank: int = 0
    profile_effect: Array | None = None
    profile_mean: Array | None = None

    @property
    def dim(self) -> int:
        return len(self.mean)

    def shifts(self, profiles: Array) -> Array:
        """What some profiles (..., p) add to the mean, (..., d)."""
        if self.profile_effect is None or self.profile_mean is None:
            return np.zeros((*profiles.shape[:-1], self.dim))
        return (profiles - self.profile_mean) @ self.profile_effect.T

    def for_profile(self, profile: Array) -> Self:
        """For a task with this encoded profile (p,)."""
        return replace(self, mean=self.mean + self.shifts(profile), profile_mean=profile)

    def straightened(self, dim: int) -> Self:
        """From the features of a `Bend` to the first `dim`. What its curves explained becomes noise."""
        curved = np.sum(self.mean[dim:-1] ** 2) + np.sum(self.factor[dim:-1] ** 2)
        effect = None if self.profile_effect is None else self.profile_effect[:dim]
        noise = float(np.sqrt(self.noise**2 + curved))
        return type(self)(self.mean[:dim], self.factor[:dim], noise, min(self.rank, dim), effect, self.profile_mean)

    def with_beyond(self, dim: int) -> Self:
        """With a `Bend`'s last feature, whose weight is as uncertain as all the curves after `dim` are large."""
        factor = np.pad(self.factor, (0, 1))
        factor[-1, -1] = np.sqrt(np.sum(self.mean[dim:] ** 2) + np.sum(self.factor[dim:] ** 2))
        effect = None if self.profile_effect is None else np.pad(self.profile_effect, [(0, 1), (0, 0)])
        return replace(self, mean=np.append(self.mean, 0), factor=factor, profile_effect=effect)


@dataclass(frozen=True, eq=False)
class News:
    """What so many `rows` since the fit tell of each item's shared mean m; see `fitting.news`.

    Attributes
    ----------
    fitted, precision, pull : (I + 1,)
        The precision of the fitted logs about m, and the new rows' precision and natural mean.
        The last is any new item's.
    spread, least_spread
        The variance V of the items' means, and what it was at the fit.
    row_precision
        Of one typical row.
    """

    fitted: Array
    precision: Array
    pull: Array
    spread: float
    least_spread: float
    row_precision: float
    rows: int

    @cached_property
    def variances(self) -> Array:
        return np.asarray(1 / (1 / self.spread + self.fitted + self.precision))

    @cached_property
    def means(self) -> Array:
        return self.pull * self.variances

    @cached_property
    def bonuses(self) -> Array:
        unknown = self.variances.sum() / self.spread
        counts = (self.fitted + self.precision) / self.row_precision
        return np.asarray(np.sqrt(2 * self.variances * np.log(np.maximum(self.rows / unknown / (counts + 1), 1))))

    def of_items(self, count: int) -> Self:
        """For a table that has grown to so many."""
        at = np.arange(count + 1).clip(max=len(self.pull) - 1)
        return replace(self, fitted=self.fitted[at], precision=self.precision[at], pull=self.pull[at])

    def scaled(self, factor: float) -> Self:
        square = factor**2
        precisions = self.fitted / square, self.precision / square, self.pull / factor
        spreads = square * self.spread, square * self.least_spread
        return type(self)(*precisions, *spreads, self.row_precision / square, self.rows)

    @classmethod
    def from_document(cls, body: dict[str, Any], count: int) -> Self:
        arrays: dict[str, Any] = {name: as_array(name, body[name], count) for name in ("fitted", "precision", "pull")}
        return cls(**body | arrays)


@dataclass(frozen=True, eq=False)
class OwnParts:
    """δ ~ N(0, s²) for each task and item: what the item's vector misses of the task's liking for it.

    Attributes
    ----------
    variances : (I + 1,)
        s² for each of the prior's items, and then for any new one.
    noise_share
        A component's noise² includes a typical item's s², for policies that know no items. This share of it is left
        for a row's own noise.
    news
        After an update, δ has its means.
    """

    variances: Array
    noise_share: float
    news: News | None = None

    def means(self, numbers: Indices) -> Array:
        return self.news.means.take(numbers, mode="clip") * (numbers >= 0) if self.news else np.zeros(numbers.shape)

    def bonuses(self, numbers: Indices) -> Array:
        return self.news.bonuses.take(numbers, mode="clip") * (numbers >= 0) if self.news else np.zeros(numbers.shape)

    def of(self, numbers: Indices) -> Array:
        """s² for these items; see `ItemTable.numbers`. An arm that is no item's counts as a well-known one."""
        found = self.variances.take(numbers, mode="clip")
        return np.where(numbers < 0, self.variances.min(), found) if numbers.min(initial=0) < 0 else found

    def scaled(self, factor: float) -> Self:
        """For η times a factor."""
        return replace(self, variances=factor**2 * self.variances, news=self.news and self.news.scaled(factor))


@dataclass(frozen=True, eq=False)
class Choices:
    """What an agent needs to learn from items that a task chose by itself.

    Attributes
    ----------
    rivals, rival_weights : (S, d) and (S,)
        The features of a sample of the items, whose weighted sum stands for the catalogue's.
    neighbours, lifts : (I, m) each
        Tight pairs. A task's surprise y − E y on item j, times `lifts[j]`, moves its own parts for `neighbours[j]`.
    narrowing : (k, k), optional
        The factor is that of a task without a profile. Times this, it is what a known profile leaves open.
    """

    rivals: Array
    rival_weights: Array
    neighbours: Indices
    lifts: Array
    narrowing: Array | None = None

    @classmethod
    def from_document(cls, body: dict[str, Any], dim: int) -> Self:
        rivals = as_array("rivals", body["rivals"], "S", dim)
        lifts = as_array("lifts", body["lifts"], "I", "m")
        neighbours = as_array("neighbours", body["neighbours"], *lifts.shape).astype(np.int64)
        weights = as_array("rival_weights", body["rival_weights"], len(rivals))
        narrowing = None if body["narrowing"] is None else as_array("narrowing", body["narrowing"], "k", "k")
        return cls(rivals, weights, neighbours, lifts, narrowing)


class TypicalArm(NamedTuple):
    """The features' `mean` (d,) and second `moment` (d, d); and `one` (d,), with xᵀone = 1, or zeros if none has."""

    mean: Array
    moment: Array
    one: Array


@dataclass(frozen=True, eq=False)
class Model:
    """What the built-in agents play.

    Attributes
    ----------
    components, weights
        The kinds of task, and their chances π.
    drift
        After each row, w − μ becomes ρ(w − μ) + drift·fresh, for ρ² + drift² = 1 and a fresh draw of w − μ.
    summary
        One Gaussian in units of reward, for policies that know no more. `summarise` derives it.
    own_parts
        Where arms are items with ids.
    choices
        Where the logs held only the items that tasks chose.
    bend
        φ, unless that is x itself. The components then have its features, and the summary still has those of x.
    """

    components: tuple[Component, ...]
    weights: Array
    likelihood: Likelihood
    drift: float
    summary: Component
    own_parts: OwnParts | None = None
    choices: Choices | None = None
    bend: Bend | None = None

    @property
    def is_own_summary(self) -> bool:
        return self.components[0] is self.summary

    @property
    def slope(self) -> float:
        """The summary's units of reward for one of η."""
        if self.likelihood.is_linear:
            return 1.0
        factor = merged(self.components, self.weights).factor[: self.summary.dim]
        sizes = np.linalg.norm(self.summary.factor), np.linalg.norm(factor)
        return float(sizes[0] / sizes[1]) if all(sizes) else 1.0

    def bent(self, bend: Bend) -> Self:
        """From a model that was fitted on all of φ but `beyond`, to one that takes x."""
        dim = len(bend.low)
        components = tuple(own.with_beyond(dim) for own in self.components)
        return replace(self, components=components, summary=self.summary.with_beyond(dim).straightened(dim), bend=bend)

    def straightened(self) -> Self:
        """The best of it that is linear in x."""
        if self.bend is None:
            return self
        return replace(self, components=tuple(own.straightened(self.summary.dim) for own in self.components), bend=None)

    def for_profile(self, profile: Array) -> Self:
        summary = self.summary.for_profile(profile)
        components = (summary,) if self.is_own_summary else tuple(c.for_profile(profile) for c in self.components)
        return replace(self, components=components, summary=summary)

    def with_summary(self, new: Component) -> Self:
        """The model that has this summary. A new mean moves every component, and a new noise scales each one's.

        A new factor tells anew how tasks differ, so it leaves one component. It and a new effect of profiles are of x
        alone, so they also leave no `bend`.
        """
        if self.is_own_summary:
            return replace(self, components=(new,), summary=new)
        old = self.summary
        if self.bend and not (np.array_equal(new.factor, old.factor) and _same(new.profile_effect, old.profile_effect)):
            return self.straightened().with_summary(new)
        components = self.components
        weights = self.weights
        choices = self.choices
        slope = self.slope
        if not np.array_equal(new.factor, old.factor):
            components = (replace(merged(components, weights), factor=new.factor / slope, rank=new.rank),)
            weights = np.ones(1)
            choices = choices and replace(choices, narrowing=None)
        if not _same(new.profile_effect, old.profile_effect) or not _same(new.profile_mean, old.profile_mean):
            effect = None if new.profile_effect is None else new.profile_effect / slope
            components = tuple(
                replace(c, profile_effect=c.profile_effect if self.bend else effect, profile_mean=new.profile_mean)
                for c in components
            )
        if new.noise != old.noise or not np.array_equal(new.mean, old.mean):
            shift = np.pad((new.mean - old.mean) / slope, (0, components[0].dim - new.dim))
            ratio = new.noise / old.noise if self.likelihood.is_linear else 1
            components = tuple(replace(c, mean=c.mean + shift, noise=c.noise * ratio) for c in components)
        return replace(self, components=components, weights=weights, summary=new, choices=choices)


def _same(first: Array | None, second: Array | None) -> bool:
    return first is second if first is None or second is None else np.array_equal(first, second)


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
    """The mixture as one Gaussian, with the link as the straight line that fits it best over a typical arm's η:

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
