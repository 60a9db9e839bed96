"""How a reward y depends on the one number η = xᵀw. A new family is a file here, and a line in `LIKELIHOODS`."""

from banditmeta._checks import Array
from banditmeta.likelihoods.amount import Amount
from banditmeta.likelihoods.bernoulli import Bernoulli
from banditmeta.likelihoods.count import Count
from banditmeta.likelihoods.interface import Likelihood
from banditmeta.likelihoods.normal import Normal
from banditmeta.likelihoods.ordinal import Ordinal
from banditmeta.likelihoods.student import StudentT

__all__ = [
    "LIKELIHOODS", "Amount", "Bernoulli", "Count", "Likelihood", "Normal", "Ordinal", "StudentT", "usual_likelihood",
]  # fmt: skip

#: By name. `Auto` tries them in this order.
LIKELIHOODS: dict[str, type[Likelihood]] = {
    Normal.name: Normal,
    StudentT.name: StudentT,
    Bernoulli.name: Bernoulli,
    Ordinal.name: Ordinal,
    Count.name: Count,
    Amount.name: Amount,
}


def usual_likelihood(rewards: Array) -> Likelihood:
    """The family that such rewards start with."""
    usual = (family for family in LIKELIHOODS.values() if family.is_usual_for(rewards))
    return next(usual, Normal).for_rewards(rewards)
