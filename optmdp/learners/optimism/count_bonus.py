"""Bonuses for pairs and states that have been tried only a few times.

A learner that takes its unit from the losses met cannot know how large a reward lies where it has
not yet been. So it tries each pair and state a number of times, whatever that seems to cost. Where
transitions are random it takes several tries to see all the states that a pair leads to.
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.parts.awaited import NO_TRY
from optmdp.learners.parts.history import History
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features

NEW = 10.0  # the bonus of what was never tried, as a multiple of the losses' unit


class CountBonus:
    """`inverse` is that of the history's Gram matrices, with a small ridge."""

    def __init__(self, history: History, inverse: Floats) -> None:
        self._history, self._inverse, self._tries = history, inverse, _patience(history, inverse)

    def of_pairs(self) -> Floats:
        """Matrices (H, d, k) whose form is NEW / (1 + n / m)^4 at a pair that was tried n times."""
        m, gram = 1.5 * self._tries, self._history.gram
        if not m:
            return np.zeros(gram.shape)
        width = gram.shape[2]
        root = m * ridge_inverse(gram, m).reshape(-1, width, width)
        bonus = NEW * (np.linalg.matrix_power(root, 4) if width > 1 else np.square(root * root))
        bonus = bonus.reshape(gram.shape)
        bonus[-1] = 0  # nothing lies behind the last layer
        return np.asarray(bonus)

    def of_states(self) -> Floats | float:
        """NEW exp(-n / m) as (H, S, 1). Each pair adds 1 / |phi|^2_inverse to its state's n."""
        m = 4 * self._tries
        if not m:
            return 0.0
        widths = self._history.states.squared_norm(self._inverse)
        tries = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
        return np.asarray(NEW * np.exp(tries @ np.full((widths.shape[2], 1), -1 / m)))

    def of_untried(self, tries: Floats | None = None) -> Floats:
        """Matrices whose form is H - 1 at a pair that was never tried, and about 0 at any other.

        That is the most that the other steps can cost, so no path is too dear to try once. It is
        for certain transitions, where the bonuses above are 0, and is 0 for others. `tries`
        is the Gram matrices of those that count, if not all do.
        """
        gram = self._history.gram if tries is None else tries
        if self._tries or len(gram) == 1:
            return np.zeros(gram.shape)
        return (len(gram) - 1) * NO_TRY * ridge_inverse(gram, NO_TRY)


def _patience(history: History, inverse: Floats) -> float:
    """The unit of the numbers of tries m, which is 0 until a pair has led to two different states.

    It is H k^(1/4) over the number of directions met, so all tries take about k^(1/4) episodes.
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
