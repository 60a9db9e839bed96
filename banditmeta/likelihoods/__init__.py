"""How a reward y depends on the one number η = xᵀw. A new family is a file here, and a line in `LIKELIHOODS`."""

from banditmeta._checks import Array
from banditmeta.likelihoods.bernoulli import Bernoulli
from banditmeta.likelihoods.interface import Likelihood
from banditmeta.likelihoods.normal import Normal
from banditmeta.likelihoods.student import StudentT

__all__ = ["LIKELIHOODS", "Bernoulli", "Likelihood", "Normal", "StudentT", "simplest_likelihood"]

#: By name, simplest first. `Auto` tries them in this order.
LIKELIHOODS: dict[str, type[Likelihood]] = {
    Normal.name: Normal,
    StudentT.name: StudentT,
    Bernoulli.name: Bernoulli,
}


def simplest_likelihood(rewards: Array) -> Likelihood:
    """The family that holds every law of such rewards, if there is one, and otherwise the normal."""
    exhaustive = (family() for family in LIKELIHOODS.values() if family.is_exhaustive)
    return next((own for own in exhaustive if own.admits(rewards).all()), Normal())
