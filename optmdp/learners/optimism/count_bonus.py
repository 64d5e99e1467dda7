"""Bonuses that keep a learner trying what is new, until bad luck cannot have hidden a way on.

A learner that takes its unit from the losses met cannot know what lies behind a door that has not
yet opened. So it tries each pair and state a number of times, whatever that seems to cost.
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.parts.history import History
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features

NEW = 10.0  # the bonus of what was never tried, as a multiple of the losses' unit


def of_pairs(history: History, inverse: Floats) -> Floats:
    """The matrices (H, d, k) whose form is NEW / (1 + n / m)^4 at a pair that was tried n times."""
    m, width = 1.5 * _patience(history, inverse), inverse.shape[2]
    if not m:
        return np.zeros(inverse.shape)
    root = m * ridge_inverse(history.gram, m).reshape(-1, width, width)
    bonus = NEW * (np.linalg.matrix_power(root, 4) if width > 1 else np.square(root * root))
    bonus = bonus.reshape(inverse.shape)
    bonus[-1] = 0  # nothing lies behind the last layer
    return np.asarray(bonus)


def of_states(history: History, inverse: Floats) -> Floats | float:
    """NEW exp(-n / m) as (H, S, 1). Each pair adds 1 / |phi|^2_inverse to its state's n."""
    m = 4 * _patience(history, inverse)
    if not m:
        return 0.0
    widths = history.states.squared_norm(inverse)
    tries = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
    return np.asarray(NEW * np.exp(tries @ np.full((widths.shape[2], 1), -1 / m)))


def _patience(history: History, inverse: Floats) -> float:
    """The unit of the numbers of tries m, which is 0 until a pair has led to two different states.

    It is H k^(1/4) over the number of directions met, so all tries take about k^(1/4) episodes.
    `inverse` is that of the history's Gram matrices, with a small ridge.
    """
    mass, offsets, _, _ = history.transitions.stored
    if not mass.size:
        return 0.0
    inverses, horizon = inverse[: len(mass)], len(inverse)  # one layer, if they are pooled
    rank = max(1.0, float(np.vdot(inverses, history.gram[: len(mass)])))
    # The sum over all transitions of 1 - their fitted probability. The ridge adds a little.
    sums = Features(mass, offsets, np.ones(offsets.shape, bool), inverse.shape[1])
    misses = history.episodes * (horizon - 1) - float(sums.squared_norm(inverses).sum())
    branching = min(1.0, misses / rank - 0.05)
    tries: float = branching * horizon * history.episodes**0.25 / rank
    return tries if tries > 0.1 else 0.0
