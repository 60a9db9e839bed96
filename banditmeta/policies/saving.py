"""An agent as a file: its policy, its prior, its belief's arrays and its generator."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from banditmeta._checks import as_array, is_built_in
from banditmeta._files import FilePath, load_document, save_document
from banditmeta.prior import Prior


def write_agent(path: FilePath, agent: Any) -> None:
    name = type(agent.policy).__name__
    if not is_built_in(agent.policy):
        raise ValueError(f"only agents of built-in policies can be saved, and {name} is not one")
    body: dict[str, Any] = {
        "policy": {"name": name, "settings": asdict(agent.policy)},
        "prior": agent.prior.document(),
        "profile": agent.profiles,
        "state": agent.belief.state(),
        "tallies": [tally.document() for tally in agent.belief.tallies()],
        "generator": agent.rng.bit_generator.state,
    }
    save_document("agent", body, path)


def read_agent(path: FilePath, policies: Mapping[str, Callable[..., Any]]) -> Any:
    def restore(body: dict[str, Any]) -> Any:
        name, settings = body["policy"]["name"], body["policy"]["settings"]
        if name == "Uniform" and body["version"] < 4:
            settings = {"learns": False}
        policy = policies[name](**settings)
        prior = Prior.from_document(body["prior"])
        rng = _generator(body["generator"])
        agent = policy.start(prior, rng=rng, profile=body.get("profile"))
        state = _hedged_of_version_1(body["state"], agent.prior) if "log_odds" in body["state"] else body["state"]
        for name, array in agent.belief.state().items():
            # An older `Hedged` agent keeps its belief, and gathers the experience for its bonus from here on.
            is_newer = name.startswith("experience") and body["version"] < 3
            if array.size and not is_newer:  # JSON loses the shape of an empty array.
                array[...] = as_array(name, state[name], *array.shape)
        for tally, stored in zip(agent.belief.tallies(), body.get("tallies", ()), strict=True):
            tally.restore(stored)
        return agent

    return load_document("agent", path, restore)


def _hedged_of_version_1(state: dict[str, Any], prior: Prior) -> dict[str, Any]:
    """Its second posterior came from another prior. The matrix and the noise are all that is left of that."""
    return {
        "posterior 0": state["learned"],
        "posterior 1": state["broad"],
        "log_weights": -np.logaddexp(0, np.outer([1, -1], as_array("log_odds", state["log_odds"], 1))),
        "noises": [prior.noise] * 2,
    }


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = getattr(np.random, state["bit_generator"])
    if not issubclass(bits, np.random.BitGenerator):
        raise ValueError("its generator is unknown")
    rng = np.random.Generator(bits())
    rng.bit_generator.state = state
    return rng
