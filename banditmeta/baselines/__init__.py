"""Published algorithms, as populations. Each follows a summary of its paper, and says where it departs from it."""

from typing import Any

from banditmeta.baselines.base import Baseline as Baseline
from banditmeta.baselines.briefing import Briefing, MixtureBriefing
from banditmeta.baselines.clustering import CLUB, MixTS
from banditmeta.baselines.committing import BOSS, E2TC, PEGE, SeqRepL
from banditmeta.baselines.dueling import CoLSTIM
from banditmeta.baselines.hierarchical import MTTS, AdaTS, HierTS, MetaTS
from banditmeta.baselines.logistic import GLMTS, GLMUCB
from banditmeta.baselines.low_rank import AltGDMin, MLinGreedy, TraceNormBandit
from banditmeta.baselines.optimistic import OFUL, BiasedOFUL

__all__ = [
    "BOSS", "CLUB", "E2TC", "GLMTS", "GLMUCB", "MTTS", "OFUL", "PEGE", "AdaTS", "AltGDMin", "BiasedOFUL", "Briefing",
    "CoLSTIM", "HierTS", "MLinGreedy", "MetaTS", "MixTS", "MixtureBriefing", "SeqRepL", "TraceNormBandit",
]  # fmt: skip

_ON_ARMS = OFUL, BiasedOFUL, TraceNormBandit, MLinGreedy, AltGDMin, CLUB, MetaTS, AdaTS, HierTS, MTTS, MixTS
BASELINES: dict[str, type[Any]] = {
    policy.__name__: policy for policy in (*_ON_ARMS, GLMUCB, GLMTS, CoLSTIM, PEGE, SeqRepL, BOSS, E2TC)
}
