"""How a reward y depends on the linear predictor η. A new family is a file here, and a line in `LIKELIHOODS`."""

from banditmeta._support.checks import Array
from banditmeta.model.likelihoods.amount import Amount
from banditmeta.model.likelihoods.bernoulli import Bernoulli
from banditmeta.model.likelihoods.choice import Choice
from banditmeta.model.likelihoods.count import Count
from banditmeta.model.likelihoods.interface import Likelihood
from banditmeta.model.likelihoods.normal import Normal
from banditmeta.model.likelihoods.ordinal import Ordinal
from banditmeta.model.likelihoods.student import StudentT

__all__ = [
    "LIKELIHOODS", "Amount", "Bernoulli", "Choice", "Count", "Likelihood", "Normal", "Ordinal",
    "StudentT", "usual_likelihood",
]  # fmt: skip

#: By name. `Auto` tries them in this order.
LIKELIHOODS: dict[str, type[Likelihood]] = {
    Normal.name: Normal,
    StudentT.name: StudentT,
    Bernoulli.name: Bernoulli,
    Ordinal.name: Ordinal,
    Count.name: Count,
    Amount.name: Amount,
    Choice.name: Choice,
}


def usual_likelihood(rewards: Array) -> Likelihood:
    """The family that such rewards start with."""
    usual = (family for family in LIKELIHOODS.values() if family.is_usual_for(rewards))
    return next(usual, Normal).for_rewards(rewards)
