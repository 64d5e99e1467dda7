"""The size of the losses that a learner has met, which is the unit of its steps and bonuses."""

import math
from typing import Any

import numpy as np

from optmdp.arrays import Floats

_KEPT = 16  # more than are ever left out
_ROUNDING = 1e-13
_APART, _FAR_APART = 3.0, 50.0  # the range of all layers' losses, over that of the widest layer


class LossScale:
    """Losses lie from `least` to `least + spread`, bar a few. Until it is shown any, in [0, 1].

    The episode with the greatest loss and the one with the least are left out from the hundredth
    on, and one more of each with every power of ten. So a lone spike sets no unit, and recurring
    ones do. That concerns the unit alone: the losses themselves are never changed.
    """

    def __init__(self) -> None:
        self.least, self.spread = 0.0, 1.0
        self._episodes, self._guessed, self._conversion = 0, True, 1.0
        self._greatest = self._negated_least = np.empty(0)  # of the episodes, in falling order

    def meet(self, losses: Floats) -> None:
        """Take in the losses (H, n) of some episodes."""
        self._episodes += losses.shape[1]
        if len(self._greatest) < _KEPT or losses.max() > self._greatest[-1]:
            self._greatest = _largest(self._greatest, losses.max(axis=0))
        if len(self._negated_least) < _KEPT or -losses.min() > self._negated_least[-1]:
            self._negated_least = _largest(self._negated_least, -losses.min(axis=0))

        # Where nearly all losses are equal, the few others are the whole signal.
        for skipped in max(0, int(math.log10(self._episodes)) - 1), 0:
            low, high = -float(self._negated_least[skipped]), float(self._greatest[skipped])
            if high - low > _ROUNDING * abs(high):
                break
        equal = high - low <= _ROUNDING * abs(high)
        spread = (abs(low) or 1.0) if equal else high - low
        if self._guessed or spread < self.spread:
            self._conversion *= spread / self.spread
        self.least, self.spread, self._guessed = low, spread, equal

    def keep(self, bonus: Any) -> Any:
        """A bonus that is given now, in units of the spread, in the form in which to add it up."""
        return self.spread / self._conversion * bonus

    def worth(self, kept: Any) -> Any:
        """A sum of kept bonuses, in the losses' units.

        They shrink with the spread, which then was too large. They do not grow with it: they made
        up for the errors of smaller losses, and would outweigh all that those have taught.
        """
        return self._conversion * kept


def layer_levels(losses: Floats) -> Floats | None:
    """Each layer's least loss (H, 1), if the gaps between layers would dwarf those within them.

    A cost that every policy pays, as at the end or under a discount, must not set the unit. A layer
    whose losses (H, n) have not varied yet may hide a prize as large as its gap, which must then be
    wider still to be taken off.
    """
    ranges = np.ptp(losses, axis=1)  # the first layer's may be 0 for want of a second state
    varied = ranges > _ROUNDING * abs(losses).max()
    apart = np.ptp(losses) > (_APART if varied[1:].all() else _FAR_APART) * ranges.max()
    return losses.min(axis=1, keepdims=True) if apart and varied.any() else None


def _largest(kept: Floats, new: Floats) -> Floats:
    return np.sort(np.concatenate([kept, new]))[: -_KEPT - 1 : -1]
