"""The one rule for when tasks' gains show a real difference."""

import numpy as np

from banditmeta._support.checks import Array


def is_clear_gain(gains: Array, margin: float) -> bool:
    """Whether they add up to `margin` standard errors. At a margin of 1, a toss-up passes one time in six.

    Between equal models a gain is as likely as a loss of its size, so the losses alone tell the standard error. One
    task with a huge gain, as from a wild reward, then does not hide the win behind its own variance.
    """
    losses = np.minimum(gains, 0)
    return is_clear_total(gains.sum(), float(losses @ losses), margin)


def is_clear_total(total: float, squared_losses: float, margin: float) -> bool:
    """The same from running sums."""
    return bool(total > margin * np.sqrt(2 * squared_losses))
