"""Means over seeds, with Student's 95% intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Floats


class MeanInterval(NamedTuple):
    mean: float
    margin: float | None  # half the interval; one seed gives none
    seeds: int

    @property
    def ends(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.mean - self.margin, self.mean + self.margin)


def margins(samples: Floats) -> Floats:
    """Half the interval for the mean over the first axis, which has two entries or more."""
    from scipy.special import stdtrit

    seeds = len(samples)
    return np.asarray(stdtrit(seeds - 1, 0.975) * samples.std(axis=0, ddof=1) / seeds**0.5)


def estimate(values: ArrayLike) -> MeanInterval:
    sample = np.asarray(values, float)
    margin = float(margins(sample)) if len(sample) > 1 else None
    return MeanInterval(float(sample.mean()), margin, len(sample))
