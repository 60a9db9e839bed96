"""Judging on logs, without a simulator."""

from banditmeta.evaluation.estimates import Evaluation
from banditmeta.evaluation.off_policy import evaluate
from banditmeta.evaluation.rules import Rule

__all__ = ["Evaluation", "Rule", "evaluate"]
