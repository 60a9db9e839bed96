"""A generalised linear mixed model. Each task, such as a user, has its own weights w. For its row on an arm x:

    w ~ Σ_c π_c N(μ_c + H·(profile − its mean), F_c F_cᵀ)
    η = φ(x)ᵀw + level + δ        δ ~ N(0, s²), drawn once for each pair of a task and an item
    y ~ likelihood(η)
    after each row, w − μ ← ρ(w − μ) + √(1 − ρ²)·(a fresh draw of w − μ)

The item's level is shared by all tasks, and changes with time; see `levels`. A period effect is one of the features.
The plain case has one mixture component, φ(x) = x, no level, no δ, a normal likelihood and ρ = 1.
`learners.mixed_model` fits the parameters to past tasks, and `inference` finds the posterior of w and δ for a new one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import Array, Indices, as_array, check_integer, check_number, read_only
from banditmeta.model.basis import BasisExpansion
from banditmeta.model.levels import ItemLevels
from banditmeta.model.likelihoods import Likelihood

#: Where no learner has set `Model.doubt`.
USUAL_DOUBT = 0.05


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

    @classmethod
    def checked(
        cls,
        mean: ArrayLike,
        factor: ArrayLike,
        noise: float,
        rank: int | None,
        profile_effect: ArrayLike | None,
        profile_mean: ArrayLike | None,
    ) -> Self:
        """From values of the user's, which are copied."""
        mean = frozen("mean", mean, "d")
        if not len(mean):
            raise ValueError("mean has no entries")
        factor = frozen("factor", factor, len(mean), "k")
        check_number("noise", noise, strict=True)
        check_integer("rank", rank, optional=True)
        if rank is not None and rank > min(factor.shape):
            raise ValueError(f"rank {rank} is above what a factor of shape {factor.shape} can have")
        component = cls(mean, factor, float(noise), min(factor.shape) if rank is None else int(rank))
        if profile_effect is None:
            return component
        effect = frozen("profile_effect", profile_effect, len(mean), "p")
        centre = np.zeros(effect.shape[1]) if profile_mean is None else profile_mean
        return replace(component, profile_effect=effect, profile_mean=frozen("profile_mean", centre, effect.shape[1]))

    @property
    def dim(self) -> int:
        return len(self.mean)

    def shifts(self, profiles: Array) -> Array:
        """What some profiles (..., p) add to the mean, (..., d)."""
        if self.profile_effect is None or self.profile_mean is None:
            return np.zeros((*profiles.shape[:-1], self.dim))
        return (profiles - self.profile_mean) @ self.profile_effect.T

    def for_profile(self, profile: Array) -> Self:
        """The component of a task with this encoded profile (p,)."""
        return replace(self, mean=self.mean + self.shifts(profile), profile_mean=profile)

    def linearised(self, dim: int) -> Self:
        """From a basis expansion's features to its first `dim`, which are x. What the others explained is noise."""
        nonlinear = np.sum(self.mean[dim:-1] ** 2) + np.sum(self.factor[dim:-1] ** 2)
        effect = None if self.profile_effect is None else self.profile_effect[:dim]
        noise = float(np.sqrt(self.noise**2 + nonlinear))
        return type(self)(self.mean[:dim], self.factor[:dim], noise, min(self.rank, dim), effect, self.profile_mean)

    def with_extrapolation(self, dim: int) -> Self:
        """With a basis expansion's last feature. Its weight has the variance E‖w‖² of the features after `dim`."""
        factor = np.pad(self.factor, (0, 1))
        factor[-1, -1] = np.sqrt(np.sum(self.mean[dim:] ** 2) + np.sum(self.factor[dim:] ** 2))
        effect = None if self.profile_effect is None else np.pad(self.profile_effect, [(0, 1), (0, 0)])
        return replace(self, mean=np.append(self.mean, 0), factor=factor, profile_effect=effect)


def frozen(name: str, value: ArrayLike, *shape: int | str) -> Array:
    return read_only(as_array(name, value, *shape).copy())


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The user-item random effects δ ~ N(0, s²): what an item's features miss of a task's liking for it.

    The methods take items by their numbers; see `ItemTable.numbers`.

    Attributes
    ----------
    variances : (I + 1,)
        s² for each of the prior's items, and then for any new one.
    noise_share
        A component's noise² includes a typical item's s², for policies that know no items. This share of it is the
        variance of a row's own noise.
    residual, cold_start
        The fit's s² = residual + cold_start·u, for an item's uncertainty u.
    levels, offsets
        The filter of the items' levels; and where those have moved, the means of δ that they give, (I + 1,).
    """

    variances: Array
    noise_share: float
    residual: float = 0.0
    cold_start: float = 0.0
    levels: ItemLevels | None = None
    offsets: Array | None = None

    def means(self, items: Indices) -> Array:
        return np.zeros(items.shape) if self.offsets is None else self.offsets.take(items, mode="clip") * (items >= 0)

    def of(self, items: Indices) -> Array:
        """s² for these items. An arm that is no item's counts as a well-known one."""
        found = self.variances.take(items, mode="clip")
        return np.where(items < 0, self.variances.min(), found) if items.min(initial=0) < 0 else found

    def scaled(self, factor: float) -> Self:
        """For η times a factor."""
        offsets = None if self.offsets is None else factor * self.offsets
        return replace(self, variances=factor**2 * self.variances, levels=None, offsets=offsets)


@dataclass(frozen=True, eq=False)
class ImplicitFeedback:
    """What an agent needs to learn from items that a task chose by itself.

    Attributes
    ----------
    negatives, negative_weights : (S, d) and (S,)
        The features of a sample of the items, whose weighted sum stands for a sum over the catalogue.
    neighbours, cooccurrence : (I, m) each
        The item-to-item term. A task's residual y − E y on item j, times `cooccurrence[j]`, is added to the mean of
        its δ for the items `neighbours[j]`.
    profile_factor : (k, k), optional
        The components' factor is that of a task without a profile. Times this, it is that of a task with one.
    first_shares : (I,), optional
        The share of an item's latest rows that were a task's first of it. A fit counts only those. An update cannot
        tell them from repeats, so it counts each row by this share.
    weight
        What held-out tasks chose to multiply the item-to-item term by, for people to read.
    """

    negatives: Array
    negative_weights: Array
    neighbours: Indices
    cooccurrence: Array
    profile_factor: Array | None = None
    first_shares: Array | None = None
    weight: float | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """What the built-in agents play.

    Attributes
    ----------
    components, weights
        The mixture's components, and their probabilities π.
    drift
        After each row, w − μ becomes ρ(w − μ) + drift·fresh, for ρ² + drift² = 1 and a fresh draw of w − μ.
    summary
        One Gaussian in units of reward, for policies that know no more; see `model.summary`.
    random_effects
        Where arms are items with ids.
    implicit
        Where the logs held only the items that tasks chose.
    expansion
        φ, unless that is x itself. The components then have its features, and the summary still has those of x.
    profile_covariance : (p, p), optional
        Of the past tasks' profiles, to integrate out the fields that a new task lacks.
    doubt
        The probability that a new task does not come from this model at all. Only `Hedged` uses it.
    mean_error : (d, d), optional
        A root of the covariance of the fit's error in μ. It is part of every component's, and all tasks share it.
    """

    components: tuple[Component, ...]
    weights: Array
    likelihood: Likelihood
    drift: float
    summary: Component
    random_effects: RandomEffects | None = None
    implicit: ImplicitFeedback | None = None
    expansion: BasisExpansion | None = None
    profile_covariance: Array | None = None
    doubt: float = USUAL_DOUBT
    mean_error: Array | None = None

    @property
    def is_own_summary(self) -> bool:
        return self.components[0] is self.summary

    def mapped(self, change: Callable[[Component], Component]) -> Self:
        """With the same change to every component, and to the summary."""
        summary = change(self.summary)
        components = (summary,) if self.is_own_summary else tuple(map(change, self.components))
        return replace(self, components=components, summary=summary)

    def expanded(self, expansion: BasisExpansion) -> Self:
        """From a model that was fitted on the features (x, ψ(x)) of a basis expansion, to one that takes x."""
        dim = len(expansion.low)
        components = tuple(component.with_extrapolation(dim) for component in self.components)
        summary = self.summary.with_extrapolation(dim).linearised(dim)
        error = None if self.mean_error is None else np.pad(self.mean_error, [(0, 1), (0, 0)])
        return replace(self, components=components, summary=summary, expansion=expansion, mean_error=error)

    def linearised(self) -> Self:
        """Its best approximation that is linear in x."""
        if self.expansion is None:
            return self
        components = tuple(component.linearised(self.summary.dim) for component in self.components)
        return replace(self, components=components, expansion=None, mean_error=None)
