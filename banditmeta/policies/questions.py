"""What to ask a new user: the items whose rewards would tell most about which other items are best.

The rule is that of `inference.design`. Its targets are the items that may well be among the user's best.
"""

from functools import partial

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.inference.arms import Arms
from banditmeta.inference.design import best_questions, linearised
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.model.likelihoods import Choice
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.shortlist import ceilings_of

#: The targets are so many items with the highest upper bounds, at this many standard deviations.
TARGETS, ALPHA = 256, 1.0


def questions_for(
    belief: Posterior | Mixture, catalogue: CatalogueArms, k: int, excluded: Indices, among: Arms | None
) -> Indices:
    """Positions in `among` (K, d). Without it, in the catalogue: of the targets, and of as many of the widest items."""
    every = Arms(catalogue.features, np.arange(len(catalogue.features)))
    likely = _highest(ceilings_of(belief, ALPHA, catalogue)[0], excluded, TARGETS)
    if not len(likely):
        likely = every.numbers[:TARGETS]
    targets = linearised(belief, every[None, likely]).loadings[0]
    best = partial(best_questions, targets=targets, k=k, are_compared=isinstance(belief.likelihood, Choice))
    if among is not None:
        return best(linearised(belief, among[None]))
    widest = _highest(catalogue.under(belief.parts()[0][1].root)[0], excluded, max(TARGETS, k))
    asked = np.setdiff1d(np.append(likely, widest), excluded)
    return asked[best(linearised(belief, every[None, asked]))] if len(asked) else asked


def _highest(values: Array, excluded: Indices, count: int) -> Indices:
    values = values.copy()
    values[excluded] = -np.inf
    highest = np.argpartition(values, -count)[-count:] if count < len(values) else np.arange(len(values))
    return np.sort(highest[values[highest] > -np.inf])
