"""What one claim came to in each of a lemma's trials."""

from typing import Any, NamedTuple

import numpy as np

from optmdp.lemmas.sides import Excess, Sides, Yardstick

YARDSTICK_TRIALS = 200
KEPT_FAILURES = 20  # with their arrays


class Reading(NamedTuple):
    seed: int
    excess: Excess | None  # if it fails beyond the certified error
    passes: bool  # likewise, but for a slight excess, as where both sides are 0
    bites: bool  # some right side is below the trivial one
    idle: bool  # it would hold with its right side at 0
    score: float
    comparisons: int


class Tally:
    """Trials that miss the claim's premise count only if all do."""

    def __init__(self, seed: int, sides: Sides) -> None:
        self.first = sides.bounds[0]
        self.unmet = sides.unmet
        self.readings: list[Reading] = []
        self.worst: Worst | None = None
        self.failed: dict[int, Sides] = {}  # by seed
        self._unread = [(seed, sides)]

    def add(self, seed: int, sides: Sides) -> "Tally":
        if bool(sides.unmet) != bool(self.unmet):
            return self if sides.unmet else Tally(seed, sides)
        self._unread.append((seed, sides))
        return self.read() if len(self._unread) >= YARDSTICK_TRIALS else self

    def read(self) -> "Tally":
        """Read the trials added so far. The first of them set the yardstick."""
        if not self.readings:
            self.yardstick = Yardstick([sides for _, sides in self._unread])
        for seed, sides in self._unread:
            self.readings.append(reading := self._reading(seed, sides))
            if reading.excess and len(self.failed) < KEPT_FAILURES:
                self.failed[seed] = sides
            self.worst = worse(self.worst, Worst.of(seed, sides, self.yardstick))
        self._unread = []
        return self

    def _reading(self, seed: int, sides: Sides) -> Reading:
        within = sides.most <= self.yardstick.allowed(sides)
        return Reading(
            seed=seed,
            excess=self.yardstick.excess(sides),
            passes=bool((within | self.yardstick.slight(sides)).all()),
            bites=bool((sides.right < sides.trivial).any()),
            idle=bool((sides.left <= 0).all() and (sides.right >= 0).all()),
            score=float(self.yardstick.scores(sides).max(initial=-np.inf)),
            comparisons=len(sides.left),
        )


class Worst(NamedTuple):
    """The largest left / right over positive right sides, and the case that attains it."""

    ratio: float
    case: dict[str, Any]

    @classmethod
    def of(
        cls, seed: int, sides: Sides, yardstick: Yardstick, real: bool = False
    ) -> "Worst | None":
        """A slight excess counts only if it is known to be `real`."""
        fails = yardstick.fails(sides)
        counted = np.where(fails, real | ~yardstick.slight(sides), ~yardstick.collapsed(sides))
        entries = np.flatnonzero(counted & (sides.right > 0) & ~np.isnan(sides.left))
        if not entries.size:
            return None
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(sides.left[entries] / sides.right[entries], posinf=np.inf)
        case = {"seed": seed, **sides.entry(entries[ratios.argmax()])}
        return cls(float(ratios.max()), case)


def worse(first: Worst | None, second: Worst | None) -> Worst | None:
    return second if second and (not first or second.ratio > first.ratio) else first
