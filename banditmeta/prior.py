"""What tasks share: the value that joins every learner to every policy."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields, replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._checks import Array, Mask, as_array, check_choice, check_integer, check_number, read_only
from banditmeta._files import FilePath, load_document, save_document
from banditmeta.bend import Bend
from banditmeta.catalogue import ItemTable, id_key
from banditmeta.likelihoods import LIKELIHOODS, Likelihood, Normal
from banditmeta.model import Choices, Component, Model, News, OwnParts
from banditmeta.schema import Schema, check_schema
from banditmeta.similarity import similarities

if TYPE_CHECKING:
    from banditmeta.logs import TaskLogs

__all__ = ["LIKELIHOODS", "Prior"]

_SINCE_VERSION_2 = ("profile_effect", "profile_mean", "feature_mean", "degrees", "drift", "weights")


class Seen(NamedTuple):
    """How much a prior has learnt from."""

    tasks: int
    rows: int
    #: The `fingerprint` of the last update's rows.
    last: int = 1


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Prior(Component):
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
    likelihood : "gaussian", "student", "bernoulli", "ordinal", "count" or "amount", or a `Likelihood`, optional
        Student's t has `degrees` of freedom and the scale `noise`. Under the last four, xᵀw is a log-odds or a log.
    drift : float, optional
        After each row, w − mean becomes ρ(w − mean) + drift·fresh, for ρ² + drift² = 1 and a fresh draw.
    components, weights : priors and their chances, optional
        A task comes from one of them. Without any, `mean`, `factor` and `noise` are themselves the one component.
    model : Model, optional
        Where the five arguments above are left out, they are as in this model.
    briefing : mapping, optional
        What the published algorithms are told, where that is more than the prior shows; see `Briefing`.
    seen : (tasks, rows), optional
        What it was fitted on. `updated` weighs new logs against that.

    Examples
    --------
    >>> prior = Prior(mean=[1, 0], factor=[[0], [2]], noise=0.5)
    >>> prior, prior.covariance.tolist()
    (Prior(dim=2, rank=1, noise=0.5), [[0.0, 0.0], [0.0, 4.0]])
    """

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
        seen: tuple[int, ...] | None = None,
    ) -> None:
        summary = _checked_summary(mean, factor, noise, rank, profile_effect, profile_mean)
        check_schema(schema, summary.dim)
        scale = _frozen("feature_scale", feature_scale, summary.dim)
        if scale is not None and scale.min() <= 0:
            raise ValueError("feature_scale must be positive")

        model = model or Model((summary,), np.ones(1), Normal(), 0.0, summary)
        if components is not None:
            model = replace(model, components=tuple(components) or (summary,), summary=summary, bend=None)
            model = replace(model, weights=_chances(weights, len(components)))
        elif weights is not None:
            model = replace(model, weights=_chances(weights, len(model.components) * (not model.is_own_summary)))
        _check_components(
            () if model.is_own_summary else model.components, model.bend.dim if model.bend else summary.dim
        )
        model = model.with_summary(summary)
        if schema is None or schema.items is None:
            model = replace(model, own_parts=None, choices=None)
        for count in seen or ():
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
            feature_mean=_frozen("feature_mean", feature_mean, summary.dim),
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
    def likelihood(self) -> str:
        return self.model.likelihood.name

    @property
    def degrees(self) -> float | None:
        return vars(self.model.likelihood).get("degrees")

    @property
    def drift(self) -> float:
        return self.model.drift

    @property
    def representation(self) -> str:
        """What built-in agents are linear in: "linear" for the features themselves, "splines" or "network"."""
        return str(self.model.bend.curves.name) if self.model.bend else "linear"

    @cached_property
    def components(self) -> tuple["Prior", ...]:
        """The model's, as far as they are linear in the features; or none if this prior is the only one."""
        units: dict[str, Any] = {"feature_scale": self.feature_scale, "feature_mean": self.feature_mean}
        own = () if self.model.is_own_summary else self.model.straightened().components
        return tuple(part if isinstance(part, Prior) else Prior(**vars(part) | units) for part in own)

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
        model = self.model.for_profile(profile)
        return replace(self, **vars(model.summary), model=model)

    def with_items(self, items: Any) -> Self:
        """A prior that also knows the new items in a frame of ids and content. Known items stay as they are."""
        known = items_of(self)
        assert self.schema is not None
        from banditmeta.frames.arms import with_items  # Loads pandas, which arrays do not need.

        return replace(self, schema=replace(self.schema, items=with_items(known, self.schema.columns, items)))

    def updated(self, logs: "TaskLogs") -> "Prior":
        """A prior that has also learnt from these new rows. It is quick, and forgets nothing. Give each row once.

        With item ids it learns the items, new ones included: how well each pays, and to whom. Without, it moves the
        tasks' mean and covariance. What the fit chose, such as the rank or the likelihood, stays until the next fit.
        """
        from banditmeta.learners.updating import updated  # Loads SciPy and pandas, which agents do not need.

        return updated(self, logs)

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
        save_document("prior", self.document(), path, self.version)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote, in this or any earlier version."""
        return load_document("prior", path, cls.from_document)

    @property
    def version(self) -> int:
        """The oldest format that holds it, so that older releases can read whatever they would read rightly."""
        is_rich = self.components or self.drift or self.profile_effect is not None
        is_plain = not is_rich and (self.schema is None or self.schema.is_plain)
        needs_version_3 = self.model.own_parts or self.model.bend or (self.schema and self.schema.of_choices)
        return max(1 if is_plain else 2, self.model.likelihood.version, 3 if needs_version_3 else 1)

    def document(self) -> dict[str, Any]:
        """The briefing is stored among the diagnostics, where every version has it."""
        return vars(self.model.summary) | {
            "schema": self.schema and self.schema.document(),
            "feature_scale": self.feature_scale,
            "feature_mean": self.feature_mean,
            "diagnostics": {**self.diagnostics, **({"briefing": self.briefing} if self.briefing else {})},
            "likelihood": self.likelihood,
            "likelihood_parameters": asdict(self.model.likelihood),
            "degrees": self.degrees,
            "drift": self.drift,
            "components": [component.document() for component in self.components],
            "weights": self.weights,
            "own_parts": self.model.own_parts and asdict(self.model.own_parts),
            "seen": self.seen,
            "choices": self.model.choices and vars(self.model.choices),
            "bend": self.model.bend
            and self.model.bend.document() | {"components": list(map(vars, self.model.components))},
        }

    @classmethod
    def from_document(cls, body: dict[str, Any]) -> Self:
        schema = body["schema"]
        items = ItemTable.from_document(schema["items"]) if schema and schema.get("items") else None
        check_choice("likelihood", body["likelihood"], LIKELIHOODS)
        diagnostics = dict(body["diagnostics"])
        briefing = diagnostics.pop("briefing") if isinstance(diagnostics.get("briefing"), dict) else None
        prior = cls(
            body["mean"],
            body["factor"],
            body["noise"],
            rank=body["rank"],
            schema=schema and Schema.from_document(schema, items),
            feature_scale=body["feature_scale"],
            diagnostics=diagnostics,
            briefing=briefing,
            seen=body.get("seen"),
            likelihood=LIKELIHOODS[body["likelihood"]](**body.get("likelihood_parameters", {})),
            components=[cls.from_document(component) for component in body.get("components", ())],
            **{name: body[name] for name in _SINCE_VERSION_2 if name in body},
        )
        if body.get("bend"):
            components = tuple(_checked_summary(**own) for own in body["bend"]["components"])
            bend = Bend.from_document(body["bend"], prior.dim)
            prior = replace(prior, model=replace(prior.model, components=components, bend=bend))
        if not body.get("own_parts"):
            return prior
        own_parts = _checked_own_parts(**body["own_parts"])
        choices = body.get("choices") and Choices.from_document(body["choices"], prior.dim)
        return replace(prior, model=replace(prior.model, own_parts=own_parts, choices=choices or None))

    def __repr__(self) -> str:
        facts = [f"dim={self.dim}", f"rank={self.rank}", f"noise={self.noise:.3g}"]
        if not self.model.likelihood.is_conjugate:
            facts.append(self.likelihood)
        if self.model.bend:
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


def _frozen(name: str, value: ArrayLike | None, *shape: int | str) -> Array | None:
    return None if value is None else read_only(as_array(name, value, *shape).copy())


def _checked_summary(
    mean: ArrayLike,
    factor: ArrayLike,
    noise: float,
    rank: int | None,
    profile_effect: Any,
    profile_mean: ArrayLike | None,
) -> Component:
    mean = read_only(as_array("mean", mean, "d").copy())
    if not len(mean):
        raise ValueError("mean has no entries")
    factor = read_only(as_array("factor", factor, len(mean), "k").copy())
    check_number("noise", noise, strict=True)
    check_integer("rank", rank, optional=True)
    if rank is not None and rank > min(factor.shape):
        raise ValueError(f"rank {rank} is above what a factor of shape {factor.shape} can have")
    summary = Component(mean, factor, float(noise), min(factor.shape) if rank is None else int(rank))
    effect = _frozen("profile_effect", profile_effect, len(mean), "p")
    if effect is None:
        return summary
    given = np.zeros(effect.shape[1]) if profile_mean is None else profile_mean
    centre = _frozen("profile_mean", given, effect.shape[1])
    return replace(summary, profile_effect=effect, profile_mean=centre)


def _checked_own_parts(variances: ArrayLike, noise_share: float, news: Any = None) -> OwnParts:
    variances = as_array("variances", variances, "items")
    check_number("an item's own variance", float(variances.min()))
    check_number("noise_share", noise_share, 0, 1, strict=True)
    return OwnParts(read_only(variances), noise_share, news and News.from_document(news, len(variances)))


def _check_components(components: tuple[Component, ...], dim: int) -> None:
    for part in components:
        if not isinstance(part, Component) or part.dim != dim or (isinstance(part, Prior) and part.components):
            raise ValueError(f"components must be priors of {dim} features, without components of their own")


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
