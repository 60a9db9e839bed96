"""Policies: from a `Prior` to an agent that plays."""

from typing import Any

from banditmeta._support.files import FilePath
from banditmeta.inference.ball import Ball
from banditmeta.policies.agent import Agent
from banditmeta.policies.batch import BatchAgent
from banditmeta.policies.interface import Policy, Population, Setting, SharingPolicy
from banditmeta.policies.optimism import BayesUCB, Hedged, LinUCB
from banditmeta.policies.rules import (
    BayesGreedy,
    EpsilonGreedy,
    Greedy,
    InformationDirected,
    LinTS,
    OptimalDesign,
    Uniform,
)
from banditmeta.policies.saving import read_agent
from banditmeta.policies.scoring import ScoringRule

__all__ = [
    "Agent", "Ball", "BatchAgent", "BayesGreedy", "BayesUCB", "EpsilonGreedy", "Greedy", "Hedged",
    "InformationDirected", "LinTS", "LinUCB", "OptimalDesign", "Policy", "Population", "ScoringRule", "Setting",
    "SharingPolicy", "Uniform", "load_agent",
]  # fmt: skip

POLICIES: dict[str, type[ScoringRule[Any]]] = {
    policy.__name__: policy
    for policy in (
        Greedy,
        BayesGreedy,
        LinUCB,
        LinTS,
        EpsilonGreedy,
        Hedged,
        Uniform,
        OptimalDesign,
        BayesUCB,
        InformationDirected,
    )
}


def load_agent(path: FilePath) -> Agent:
    """Read what `Agent.save` wrote. The agent goes on exactly as the saved one would have."""
    agent: Agent = read_agent(path, POLICIES)
    return agent
