"""Policies: from a `Prior` to an agent that plays."""

from typing import Any

import numpy as np

from banditmeta._checks import as_array
from banditmeta._files import FilePath, load_document
from banditmeta.policies.agent import Agent, BatchAgent, Rule
from banditmeta.policies.bayes_greedy import BayesGreedy
from banditmeta.policies.epsilon_greedy import EpsilonGreedy
from banditmeta.policies.greedy import Greedy
from banditmeta.policies.hedged import Hedged
from banditmeta.policies.interface import Policy
from banditmeta.policies.lin_ts import LinTS
from banditmeta.policies.lin_ucb import LinUCB
from banditmeta.policies.uniform import Uniform
from banditmeta.prior import Prior

__all__ = [
    "Agent", "BatchAgent", "BayesGreedy", "EpsilonGreedy", "Greedy", "Hedged", "LinTS", "LinUCB", "Policy",
    "Rule", "Uniform", "load_agent",
]  # fmt: skip

POLICIES: dict[str, type[Rule[Any]]] = {
    policy.__name__: policy for policy in (Greedy, BayesGreedy, LinUCB, LinTS, EpsilonGreedy, Hedged, Uniform)
}


def load_agent(path: FilePath) -> Agent:
    """Read what `Agent.save` wrote. The agent goes on exactly as the saved one would have."""
    return load_document("agent", path, _restore)


def _restore(body: dict[str, Any]) -> Agent:
    bits = getattr(np.random, body["generator"]["bit_generator"])
    if not issubclass(bits, np.random.BitGenerator):
        raise ValueError("its generator is unknown")
    rng = np.random.Generator(bits())
    rng.bit_generator.state = body["generator"]
    policy = POLICIES[body["policy"]["name"]](**body["policy"]["settings"])
    agent = policy.start(Prior._from_document(body["prior"]), rng=rng)
    for name, array in agent._belief.state().items():
        if array.size:  # JSON loses the shape of an empty array.
            array[...] = as_array(name, body["state"][name], *array.shape)
    return agent
