"""Losses without their units: less a level for each layer, and divided by their first range."""

from dataclasses import dataclass

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.learners.units.fence import Extremes, Fence, witnesses


@dataclass
class LossScale:
    """Layer h's losses, as a learner sees them, lie from least[h] to least[h] + spread, bar a few.

    The spread starts at 1. It is the unit of a learner's steps and bonuses.
    """

    least: Floats  # (H, 1), or (1, 1) for all layers
    spread: float = 1.0


class LossUnits:
    """A loss y of layer h is shown as (y - level_h) / unit.

    The levels are the low ends of the losses' first fence, and the unit is its first width. Until
    it has one, every loss within it is 0 in any unit, so neither choice changes what was shown.
    Layers that share their losses have one level, which keeps their loss vectors equal. Unless
    `levelled`, the levels are 0.

    A loss is confirmed if it is within one width of the fence of m witnesses. A learner may try a
    dear pair m times just to have its loss confirmed, and that pair must not set the scale for all
    the others. So the scale, and the clip, come from a fence with a witness for each digit of k.
    """

    def __init__(self, horizon: int, shared: bool, levelled: bool = True) -> None:
        layers = 1 if shared else horizon
        self._horizon, self._shared, self._extremes = horizon, shared, Extremes(layers)
        self._levelled = levelled
        self._confirming: Fence | None = None
        self._usual: Fence | None = None
        self._digits, self._levels, self._unit = 0, np.zeros((layers, 1)), 0.0
        self.scale = LossScale(np.zeros((layers, 1)))

    def meet(self, losses: Floats, episodes: int) -> bool:
        """Take in the losses (H, n) of the latest episodes. False if no fence can have moved."""
        least = greatest = losses.T
        if self._shared:
            least, greatest = losses.min(axis=0)[:, None], losses.max(axis=0)[:, None]
        low, high, digits = least.min(axis=0), greatest.max(axis=0), len(str(episodes))
        if self._extremes.would_keep(low, high):
            self._extremes.meet(least, greatest)
        if self._usual and self._usual.spans(low, high) and digits == self._digits:
            return False
        if fence := self._extremes.fence(witnesses(episodes)):
            self._measure(fence, self._extremes.fence(max(2, digits)) or fence)
            self._digits = digits
        return True

    def admits(self, losses: Floats) -> Bools:
        """Whether each episode's losses are confirmed."""
        if (fence := self._confirming) is None:
            return np.zeros(losses.shape[1], bool)
        return fence.admits(losses.T, fence.widths.max())

    def exact(self, losses: Floats) -> Floats:
        return (losses - self._levels) / self._unit if self._unit else np.zeros(losses.shape)

    def clipped(self, losses: Floats) -> Floats:
        """At one spread above the usual losses, and at H below them.

        A rare reward, when first seen, must still outweigh the dearest path to it. Whatever the
        sequence, at most m episodes lie beyond each end of a fence of m witnesses, so all that is
        ever clipped is a few times m H the whole range: recurring losses count in full.
        """
        if self._usual is None:
            return np.zeros(losses.shape)
        width = self.scale.spread * self._unit
        low, high = self._usual.limits(self._horizon * width, width)
        within = losses.clip(low[:, None], high[:, None])
        # A loss that is the first to differ is its own unit.
        return self.exact(within) if self._unit else np.asarray(np.sign(losses - within))

    def _measure(self, confirming: Fence, usual: Fence) -> None:
        width = float(confirming.widths.max())
        if not self._levelled:
            self._unit = self._unit or width or float(abs(confirming.low).max())
        elif self._confirming is None or not (self._unit or width):
            self._levels = confirming.low[:, None]
        self._confirming, self._usual, self._unit = confirming, usual, self._unit or width
        # Where nearly all losses are equal, the few others are the whole signal.
        if width := float(usual.widths.max()) or width:
            self.scale.least = self.exact(usual.low[:, None])
            self.scale.spread = width / self._unit
