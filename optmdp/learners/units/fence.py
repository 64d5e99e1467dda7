"""The range that values have shown more than once, by which a wild one is told."""

import math
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.mdp import Features

_KEPT = 16  # more witnesses than any run needs
_ROUNDING = 1e-13  # relative to the values' size


def witnesses(episodes: int) -> int:
    """How many of a run's episodes must reach a value before it is believed."""
    return max(2, int(math.log10(episodes)))


class Fence(NamedTuple):
    """A range for each of c quantities. A value more than a margin beyond it is wild."""

    low: Floats
    high: Floats

    @property
    def widths(self) -> Floats:
        """0 where the ends differ only by rounding."""
        return np.where(self.high - self.low > self._rounding, self.high - self.low, 0)

    def spans(self, least: Floats, greatest: Floats) -> bool:
        return not ((least < self.low) | (self.high < greatest)).any()

    def limits(self, below: Floats | float, above: Floats | float) -> tuple[Floats, Floats]:
        """The range with these margins."""
        rounding = self._rounding
        return self.low - below - rounding, self.high + above + rounding

    def admits(self, values: Floats, margins: Floats | float) -> Bools:
        """Whether no value in each row of (..., c) is wild."""
        low, high = self.limits(margins, margins)
        return np.asarray(((low <= values) & (values <= high)).all(axis=-1))

    @property
    def _rounding(self) -> Floats:
        return np.asarray(_ROUNDING * np.maximum(abs(self.low), abs(self.high)))


class Extremes:
    """For each of c quantities, its values in the episodes that took it lowest and highest."""

    def __init__(self, count: int) -> None:
        self._least = self._greatest = np.empty((0, count))  # from the most extreme one inwards

    def would_keep(self, least: Floats, greatest: Floats) -> bool:
        """Whether episodes that reach these values (c,) could change anything. A quick test."""
        full = len(self._least) == _KEPT
        return not (full and Fence(self._least[-1], self._greatest[-1]).spans(least, greatest))

    def meet(self, least: Floats, greatest: Floats) -> None:
        """Take in the extremes (n, c) of some episodes."""
        self._least = np.sort(np.vstack([self._least, least]), axis=0)[:_KEPT]
        self._greatest = -np.sort(-np.vstack([self._greatest, greatest]), axis=0)[:_KEPT]

    def meet_states(self, states: Features) -> None:
        """Take in each column of the features (H, n, A) that n episodes showed."""
        values, real = states.dense(), states.available[..., None]
        least = values.min(axis=(0, 2), where=real, initial=np.inf)
        self.meet(least, values.max(axis=(0, 2), where=real, initial=-np.inf))

    def fence(self, below: int, above: int) -> Fence | None:
        """From the episode that is `below`-th from the bottom to the `above`-th from the top.

        The more extreme ones do not move it. It is None until there are enough episodes to leave
        some between its ends: of the first two, either may be the wild one.
        """
        if len(self._least) < min(below + above - 1, _KEPT):
            return None
        return Fence(self._least[below - 1], self._greatest[above - 1])
