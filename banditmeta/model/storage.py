"""A prior as a JSON document. msgspec turns the model's values into JSON and back, by their annotations.

A part that a prior lacks is left out, so a null is always damage. `migrations` reads older versions.
"""

import re
from dataclasses import asdict, astuple
from math import isfinite
from typing import Any, get_args

import msgspec
import numpy as np

from banditmeta._support.checks import Array, as_array, check_choice, check_number, read_only
from banditmeta.data.columns import names_of
from banditmeta.data.items import id_array
from banditmeta.data.lots import Lot
from banditmeta.data.schema import Schema
from banditmeta.model.basis import ACTIVATIONS, BasisExpansion, Network
from banditmeta.model.likelihoods import LIKELIHOODS
from banditmeta.model.migrations import as_version_4, as_version_5, with_what_updates_need, without_nulls
from banditmeta.model.model import USUAL_DOUBT, Component, ImplicitFeedback, Model, RandomEffects

#: These hold whatever a learner put there.
FREE_FORM = ("diagnostics", "briefing")


class Document(msgspec.Struct, kw_only=True):
    """The fields of the summary, of the `Model` and of the `Prior`. No `components` means the summary alone."""

    mean: Array
    factor: Array
    noise: float
    rank: int
    profile_effect: Array | None = None
    profile_mean: Array | None = None
    likelihood: str
    likelihood_parameters: dict[str, Any]
    drift: float
    components: tuple[Component, ...]
    weights: Array
    random_effects: RandomEffects | None = None
    implicit: ImplicitFeedback | None = None
    expansion: BasisExpansion | None = None
    profile_covariance: Array | None = None
    doubt: float = USUAL_DOUBT
    mean_error: Array | None = None
    schema: Schema | None = None
    feature_scale: Array | None = None
    feature_mean: Array | None = None
    seen: tuple[int, int, float, tuple[Lot, ...]] | None = None
    diagnostics: dict[str, Any]
    briefing: dict[str, Any]


def encode(model: Model, schema: Schema | None, diagnostics: Any, briefing: Any, **about: Any) -> dict[str, Any]:
    document = Document(
        **vars(model.summary),
        likelihood=model.likelihood.name,
        likelihood_parameters=asdict(model.likelihood),
        drift=model.drift,
        components=() if model.is_own_summary else model.components,
        weights=model.weights,
        random_effects=model.random_effects,
        implicit=model.implicit,
        expansion=model.expansion,
        profile_covariance=model.profile_covariance,
        doubt=model.doubt,
        mean_error=model.mean_error,
        schema=schema,
        diagnostics={},
        briefing={},
        **about,
    )
    plain: dict[str, Any] = without_nulls(msgspec.to_builtins(document, enc_hook=lambda array: array.tolist()), {})
    return plain | {"diagnostics": diagnostics, "briefing": briefing}


def decode(body: dict[str, Any], version: int) -> tuple[Model, dict[str, Any]]:
    """The model, and the prior's other fields. Any fault is a ValueError that names the field."""
    body = as_version_4(body) if version < 4 else body
    check_leaves(body, "$")
    body = as_version_5(body) if version < 5 else body
    try:
        stored = msgspec.convert(body, Document, dec_hook=_array)
    except msgspec.ValidationError as error:
        raise ValueError(re.sub(r"Object missing required field `(\w+)`", r"'\1' is missing", str(error))) from None
    check_choice("likelihood", stored.likelihood, LIKELIHOODS)
    summary = Component.checked(*msgspec.structs.astuple(stored)[:6])
    components = tuple(Component.checked(*astuple(component)) for component in stored.components) or (summary,)
    model = Model(
        components,
        as_array("weights", stored.weights, len(components)),
        LIKELIHOODS[stored.likelihood](**stored.likelihood_parameters),
        stored.drift,
        summary,
        stored.random_effects,
        stored.implicit,
        stored.expansion,
        stored.profile_covariance,
        stored.doubt,
        stored.mean_error,
    )
    _check_model(model)
    if stored.schema:
        _check_schema(stored.schema, model)
    about = {name: getattr(stored, name) for name in ("schema", "feature_scale", "feature_mean", "seen", *FREE_FORM)}
    if version < 5 and stored.schema and stored.schema.items:
        model, about["schema"] = with_what_updates_need(model, stored.schema, stored.feature_mean)
    return model, about


def check_leaves(value: Any, path: str, *, may_be_null: bool = False) -> None:
    """Refuse nulls and numbers that are not finite. Matrices are checked when they become arrays."""
    if isinstance(value, dict):
        for key, inner in value.items():
            check_leaves(inner, f"{path}.{key}", may_be_null=may_be_null or key in FREE_FORM)
    elif isinstance(value, list):
        for inner in value if not value or not isinstance(value[0], list) else ():
            check_leaves(inner, path, may_be_null=may_be_null)
    elif (value is None and not may_be_null) or (isinstance(value, float) and not isfinite(value)):
        raise ValueError(f"{path} has {'null' if value is None else value}")


def _array(kind: Any, value: Any) -> Any:
    """An `Array`, `Indices`, or an array of ids or labels."""
    (scalar,) = get_args(get_args(kind)[1])
    if not isinstance(value, list):
        raise ValueError("expected an array")
    if scalar is Any:
        if not all(isinstance(entry, str | int | float) for entry in value):
            raise ValueError("expected numbers or text")
        return id_array(value)
    numbers = as_array("it", value, *["n"] * np.ndim(value))
    return read_only(numbers.astype(np.int64) if issubclass(scalar.__origin__, np.integer) else numbers)


def _check_shapes(part: object, **shapes: tuple[int | str, ...]) -> None:
    for name, shape in shapes.items():
        value = getattr(part, name)
        if value is not None:
            as_array(name, value if value.dtype.kind == "f" else np.zeros(value.shape), *shape)


def _check_positions(name: str, positions: Any, count: int) -> None:
    if not 0 <= np.min(positions, initial=0) <= np.max(positions, initial=0) < max(count, 1):
        raise ValueError(f"{name} must be positions from 0 to {count - 1}")


def _check_model(model: Model) -> None:
    d = model.summary.dim
    p = 0 if model.summary.profile_mean is None else len(model.summary.profile_mean)
    _check_shapes(model, profile_covariance=(p, p), mean_error=(model.components[0].dim, "k"))
    check_number("doubt", model.doubt, 0, 0.5, strict=True)
    check_number("the least weight", model.weights.min(), 0, 1, strict=True)
    if expansion := model.expansion:
        _check_shapes(expansion, low=(d,), high=(d,), scale=(d,))
        basis = expansion.basis
        if isinstance(basis, Network):
            check_choice("activation", basis.activation, ACTIVATIONS)
            hidden = len(basis.biases)
            _check_shapes(basis, weights=(d, hidden), biases=(hidden,), outputs=(hidden, "m"))
        for term in () if isinstance(basis, Network) else basis.terms:
            _check_shapes(term, knots=("k",))
            _check_positions("a spline's columns", [term.column, *term.partners], d)
        _check_shapes(expansion, mixing=(d + basis(expansion.low[None]).shape[1], "m"))
    for component in model.components:
        _check_shapes(component, mean=(expansion.dim if expansion else d,), profile_mean=(p,))
    if effects := model.random_effects:
        _check_shapes(effects, variances=("I",), offsets=effects.variances.shape)
        check_number("the least variance", float(effects.variances.min()))
        check_number("noise_share", effects.noise_share, 0, 1, strict=True)
        if levels := effects.levels:
            shape = effects.variances.shape
            _check_shapes(levels, fitted=shape, precision=shape, natural_mean=shape)
            check_number("the levels' variance", min(levels.variance, levels.fitted_variance), strict=True)
            if wandering := levels.wandering:
                _check_shapes(wandering, half_lives=("H",), variances=("K",))
                H, K = len(wandering.half_lives), len(wandering.variances)
                _check_shapes(wandering, precision=(H, *shape), natural_mean=(H, *shape))
                _check_shapes(wandering, gains=(H, K), squared_losses=(H, K))
                least = min(*wandering.half_lives, *wandering.variances, wandering.span)
                check_number("each half-life, its variance and the span", float(least), strict=True)
                for position, count in zip(wandering.chosen or (), (H, K), strict=False):
                    _check_positions("chosen", position, count)
    if implicit := model.implicit:
        k = model.components[0].factor.shape[1]
        _check_shapes(implicit, negatives=("S", d), negative_weights=implicit.negatives.shape[:1])
        _check_shapes(implicit, cooccurrence=("I", "m"), neighbours=implicit.cooccurrence.shape, profile_factor=(k, k))
        _check_shapes(implicit, first_shares=implicit.cooccurrence.shape[:1])
        _check_positions("neighbours", implicit.neighbours, len(implicit.neighbours))


def _check_schema(schema: Schema, model: Model) -> None:
    if schema.profile:
        _check_shapes(model.summary, profile_mean=(len(names_of(schema.profile)),))
    if schema.crossing and len(schema.crossing.centre) != len(schema.crossing.context):
        raise ValueError("the crossing needs a centre for each feature of the context")
    if items := schema.items:
        count, c = len(items.ids), len(names_of(items.columns))
        _check_shapes(items, vectors=(count, "e"), average=(c,), labels=(count,), uncertainty=("I",), counts=("I",))
        _check_shapes(
            items, from_content=(1 + c, items.vectors.shape[1]), usual=(count, len(schema.following_features))
        )
        if model.random_effects:
            _check_positions("the items with a random effect", len(model.random_effects.variances) - 1, count + 1)
