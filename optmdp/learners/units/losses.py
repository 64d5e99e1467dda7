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

    least: Floats  # (H, 1), or (1, 1) if the layers share their losses
    spread: float = 1.0

    def least_to_go(self, horizon: int) -> Floats:
        """(H, 1): the sum of the least losses from each layer on."""
        return np.broadcast_to(self.least, (horizon, 1))[::-1].cumsum(axis=0)[::-1]


class LossUnits:
    """A loss y of layer h is shown as (y - level_h) / unit.

    The levels are the low ends of the losses' first fence, and the unit is its first width above 0.
    Before that, the confirmed losses all equal their levels and are shown as 0. So the unit can be
    chosen late, and nothing that a learner was shown needs converting. Layers that share their
    losses have one level, which keeps their loss vectors equal. If not `levelled`, all are 0.

    There are two fences. The first confirms a loss that is within one width of it. The second gives
    the scale and the clip, and asks one more witness of a high loss: a learner may try a dear pair
    again just to have it confirmed, and a pair that it then avoids must not set the scale.
    """

    def __init__(self, horizon: int, shared: bool, levelled: bool = True) -> None:
        layers = 1 if shared else horizon
        self._horizon, self._shared, self._levelled = horizon, shared, levelled
        self._extremes, self._witnesses, self._episodes = Extremes(layers), 0, 0
        self._confirming: Fence | None = None
        self._usual: Fence | None = None
        self._levels, self._unit = np.zeros((layers, 1)), 0.0
        self.scale = LossScale(np.zeros((layers, 1)))

    @property
    def has_fence(self) -> bool:
        return self._usual is not None

    def meet(self, losses: Floats) -> bool:
        """Take in the losses (H, n) of the latest episodes. False if no fence can have moved."""
        if not losses.size:
            return False
        self._episodes += losses.shape[1]
        least = greatest = losses.T
        if self._shared:
            least, greatest = losses.min(axis=0)[:, None], losses.max(axis=0)[:, None]
        low, high = least.min(axis=0), greatest.max(axis=0)
        if self._extremes.would_keep(low, high):
            self._extremes.meet(least, greatest)
        m, more = witnesses(self._episodes), witnesses(10 * self._episodes)
        if self._usual and self._usual.spans(low, high) and more == self._witnesses:
            return False
        if fence := self._extremes.fence(m, m):
            self._set_units(fence)
            self._set_scale(fence, self._extremes.fence(m, more) or fence)
            self._witnesses = more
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

        So a reward, when first seen, still outweighs the dearest path to it. Fewer episodes lie
        beyond a fence than it has witnesses, m, and each m that are clipped double its width. So
        whatever the sequence, all that is ever clipped is O(m) times the losses' whole range.
        """
        if self._usual is None:
            return np.zeros(losses.shape)
        width = self.scale.spread * self._unit
        low, high = self._usual.limits(self._horizon * width, width)
        within = losses.clip(low[:, None], high[:, None])
        # With no unit yet, a loss that differs from the others is shown as 1 above or below them.
        return self.exact(within) if self._unit else np.asarray(np.sign(losses - within))

    def _set_units(self, fence: Fence) -> None:
        if self._unit:
            return
        self._unit = float(fence.widths.max())
        if not self._levelled:  # equal losses are then not shown as 0, and need a unit at once
            self._unit = self._unit or float(abs(fence.low).max())
        elif self._confirming is None or not self._unit:
            self._levels = fence.low[:, None]

    def _set_scale(self, confirming: Fence, usual: Fence) -> None:
        self._confirming, self._usual = confirming, usual
        # Where nearly all losses are equal, the few others are the whole signal.
        if width := float(usual.widths.max() or confirming.widths.max()):
            self.scale.least, self.scale.spread = self.exact(usual.low[:, None]), width / self._unit
