"""The units of losses: how they were made from rewards, and their range."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.linalg.features import Features
from optmdp.linalg.layers import stored
from optmdp.mdp.checks import TOLERANCE


class RewardScale(NamedTuple):
    """How a source's rewards became losses: loss = (best - reward) / spread."""

    best: float
    spread: float

    @classmethod
    def of(cls, rewards: Floats) -> "RewardScale":
        return cls(float(rewards.max()), float(np.ptp(rewards)) or 1.0)

    def losses(self, rewards: Floats) -> Floats:
        return (self.best - rewards) / self.spread

    def total_reward(self, total_loss: float, steps: int) -> float:
        return steps * self.best - self.spread * total_loss


class LossRange(NamedTuple):
    """What the paper's 0 and 1 stand for.

    They stand for themselves if every loss lies between them, and else for the least and greatest.
    """

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def holding(cls, least: float, greatest: float) -> "LossRange":
        # Rounding is judged by the losses' own size: -1e-9 is no rounding error beside 1e-9.
        fits = least >= -TOLERANCE * greatest and greatest <= 1 + TOLERANCE
        return UNIT if fits else cls(float(least), float(greatest))

    @classmethod
    def of(cls, features: Features, vectors: Floats) -> "LossRange":
        """The range of the loss phi' theta_h."""
        return cls.holding(*extremes(features, stored(vectors)[None]))


UNIT = LossRange()


def extremes(table: Features, vectors: Floats) -> tuple[float, float]:
    """The least and greatest phi' theta at any real pair, for thetas (n, H, d) or (n, 1, d)."""
    least, greatest, table = np.inf, -np.inf, table.distinct_layers
    vectors = vectors[np.append(True, (vectors[1:] != vectors[:-1]).any(axis=(1, 2)))]
    for h in range(max(len(table.offsets), vectors.shape[1])):
        layer = table[min(h, len(table.offsets) - 1)]
        phi, offsets = layer.values[layer.available], layer.offsets[layer.available]
        step = 1 + 2**16 // len(phi)
        for first in range(0, len(vectors), step):
            thetas = vectors[first : first + step, min(h, vectors.shape[1] - 1)]
            if table.width == table.dimension:
                losses = thetas @ phi.T
            else:
                losses = np.vecdot(thetas[:, offsets[:, None] + np.arange(table.width)], phi)
            least, greatest = min(least, losses.min()), max(greatest, losses.max())
    return float(least), float(greatest)
