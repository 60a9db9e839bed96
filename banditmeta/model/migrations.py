"""Priors of older format versions. They are migrated here, and nowhere else."""

from dataclasses import replace
from typing import Any

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.items import POPULARITY
from banditmeta.data.schema import Schema
from banditmeta.model.model import Model
from banditmeta.model.offsets import TypicalRows

#: The keys of versions 1 to 3 that have other names now.
RENAMED = {
    "own_parts": "random_effects",
    "news": "levels",
    "pull": "natural_mean",
    "least_spread": "fitted_variance",
    "choices": "implicit",
    "of_choices": "is_implicit",
    "rivals": "negatives",
    "rival_weights": "negative_weights",
    "lifts": "cooccurrence",
    "narrowing": "profile_factor",
    "bend": "expansion",
    "curves": "basis",
}


def without_nulls(value: Any, names: dict[str, str]) -> Any:
    """With the keys in `names` renamed."""
    if isinstance(value, dict):
        return {names.get(key, key): without_nulls(inner, names) for key, inner in value.items() if inner is not None}
    is_nested = isinstance(value, list | tuple) and value and isinstance(value[0], dict)
    return [without_nulls(inner, names) for inner in value] if is_nested else value


def as_version_4(old: dict[str, Any]) -> dict[str, Any]:
    """From version 1, 2 or 3, which kept the briefing among the diagnostics."""
    diagnostics = dict(old["diagnostics"])
    briefing = diagnostics.pop("briefing") if isinstance(diagnostics.get("briefing"), dict) else {}
    body: dict[str, Any] = {"drift": 0.0, "components": [], "likelihood_parameters": {}} | without_nulls(old, RENAMED)
    body |= {"diagnostics": diagnostics, "briefing": briefing, "weights": body.get("weights") or [1.0]}
    if "degrees" in body:
        body["likelihood_parameters"]["degrees"] = body.pop("degrees")
    if "seen" in body:
        body["seen"] = [*body["seen"][:2], 1.0, []]
    if levels := body.get("random_effects", {}).get("levels"):
        levels["variance"] = levels.pop("spread")
    if expansion := body.get("expansion"):
        body["components"] = expansion.pop("components")
        expansion["scale"] = expansion.pop("spread")
        expansion["basis"]["type"] = expansion.pop("kind")
    return body


def as_version_5(old: dict[str, Any]) -> dict[str, Any]:
    """From version 4, whose levels wandered at one half-life. It stays, as one that the user gave would."""
    effects = old.get("random_effects", {})
    if "wandering" not in effects.get("levels", {}):
        return old
    one = effects["levels"]["wandering"]
    grid = {"half_lives": [one["half_life"]], "variances": [one["variance"]], "span": 32 * one["half_life"]}
    sums = {name: [one[name]] for name in ("precision", "natural_mean")}
    wandering = one | grid | sums | {"gains": [[0.0]], "squared_losses": [[0.0]], "chosen": [0, 0]}
    return old | {"random_effects": effects | {"levels": effects["levels"] | {"wandering": wandering}}}


def with_what_updates_need(model: Model, schema: Schema, feature_mean: Array | None) -> tuple[Model, Schema]:
    """Before version 5, a prior kept neither its items' counts nor the parts of s², and levels were offsets to η."""
    table, effects = schema.items, model.random_effects
    assert table is not None
    u = table.uncertainties
    counts = np.expm1(table.vectors[:, table.learnt.index(POPULARITY)]) * (u[:-1] < 1)
    schema = replace(schema, items=replace(table, counts=counts))
    if effects is None:
        return model, schema
    levels = effects.levels and effects.levels.of_items(len(table.ids))
    variances = others = effects.of(np.arange(len(u)))
    if levels and not levels.is_ratio:
        recent = levels.wandering
        others = variances - levels.long_run_variances
        others -= 1 / (recent.precision[0] + 1 / recent.variances[0]) if recent else 0
    slope = max(float(others[-1] - others[u.argmin()]) / max(1 - u.min(), 1e-9), 0)
    cold_start = slope + (levels.fitted_variance if levels else 0)
    effects = replace(effects, residual=max(float(others[-1]) - slope, 0), cold_start=cold_start)
    if levels and levels.is_ratio:
        effects = replace(effects, variances=variances, levels=levels, offsets=np.log1p(levels.means))
    elif levels:
        offsets = levels.means
        typical = TypicalRows(model, schema, feature_mean, variances)
        expected, link_slope, _ = typical.line
        moved = model.likelihood.expected_reward(typical.mean + offsets, typical.variance + variances)
        factor = np.divide(moved - expected, link_slope * offsets, np.ones(len(u)), where=np.abs(offsets) > 0.01)
        recent = levels.wandering and replace(levels.wandering, natural_mean=factor * levels.wandering.natural_mean)
        levels = replace(levels, natural_mean=factor * levels.natural_mean, wandering=recent)
        effects = replace(effects, variances=variances, levels=levels, offsets=offsets)
    return replace(model, random_effects=effects), schema
