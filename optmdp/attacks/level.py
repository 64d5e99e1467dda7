"""The loss during one phase of an attack, and how it is varied."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from optmdp.arrays import Floats

LEAST_GAP = 1e-9  # of the losses' range, between a target and the rest


@dataclass(frozen=True, eq=False)
class Level:
    """In layer h, a target policy's pairs lose shares[h, 0] of the range, and all others [h, 1].

    corners[i, j] is the valid loss vector in which the target loses the least (i = 0) or the most
    (i = 1), and the rest the least (j = 0) or the most (j = 1). A level is a blend of these four,
    so it is valid with any features. On a table it gives exactly those shares.
    """

    corners: Floats  # (2, 2, H or 1, d)
    shares: Floats  # (H or 1, 2), in [0, 1]
    noisy: bool = False  # then each episode tosses a coin for each share

    @classmethod
    def of(cls, corners: Floats, target: float, rest: float) -> "Level":
        """The same shares in every layer."""
        return cls(corners, np.full((corners.shape[2], 2), [target, rest], float))

    def mean(self) -> Floats:
        """The loss vector (H or 1, d)."""
        target, rest = np.array([1 - self.shares, self.shares]).transpose(2, 0, 1)
        return np.asarray(np.einsum("ih,jh,ijhd->hd", target, rest, self.corners))

    def tossed(self, episodes: int, rng: Generator) -> Floats:
        """A corner for each episode and layer, with `mean()` as their expectation."""
        coins = (rng.random((episodes, *self.shares.shape)) < self.shares).astype(np.int64)
        return np.asarray(self.corners[coins[..., 0], coins[..., 1], np.arange(len(self.shares))])

    def varied(self, rng: Generator, targets: list[Floats]) -> "Level":
        """A neighbour: another target, noise on or off, a smaller gap, or one share moved."""
        move, shares = rng.integers(12), self.shares.copy()
        if move < 3:
            return replace(self, corners=targets[rng.integers(len(targets))])
        if move == 3:
            return replace(self, noisy=not self.noisy)
        if move == 4:
            return self.faded(rng)
        layers = slice(None) if rng.random() < 0.4 else rng.integers(len(shares))
        moved = layers, rng.integers(2)
        shares[moved] += rng.choice([0.1, 0.25, 0.5, 0.95, 1]) * (rng.integers(2) - shares[moved])
        return replace(self, shares=shares)

    def faded(self, rng: Generator) -> "Level":
        """The target's loss moves towards the rest's, until the gap is of any order of size."""
        rest = self.shares[:, 1:]
        return replace(self, shares=rest + (self.shares - rest) * LEAST_GAP ** (rng.random() ** 2))
