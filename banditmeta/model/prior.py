"""What tasks share: the value that joins every learner to every policy."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import Array, Mask, as_array, check_choice, check_integer, check_number, read_only
from banditmeta._support.files import FilePath, load_document, save_document
from banditmeta.data.items import ItemTable, id_key
from banditmeta.data.logs import TaskLogs
from banditmeta.data.lots import Lot, lots_of
from banditmeta.data.schema import Schema, check_schema
from banditmeta.model import storage
from banditmeta.model.likelihoods import LIKELIHOODS, Likelihood, Normal
from banditmeta.model.model import Component, Model, frozen
from banditmeta.model.similarity import similarities
from banditmeta.model.summary import with_summary


class Seen(NamedTuple):
    """How much a prior has learnt from."""

    tasks: int
    rows: int
    #: That of the fitted logs.
    weight_unit: float = 1.0
    lots: tuple[Lot, ...] = ()

    @classmethod
    def of(cls, logs: TaskLogs) -> "Seen":
        source = logs.source or logs
        return cls(source.n_tasks, source.n_rows, logs.weight_unit, lots_of(source))


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Prior:
    """The belief that a task's weights are w ~ N(mean, factor·factorᵀ). Immutable.

    Built-in agents play its `model`, which may be richer. `mean`, `factor` and `noise` are then its Gaussian summary
    in units of reward, and changing them with `dataclasses.replace` changes the model to match.

    Parameters
    ----------
    mean : (d,)
    factor : (d, k)
        Its first `rank` columns span the shared subspace; any others carry what is left over.
        It may be singular, or have no columns.
    noise : float
        The standard deviation of a reward, above zero.
    rank : int, optional
        By default all columns (at most d).
    schema : Schema, optional
        Lets an agent take arms in the user's own columns.
    feature_scale, feature_mean : (d,), optional
        Each feature's root mean square, and its mean. `Hedged` measures directions in these units.
    diagnostics : mapping, optional
        What the learner reports of its fit, for people to read. JSON values only, if the prior is to be saved.
    profile_effect, profile_mean : (d, p) and (p,), optional
        A task of a known profile has the mean `mean` + profile_effect·(profile − profile_mean).
    likelihood : "gaussian", "student", "bernoulli", "ordinal", "count", "amount" or "choice", or a `Likelihood`,
    optional
        Student's t has `degrees` of freedom and the scale `noise`. Under the last five, xᵀw is a log-odds or a log.
    drift : float, optional
        After each row, w − mean becomes ρ(w − mean) + drift·fresh, for ρ² + drift² = 1 and a fresh draw.
    components, weights : priors and their chances, optional
        A task comes from one of them. Without any, `mean`, `factor` and `noise` are themselves the one component.
    model : Model, optional
        It supplies whichever of `likelihood`, `degrees`, `drift`, `components` and `weights` are left out.
    briefing : mapping, optional
        What the published algorithms are told, where that is more than the prior shows; see `baselines.Briefing`.
    seen : (tasks, rows), optional
        What it was fitted on. `updated` weighs new logs against that.

    Examples
    --------
    >>> prior = Prior(mean=[1, 0], factor=[[0], [2]], noise=0.5)
    >>> prior, prior.covariance.tolist()
    (Prior(dim=2, rank=1, noise=0.5), [[0.0, 0.0], [0.0, 4.0]])
    """

    mean: Array
    factor: Array
    noise: float
    rank: int
    profile_effect: Array | None
    profile_mean: Array | None
    _: KW_ONLY
    schema: Schema | None
    feature_scale: Array | None
    feature_mean: Array | None
    diagnostics: Mapping[str, Any]
    model: Model
    briefing: Mapping[str, Any]
    seen: Seen | None

    def __init__(
        self,
        mean: ArrayLike,
        factor: ArrayLike,
        noise: float,
        *,
        rank: int | None = None,
        schema: Schema | None = None,
        feature_scale: ArrayLike | None = None,
        diagnostics: Mapping[str, Any] | None = None,
        profile_effect: ArrayLike | None = None,
        profile_mean: ArrayLike | None = None,
        feature_mean: ArrayLike | None = None,
        likelihood: str | Likelihood | None = None,
        degrees: float | None = None,
        drift: float | None = None,
        components: Sequence["Prior"] | None = None,
        weights: ArrayLike | None = None,
        model: Model | None = None,
        briefing: Mapping[str, Any] | None = None,
        seen: tuple[Any, ...] | None = None,
    ) -> None:
        summary = Component.checked(mean, factor, noise, rank, profile_effect, profile_mean)
        check_schema(schema, summary.dim)
        scale = None if feature_scale is None else frozen("feature_scale", feature_scale, summary.dim)
        if scale is not None and scale.min() <= 0:
            raise ValueError("feature_scale must be positive")

        model = model or Model((summary,), np.ones(1), Normal(), 0.0, summary)
        if components is not None:
            mixture = _summaries(components, summary.dim) or (summary,)
            model = replace(model, components=mixture, summary=summary, expansion=None, mean_error=None)
            model = replace(model, weights=_chances(weights, len(components)))
        elif weights is not None:
            model = replace(model, weights=_chances(weights, len(model.components) * (not model.is_own_summary)))
        if not model.is_own_summary and model.summary.dim != summary.dim:
            raise ValueError(f"components must be priors of {summary.dim} features, without components of their own")
        model = with_summary(model, summary)
        if model.profile_covariance is not None and (
            summary.profile_mean is None or len(summary.profile_mean) != len(model.profile_covariance)
        ):
            model = replace(model, profile_covariance=None)
        if schema is None or schema.items is None:
            model = replace(model, random_effects=None, implicit=None)
        for count in (seen or ())[:2]:
            check_integer("seen", count, 1)
        check_number("drift", 0 if drift is None else drift, 0, 1)
        model = replace(
            model,
            weights=read_only(model.weights),
            likelihood=_family(model.likelihood if likelihood is None else likelihood, degrees, model.likelihood),
            drift=model.drift if drift is None else float(drift),
        )
        vars(self).update(
            vars(summary),
            schema=schema,
            feature_scale=scale,
            feature_mean=None if feature_mean is None else frozen("feature_mean", feature_mean, summary.dim),
            diagnostics=MappingProxyType(dict(diagnostics or {})),
            model=model,
            briefing=MappingProxyType(dict(briefing or {})),
            seen=seen and Seen(*seen),
        )

    @classmethod
    def of(cls, model: Model, **about: Any) -> Self:
        """The prior of a model. `about` has what the model lacks, such as the `schema`."""
        return cls(**vars(model.summary), model=model, **about)

    @property
    def dim(self) -> int:
        return len(self.mean)

    @property
    def likelihood(self) -> str:
        return self.model.likelihood.name

    @property
    def degrees(self) -> float | None:
        return vars(self.model.likelihood).get("degrees")

    @property
    def drift(self) -> float:
        return self.model.drift

    @property
    def half_life(self) -> float:
        """How fast the items' levels go stale: in days for dates, or else in the times' units. Infinite for never."""
        levels = self.model.random_effects and self.model.random_effects.levels
        return levels.half_life if levels else np.inf

    @property
    def representation(self) -> str:
        """What built-in agents are linear in: "linear" for the features themselves, "splines" or "network"."""
        return str(self.model.expansion.basis.name) if self.model.expansion else "linear"

    @cached_property
    def components(self) -> tuple["Prior", ...]:
        """The model's, as far as they are linear in the features; or none if this prior is the only one."""
        units: dict[str, Any] = {"feature_scale": self.feature_scale, "feature_mean": self.feature_mean}
        parts = () if self.model.is_own_summary else self.model.linearised().components
        return tuple(Prior(**vars(part) | units) for part in parts)

    @property
    def weights(self) -> Array:
        return self.model.weights[: len(self.components)]

    @property
    def basis(self) -> Array:
        """B: an orthonormal basis of the shared subspace, (d, rank)."""
        return np.linalg.qr(self.factor[:, : self.rank]).Q

    @property
    def covariance(self) -> Array:
        """The covariance of w, (d, d)."""
        return self.factor @ self.factor.T

    @property
    def constant_features(self) -> Mask:
        """Those that had one value, other than zero, in all the logs."""
        if self.feature_mean is None or self.feature_scale is None:
            return np.zeros(self.dim, dtype=bool)
        return np.abs(self.feature_mean) > (1 - 1e-11) * self.feature_scale

    @property
    def is_blank(self) -> bool:
        """Whether it scores all arms alike, for good."""
        return self.model.is_own_summary and not (self.factor.any() or self.mean[~self.constant_features].any())

    def for_profile(self, profile: Array) -> Self:
        """The prior of a task with this encoded profile (p,)."""
        model = replace(self.model.mapped(lambda component: component.for_profile(profile)), profile_covariance=None)
        if model.implicit and (narrowing := model.implicit.profile_factor) is not None:
            components = tuple(replace(part, factor=part.factor @ narrowing) for part in model.components)
            model = replace(model, components=components, implicit=replace(model.implicit, profile_factor=None))
        return self.with_model(model)

    def with_model(self, model: Model) -> Self:
        return replace(self, **vars(model.summary), model=model)

    def with_items(self, items: Any) -> Self:
        """A prior that also knows the items in a frame of ids and content. A known item takes its new content."""
        known = items_of(self)
        assert self.schema is not None
        from banditmeta.io.frames.arms import with_items  # Loads pandas, which arrays do not need.

        return replace(self, schema=replace(self.schema, items=with_items(known, self.schema.columns, items)))

    def updated(self, logs: TaskLogs, overlap: Literal["add"] | None = None) -> "Prior":
        """A prior that has also learnt from these new rows. It is quick.

        With item ids it learns the items, new ones included: how well each pays, to whom, and how fast that changes.
        Without, and for choices, it moves the tasks' mean and covariance. The rank and the likelihood stay.

        Rows that it recognises are left out. Any others from a time that it has learnt are refused, unless
        `overlap="add"` says that they are new.
        """
        from banditmeta.learners.update import updated

        return updated(self, logs, overlap)

    def similar(self, item: Any, k: int = 10) -> list[Any]:
        """The ids of the k items most like this one, the likest first: those that the same tasks like."""
        check_integer("k", k, 1)
        table = items_of(self)
        at = int(table.positions([item])[0])
        if at < 0:
            raise ValueError(f"the prior has no item {id_key(item)!r}; `with_items` adds new ones")
        assert self.schema is not None
        order = np.argsort(-similarities(self.model, self.schema, at), kind="stable")
        return list(table.ids[order[order != at][:k]].tolist())

    def subspace_error(self, truth: "Prior") -> float:
        """The sine of the largest angle between a direction of `truth`'s subspace and this prior's."""
        if truth.dim != self.dim:
            raise ValueError(f"truth has {truth.dim} features, and this prior has {self.dim}")
        B, target = self.basis, truth.basis
        return float(np.linalg.norm(target - B @ (B.T @ target), 2)) if truth.rank else 0.0

    def save(self, path: FilePath) -> None:
        """Write versioned JSON, atomically."""
        save_document("prior", self.document(), path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote, in this or any earlier version."""
        return load_document("prior", path, cls.from_document)

    def document(self) -> dict[str, Any]:
        about = {name: getattr(self, name) for name in ("schema", "feature_scale", "feature_mean", "seen")}
        return storage.encode(self.model, diagnostics=dict(self.diagnostics), briefing=dict(self.briefing), **about)

    @classmethod
    def from_document(cls, body: dict[str, Any], version: int | None = None) -> Self:
        """The `version` is needed where the document lies within another."""
        model, about = storage.decode(body, version or body["version"])
        return cls.of(model, **about)

    def __repr__(self) -> str:
        facts = [f"dim={self.dim}", f"rank={self.rank}", f"noise={self.noise:.3g}"]
        if not self.model.likelihood.is_conjugate:
            facts.append(self.likelihood)
        if self.model.expansion:
            facts.append(self.representation)
        if self.drift:
            facts.append(f"drift={self.drift:.2g}")
        if len(self.components) > 1:
            facts.append(f"{len(self.components)} components")
        return f"Prior({', '.join(facts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values.update(diagnostics=dict(self.diagnostics), briefing=dict(self.briefing))
        return partial(Prior, **values), ()


def items_of(prior: Prior) -> ItemTable:
    if prior.schema is None or prior.schema.items is None:
        raise ValueError("this prior has no items; fit it on logs with an item column (--item), or rank your own arms")
    return prior.schema.items


def _summaries(components: Sequence[Prior], dim: int) -> tuple[Component, ...]:
    for prior in components:
        if not isinstance(prior, Prior) or prior.dim != dim or prior.components:
            raise ValueError(f"components must be priors of {dim} features, without components of their own")
    return tuple(prior.model.summary for prior in components)


def _chances(weights: ArrayLike | None, count: int) -> Array:
    """Of `count` components; or if there are none, of the prior itself."""
    chances = np.ones(count) if weights is None else as_array("weights", weights, count)
    if (chances <= 0).any():
        raise ValueError("weights must be positive")
    if not count:
        return np.ones(1)
    return chances.copy() if abs(chances.sum() - 1) < 1e-12 else chances / chances.sum()


def _family(likelihood: str | Likelihood, degrees: float | None, present: Likelihood) -> Likelihood:
    """A name is that family as `present` has it, or else a new one. `degrees` counts only for a family that has it."""
    is_new = not isinstance(likelihood, Likelihood) and likelihood != present.name
    if not isinstance(likelihood, Likelihood):
        check_choice("likelihood", likelihood, LIKELIHOODS)
        likelihood = LIKELIHOODS[likelihood]() if is_new else present
    if "degrees" in vars(likelihood) and (is_new or degrees is not None):
        return type(likelihood)(**vars(likelihood) | {"degrees": degrees})
    return likelihood
