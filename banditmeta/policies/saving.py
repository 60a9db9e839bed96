"""An agent as a file: its policy, its prior, its belief's arrays and its generator."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from banditmeta._support.checks import as_array, check_number, is_built_in
from banditmeta._support.files import FilePath, load_document, save_document
from banditmeta.model.prior import Prior
from banditmeta.model.storage import check_leaves

HORIZONS = "horizon", "later_rounds"


def write_agent(path: FilePath, agent: Any) -> None:
    name = type(agent.policy).__name__
    if not is_built_in(agent.policy):
        raise ValueError(f"only agents of built-in policies can be saved, and {name} is not one")
    profile = np.zeros(0) if agent.profiles is None else agent.profiles[0]
    body: dict[str, Any] = {
        "policy": {"name": getattr(agent.policy, "saved_as", name), "settings": asdict(agent.policy)},
        "prior": agent.prior.document(),
        "profile": np.nan_to_num(profile),
        "unknown_fields": np.flatnonzero(np.isnan(profile)),
        "state": agent.belief.state(),
        "noises": [posterior.noise for posterior in _components(agent)],
        "item_statistics": [statistics.document() for statistics in agent.belief.item_statistics()],
        "generator": agent.rng.bit_generator.state,
    }
    save_document("agent", body | {name: rounds for name in HORIZONS if (rounds := getattr(agent, name))}, path)


def read_agent(path: FilePath, policies: Mapping[str, Callable[..., Any]]) -> Any:
    def restore(body: dict[str, Any]) -> Any:
        version = body["version"]
        prior = Prior.from_document(body["prior"], version)
        body = _migrated(body, prior) if version < 4 else body
        check_leaves(body | {"prior": {}}, "$")
        policy = policies[body["policy"]["name"]](**body["policy"]["settings"])
        profile = as_array("profile", body["profile"], "p").copy()
        profile[body["unknown_fields"]] = np.nan
        agent = policy.start(
            prior, profile=profile if len(profile) else None, **{name: body.get(name) for name in HORIZONS}
        )
        agent.rng = _generator(body["generator"])
        for name, array in agent.belief.state().items():
            # An older `Hedged` agent keeps its belief, and gathers the experience for its bonus from here on.
            is_newer = version < {"experience": 3, "recent": 5}.get(name.split()[0], 0)
            if array.size and not is_newer:  # JSON loses the shape of an empty array.
                array[...] = as_array(name, body["state"][name], *array.shape)
        for posterior, noise in zip(_components(agent), body["noises"], strict=version > 1):
            check_number("noises", noise, strict=True)
            posterior.noise = noise
        for statistics, stored in zip(agent.belief.item_statistics(), body["item_statistics"], strict=True):
            statistics.restore(stored)
        return agent

    return load_document("agent", path, restore)


def _components(agent: Any) -> list[Any]:
    """The posteriors of a mixture."""
    return list(getattr(agent.belief, "posteriors", ()))


def _migrated(old: dict[str, Any], prior: Prior) -> dict[str, Any]:
    """From version 1, 2 or 3."""
    state = {name.replace("luck", "perturbation"): array for name, array in old["state"].items()}
    if "log_odds" in state:  # Version 1 of `Hedged`, whose second posterior had the first one's noise.
        state = {
            "posterior 0": state["learned"],
            "posterior 1": state["broad"],
            "log_weights": -np.logaddexp(0, np.outer([1, -1], as_array("log_odds", state["log_odds"], 1))),
            "noises": [prior.noise] * 2,
        }
    return {
        "policy": old["policy"] | ({"settings": {"learns": False}} if old["policy"]["name"] == "Uniform" else {}),
        "profile": np.ravel(old.get("profile") or []),
        "unknown_fields": [],
        "noises": state.pop("noises", []),
        "state": state,
        "item_statistics": [{"sites": s["sites"], "item_to_item": s["lifts"]} for s in old.get("tallies", ())],
        "generator": old["generator"],
    }


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = getattr(np.random, state["bit_generator"])
    if not issubclass(bits, np.random.BitGenerator):
        raise ValueError("its generator is unknown")
    rng = np.random.Generator(bits())
    rng.bit_generator.state = state
    return rng
