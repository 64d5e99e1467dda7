"""Equations (7)-(9) as printed, and how far a candidate is from them."""

from dataclasses import dataclass
from math import log

import numpy as np

from optmdp.arrays import Floats


def paper_radius(dimension: int, episodes: int, delta: float = 0.05) -> float:
    """The right side of (9)."""
    return float(16 * dimension**2.5 * log(18 * dimension**1.5 * max(episodes, 1) / delta))


@dataclass(frozen=True, eq=False)
class Check:
    """A candidate put into the printed equations. Each array starts with the policy axis, N."""

    distribution: Floats  # (N, H): the distance from (7), from [0, 1] and from the given mu_1
    flow: Floats  # (N, H - 1, F): the left side of (8)
    excess: Floats  # (N, H - 1, F): the left side of (9)
    length: Floats  # (N, H - 1, F): |xi| over the ball's radius

    @property
    def slack(self) -> Floats:
        """Each policy's largest excess: the least radius at which (9) holds."""
        return np.asarray(self.excess.max(axis=(1, 2), initial=0.0))

    def violations(self, radius: float, zeta: float, rounding: float) -> dict[str, float]:
        """By how much each constraint is missed, with (9) as a share of its radius."""
        return {
            "(7)": float(self.distribution.max()),
            "(8)": float(self.flow.max(initial=0.0) - zeta - rounding),
            "(9)": float((self.slack.max() - radius) / max(radius, 1)),
            "ball": float(self.length.max(initial=0.0) - 1 - rounding),
        }
