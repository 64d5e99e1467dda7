"""How much a choice can matter, by a measure that a few very dear pairs do not move."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.tracker.kalman import VAGUE
from optmdp.mdp import Features

DEAR = 20.0  # an excess is dear past this many times their lowest decile, or the forecasts' error


class Stakes(NamedTuple):
    """A pair's excess is its mean loss less the least in its layer."""

    unit: float  # the greatest excess that is not dear; the losses' spread if less, or if all are 0
    path: float  # the sum over the layers of that, in units: the most that an ordinary path costs
    excess: Floats  # e (L, d): the pair with the feature phi has the excess phi' e

    @classmethod
    def of(cls, states: Features, theta: Floats, error: float, spread: float) -> "Stakes":
        """For loss vectors (L, d) that are known up to `error`, and losses of this `spread`."""
        means = states.dot(theta).reshape(len(theta), -1)
        real = states.available.reshape(means.shape)
        least = means.min(axis=1, where=real, initial=np.inf, keepdims=True)
        excess = (means - least) * real
        # The prior shrinks a mean by about 1 / VAGUE of itself, which must not break a tie.
        gaps = excess[excess > 10 / VAGUE * abs(least) + 1e-12 * spread]
        if len(gaps):
            decile = np.partition(gaps, len(gaps) // 10)[len(gaps) // 10]
            ordinary = excess <= DEAR * max(decile, error)
            ranges = excess.max(axis=1, where=ordinary, initial=0).clip(max=spread)
        else:
            ranges = np.full(len(theta), spread)
        unit = float(ranges.max())
        return cls(unit, float(ranges.sum()) / unit, theta - least * states.constant_fit)
