"""What a fitted prior found in some logs, in the user's terms."""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta.data.columns import names_of
from banditmeta.data.features import features_of
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import is_dated
from banditmeta.learners.choices import likelihood_of, linear_rows
from banditmeta.learners.scaler import SAMPLE_ARMS, Scaler, feature_moment
from banditmeta.model.basis import BasisExpansion, Splines
from banditmeta.model.prior import Prior
from banditmeta.model.summary import merged
from banditmeta.policies.requests import encoded_context

#: Only the items with the most rows are named: a reader knows them, and their vectors are sure.
BEST_KNOWN, NAMED = 300, 3
#: So many of the features that matter are named.
MOST_LISTED = 12
#: A column is named as non-linear from this share of the strongest one's effect.
LEAST_EFFECT = 0.05


class Direction(NamedTuple):
    """Its share of the variation between tasks, its strongest features, and the items at its two ends, if any."""

    share: float
    features: str
    ends: tuple[str, ...]


class Findings:
    def __init__(self, prior: Prior, logs: TaskLogs) -> None:
        self.prior = prior
        self.logs = logs
        #: From weights to loadings on standardised features, in which the intercept is a task's level.
        self.standard = np.linalg.inv(
            Scaler.standardised(logs, likelihood_of(logs) if logs.are_choices else None).forward
        )
        self.names = logs.schema.feature_names if logs.schema else [f"x{i}" for i in range(logs.dim)]
        self.items: Array = np.zeros((0, logs.dim))
        if logs.items and logs.item_codes is not None and logs.schema and logs.schema.items:
            counts = np.bincount(logs.item_codes)
            known = np.argsort(-counts, kind="stable")[: min(BEST_KNOWN, np.count_nonzero(counts))]
            contexts = np.tile(encoded_context(prior, None), (len(known), 1))
            self.items = features_of(logs.schema, contexts, known)
            labels = logs.items.labels
            self.labels = [str((labels is not None and labels[i]) or logs.items.ids[i]) for i in known]

    def directions(self, most: int = 5) -> list[Direction]:
        factor, rows = self.prior.factor, linear_rows(self.logs) if self.logs.are_choices else self.logs
        variance = np.sum(factor * (feature_moment(rows) @ factor), axis=0)
        found = []
        for weights, part in zip(factor.T[: min(self.prior.rank, most)], variance, strict=False):
            if part > 0:
                weights = weights * np.sign(max(self.standard @ weights, key=abs))
                found.append(Direction(float(part / variance.sum()), self._features(weights), self._ends(weights)))
        return found

    def profile(self, most: int = 5) -> list[str]:
        """A line for each of the profile's values that move the ranking most, and one for fields that do nothing."""
        effect = self.prior.profile_effect
        profiles = self.logs.profiles
        schema = self.logs.schema
        if profiles is None or schema is None:
            return []
        if effect is None:
            return ["this learner does not use it; empirical-bayes and auto do"]
        field = np.repeat([c.name for c in schema.profile], [c.width for c in schema.profile])
        # A category is set against the average of its field, and a number against its mean.
        is_category = np.repeat([c.categories is not None for c in schema.profile], [c.width for c in schema.profile])
        steps = np.diag(np.where(is_category, 1, profiles.std(axis=0)))
        steps -= (is_category[:, None] & (field[:, None] == field)) * profiles.mean(axis=0)
        shifts = steps @ effect.T
        arms = self.items if len(self.items) else self.logs.features[:: 1 + self.logs.n_rows // 1000]
        weight = (arms @ shifts.T).std(axis=0) * np.sqrt(np.where(is_category, profiles.mean(axis=0), 0.5))
        names = names_of(schema.profile)
        lines = []
        for j in np.argsort(-weight)[: min(most, np.count_nonzero(weight > 0))]:
            ends = self._ends(shifts[j])
            change = f"likes {ends[0]} more, and {ends[1]} less" if ends else self._features(shifts[j])
            lines.append(f"{'' if is_category[j] else 'higher '}{names[j]}: {change}")
        idle = [name for name in dict.fromkeys(field) if not effect[:, field == name].any()]
        return lines + [f"{', '.join(idle)}: no effect that the logs can show"] * bool(idle)

    def _features(self, weights: Array) -> str:
        loading = self.standard @ weights / np.linalg.norm(self.standard @ weights)
        return ", ".join(f"{loading[i]:+.2f} {self.names[i]}" for i in np.argsort(-np.abs(loading))[:4])

    def _ends(self, weights: Array) -> tuple[str, ...]:
        order = np.argsort(self.items @ weights)
        count = min(NAMED, len(self.items) // 2)
        return tuple("; ".join(self.labels[i] for i in end[:count]) for end in (order[::-1], order) if count)


def choices(prior: Prior, logs: TaskLogs) -> list[str]:
    """What `Auto` chose, in words, and what each choice gained. Nothing for another learner's prior."""
    if "cooccurrence_weight" in prior.diagnostics:
        weight = prior.diagnostics["cooccurrence_weight"]
        pairs = f"they count, with a weight of {weight:g}" if weight else "held-out tasks gain nothing from them"
        return [
            "Rewards: the chance that a user chooses an item",
            f"Pairs of items that are often chosen together: {pairs}",
            *_time(prior, logs),
        ]
    gains = prior.diagnostics.get("gains")
    if gains is None:
        return []
    said = {
        "likelihood": f"Rewards: {prior.model.likelihood.describe()}",
        "sparsity": f"Features that matter: {_features_that_matter(prior)}",
        prior.representation: f"Shape: {_shape(prior, logs)}",
        "components": f"Mixture components: {_components(prior)}",
        "drift": f"Drift: {_drift(prior)}",
    }
    if logs.are_choices:  # Neither was looked for.
        del said[prior.representation], said["drift"]
    gained = {name: f"; held-out errors fall by {-np.expm1(-gain):.1%}" for name, gain in gains.items()}
    lines = [line + gained.get(name, "") for name, line in said.items()]
    if wild := prior.diagnostics.get("wild_tasks"):
        lines.append(f"Wild tasks: {wild:,} left out of the fit, as their rewards are far out and unlike the others'")
    if prior.model.random_effects:
        lines.append("Items: agents also learn each user's liking for single items, fastest for rare and new ones")
    return lines + _time(prior, logs)


def _time(prior: Prior, logs: TaskLogs) -> list[str]:
    time = (logs.source or logs).time
    if time is None or logs.are_choices or prior.schema is None or prior.schema.items is None:
        return []
    unit = "days" if is_dated(time) else "in the times' units"
    levels = f"they wander, with a half-life of {prior.half_life:.3g} {unit}; agents play those of the last row"
    periods = "some pay more than others, so items are compared within them" if prior.schema.has_periods else "alike"
    lines = [f"Items' levels: {levels if prior.half_life < np.inf else 'they never go stale, as far as the logs show'}"]
    return lines + [f"Periods: {periods}"] * (not prior.schema.is_implicit)


def _features_that_matter(prior: Prior) -> str:
    support = prior.diagnostics.get("support")
    if support is None:
        return "all are kept"
    return f"{len(support)} of {prior.dim} ({_some([_name(prior, at) for at in support])})"


def _shape(prior: Prior, logs: TaskLogs) -> str:
    expansion = prior.model.expansion
    if expansion is None:
        return "rewards are linear in the features"
    if isinstance(expansion.basis, Splines):
        names = [_name(prior, term.column) for term in expansion.basis.terms]
    else:
        names = _nonlinear_columns(prior, expansion, logs)
    return f"rewards are non-linear in {_some(names)} ({prior.representation})"


def _nonlinear_columns(prior: Prior, expansion: BasisExpansion, logs: TaskLogs) -> list[str]:
    """By how much the non-linear part of η changes when a column's features are taken from another row."""
    whole = merged(prior.model.components, prior.model.weights)
    loadings = np.column_stack([whole.mean, whole.factor])[prior.dim : -1]
    X = logs.features[:: 1 + logs.n_rows // SAMPLE_ARMS]
    others = np.random.default_rng(0).permutation(X)
    before = expansion(X)
    changes = {
        name: np.sum(((expansion(np.where(mask, others, X)) - before)[:, prior.dim : -1] @ loadings) ** 2)
        for name, mask in _features_by_column(prior).items()
    }
    least = LEAST_EFFECT * max(changes.values())
    return [name for name in sorted(changes, key=lambda name: -changes[name]) if changes[name] > least]


def _features_by_column(prior: Prior) -> dict[str, Mask]:
    """A product with a context counts as the context's."""
    schema = prior.schema
    if schema is None:
        columns = [_name(prior, at) for at in range(prior.dim)]
    else:
        columns = ["intercept"] * schema.intercept + [c.name for c in schema.columns for _ in range(c.width)]
        columns += [schema.items.name] * len(schema.items.feature_names) if schema.items else []
        columns += (
            [columns[at] for at in schema.crossing.context for _ in schema.crossing.partners] if schema.crossing else []
        )
        columns += ["the period"] * schema.has_periods
    return {name: np.array(columns) == name for name in dict.fromkeys(columns)}


def _name(prior: Prior, at: int) -> str:
    return prior.schema.feature_names[at] if prior.schema else f"x{at}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:MOST_LISTED]) + ", ..." * (len(names) > MOST_LISTED)


def _components(prior: Prior) -> str:
    count = prior.diagnostics["components"]
    return f"{count} ({', '.join(f'{weight:.0%}' for weight in prior.weights)})" if count > 1 else "one"


def _drift(prior: Prior) -> str:
    if not prior.drift:
        return "none found" if prior.diagnostics["ordered"] else "not looked for, since the rows have no time (--time)"
    half_life = np.log(0.25) / np.log1p(-(min(prior.drift, 0.999) ** 2))
    return f"{prior.drift:.2g}, so half of a preference is gone after {half_life:.0f} rows"
