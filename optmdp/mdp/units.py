"""The range of a problem's losses, where the paper has [0, 1]."""

from typing import NamedTuple

from optmdp.algebra.features import Features
from optmdp.arrays import Floats
from optmdp.mdp.checks import TOLERANCE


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
        """The range of the loss phi' theta_h, over the pairs that exist."""
        losses = features.dot(vectors)[features.available]
        return cls.holding(losses.min(), losses.max())


UNIT = LossRange()
