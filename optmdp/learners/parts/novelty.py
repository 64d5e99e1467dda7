"""Bonuses that keep a learner trying what is new, until bad luck cannot have hidden a way on.

A learner that takes its unit from the losses met cannot know what lies behind a door that has not
yet opened. So it tries each pair and state a number of times, whatever that seems to cost.
"""

import numpy as np

from optmdp.algebra.matrices import ridge_inverse
from optmdp.arrays import Floats
from optmdp.learners.parts.history import History

NEW = 10.0  # the bonus of what was never tried, as a multiple of the losses' unit
PAIR_TRIES, STATE_TRIES = 1.5, 3.5


def patience(history: History, inverse: Floats) -> float:
    """The unit of the numbers of tries: 0 where no pair has led to two different states.

    It is H k^(1/4) over the number of directions met, so all tries take about k^(1/4) episodes.
    """
    _, _, successors, sizes = history.transitions.stored
    layers = len(successors)  # 1 if they pool their transitions
    rank = max(1.0, float(np.vdot(inverse[:layers], history.gram[:layers])))
    branching = min(1.0, int(sizes[:layers].sum()) / rank - 1)
    tries: float = branching * len(inverse) * history.episodes**0.25 / rank
    return tries if tries > 0.1 else 0.0


def of_pairs(history: History, patience: float) -> Floats:
    """The matrix (H, d, k) whose form is NEW / (1 + n / m)^4 at a pair that was tried n times."""
    m, width = PAIR_TRIES * patience, history.gram.shape[2]
    root = m * ridge_inverse(history.gram, m).reshape(-1, width, width)
    bonus = NEW * (np.linalg.matrix_power(root, 4) if width > 1 else np.square(root * root))
    bonus = bonus.reshape(history.gram.shape)
    bonus[-1] = 0  # nothing lies behind the last layer
    return np.asarray(bonus)


def of_states(widths: Floats, patience: float) -> Floats:
    """NEW exp(-n / m) as (H, S, 1). Each pair adds 1 / |phi|^2_{Lambda^-1} to its state's n."""
    tries = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
    return NEW * np.exp(tries @ np.full((widths.shape[2], 1), -1 / (STATE_TRIES * patience)))
