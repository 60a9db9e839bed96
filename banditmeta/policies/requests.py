"""What an agent is given, in the user's own terms, as arrays. Plain arrays never load pandas."""

from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, as_array, tell
from banditmeta.data.columns import fold, names_of
from banditmeta.model.prior import Prior


def has_names(value: Any) -> bool:
    """Whether it is a frame, a row, a dict, a named tuple or a record array, or a list of rows."""
    first = value[0] if type(value) in (list, tuple) and value else value
    named = hasattr(first, "keys") or hasattr(first, "columns") or hasattr(first, "_fields")
    return named or bool(getattr(getattr(first, "dtype", None), "names", None))


def is_column(value: Any) -> bool:
    """Whether it is a pandas series of values. One with labels for an index is a row."""
    return getattr(value, "ndim", 0) == 1 and hasattr(value, "keys") and value.keys().inferred_type != "string"


def are_ids(value: Any, column: str, *, one: bool) -> bool:
    """One id, or a list of them. In place of `one` id, any list is a row of features."""
    if getattr(value, "ndim", 0) == 1 and hasattr(value, "keys"):
        return not one and (is_column(value) or fold(value.name) == fold(column))
    return not has_names(value) and np.ndim(value) == (0 if one else 1)


def as_rows(items: Any) -> Any:
    """One id or one row as a list of it, a set as a list, and any others as they are."""
    if isinstance(items, set | frozenset):
        return sorted(items, key=str)
    if has_names(items):
        is_row = not isinstance(items, list | tuple) and getattr(items, "ndim", 0) < 2 and not hasattr(items, "columns")
        holds_many = is_column(items) or (isinstance(items, dict) and any(map(np.ndim, items.values())))
        return [dict(items)] if is_row and not holds_many else items
    is_vector = np.ndim(items) == 1 and np.asarray(items).dtype.kind == "f" and (np.asarray(items) % 1).any()
    return [items] if is_vector or not np.ndim(items) else items


def encoded_rows(prior: Prior, value: Any, name: str, *, one: bool = False) -> tuple[Any, Indices | None]:
    """Named columns or item ids as features, (K, d) or `one` row (d,), with their items' numbers if they have any.

    Anything else is returned as it is.
    """
    if hasattr(type(value), "toarray"):
        value = value.toarray()
        return value[0] if one and value.shape[:-1] == (1,) else value, None
    schema = prior.schema
    if schema is None:
        return value, None
    if schema.items and are_ids(value, schema.items.name, one=one):
        if schema.columns:
            needed = ", ".join(column.name for column in schema.columns)
            raise ValueError(f"{name}: an id is not enough; give rows that also have {needed}")
        value = {schema.items.name: [value] if one else np.asarray(value) if hasattr(value, "dtype") else list(value)}
    if not has_names(value):
        return value, None
    from banditmeta.io.frames.arms import encode_with_items

    features, items = encode_with_items(value, schema, name)
    for at in () if schema.intercept else np.flatnonzero(prior.constant_features)[:1]:
        if prior.feature_mean is not None and not np.allclose(features[:, at], usual := prior.feature_mean[at]):
            tell(f"{schema.feature_names[at]!r} was always {usual:g} in the logs, so it holds the rewards' level")
    return features[0] if one and len(features) == 1 else features, items


def encoded_profiles(prior: Prior, profiles: Any, n_tasks: int) -> Array | None:
    """(n_tasks, p) with NaN for an unknown field, or None if there are none that the prior can use."""
    if profiles is None or not isinstance(prior, Prior) or (isinstance(profiles, dict) and not profiles):
        return None
    if prior.profile_mean is None:
        tell("the profile changes nothing: this prior was not fitted with profiles, by EmpiricalBayes or Auto")
        return None
    if prior.schema is not None and prior.schema.profile and has_names(profiles):
        from banditmeta.io.frames.arms import encode_fields

        profiles = encode_fields(profiles, prior.schema.profile, np.full_like(prior.profile_mean, np.nan), "profile")
    elif has_names(profiles):
        raise ValueError("this prior's profiles have no names; give the profile as an array")
    profiles = np.atleast_2d(profiles)
    unknown = profiles != profiles
    known = as_array(
        "profile", np.where(unknown, 0, profiles) if unknown.any() else profiles, n_tasks, len(prior.profile_mean)
    )
    return np.where(unknown, np.nan, known)


def encoded_context(prior: Prior, context: Any) -> Array:
    """The features that are a row's own and not its item's. What `context` leaves out is the logs' average."""
    assert prior.schema is not None
    schema = prior.schema
    start = int(prior.schema.intercept)
    width = start + len(names_of(schema.columns))
    features = np.zeros(width) if prior.feature_mean is None else prior.feature_mean[:width].copy()
    features[:start] = 1
    if context is not None:
        if not has_names(context):
            raise ValueError("context must have its fields by name, as a dict or a row does")
        from banditmeta.io.frames.arms import encode_context

        features[start:] = as_array("context", encode_context(context, schema, features[start:]), 1, "q")[0]
    return features


def checked_rewards(prior: Prior, name: str, rewards: Any, *shape: int) -> Array:
    """Other rewards than the logs' may come where the likelihood was only chosen. They count as the nearest it has."""
    y = as_array(name, rewards, *shape)
    likelihood = prior.model.likelihood
    low, high = likelihood.bounds
    outside = y[(y < low) | (y > high)]
    if not outside.size:
        return y
    fault = f"under this prior ({prior.likelihood}) a reward is from {low:g} to {high:g}, not {outside[0]:g}"
    if likelihood.is_exhaustive:
        liked = prior.schema and prior.schema.liked
        raise ValueError(fault if liked is None else f"{fault}; give the items rated {liked:g} or more, and no rewards")
    tell(f"{fault}; it counts as {np.clip(outside[0], low, high):g}")
    return np.asarray(y.clip(low, high))
