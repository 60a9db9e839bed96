"""The one rule for when tasks' gains show a real difference."""

import numpy as np

from banditmeta._checks import Array

#: In standard errors. A toss-up passes one time in six, or in three with very few tasks. That is enough, since only
#: what already shows a gain on its own tasks comes before the judge.
MARGIN = 1.0


def is_clear_gain(gains: Array) -> bool:
    """Whether they add up to `MARGIN` standard errors.

    Between equal models a gain is as likely as a loss of its size, so the losses alone tell the standard error. One
    task with a huge gain, as from a wild reward, then does not hide the win behind its own variance.
    """
    losses = np.minimum(gains, 0)
    return bool(gains.sum() > MARGIN * np.sqrt(2 * losses @ losses))
