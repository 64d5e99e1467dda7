"""The two sides of a claim in one trial, and the yardstick by which they are compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.lemmas.base import Bound

ROUNDING = 1e-9  # an excess within this share of the sides holds
COLLAPSE = 1e-9  # sides that are this share of their usual size may be all cancellation
PRECISION = 1e-14  # some tens of roundings, as a share of the numbers that were rounded

NO_CONSTANT = "no constant is given, so the left side is only measured beside its rate"


class Sides(NamedTuple):
    """The entries of all bounds that a trial yields for one claim, in flat arrays."""

    bounds: list[Bound]
    left: Floats
    least: Floats
    most: Floats
    right: Floats  # times the scale
    trivial: Floats
    origin: Ints  # the place in `bounds` of each entry's own

    @property
    def unmet(self) -> str:
        return self.bounds[0].unmet or NO_CONSTANT * self.bounds[0].rate

    @property
    def sizes(self) -> Floats:
        return np.fmax(abs(self.left), abs(self.right))

    def entry(self, index: int) -> dict[str, Any]:
        """The two sides of an entry, its place in its own bound, and that bound's witness."""
        sides = {"left": self.left[index].item(), "right": self.right[index].item()}
        bound, first = self.bounds[self.origin[index]], self.origin.searchsorted(self.origin[index])
        shape = np.broadcast(*_parts(bound)).shape
        place = [int(i) for i in np.unravel_index(index - first, shape)]
        return {"index": place, "witness": dict(bound.witness), **sides}


def sides_by_claim(bounds: Iterable[Bound], scale: float) -> dict[str, Sides]:
    """Bounds whose premise is not met are left out, unless a claim has no others."""
    named = defaultdict(list)
    for bound in bounds:
        named[bound.claim].append((bound, _table(bound, scale)))
    sides = {}
    for claim, found in named.items():
        kept, tables = zip(*([pair for pair in found if not pair[0].unmet] or found), strict=True)
        left, least, most, right, trivial = np.concatenate(tables, axis=1)
        origin = np.arange(len(kept)).repeat([table.shape[1] for table in tables])
        sides[claim] = Sides(list(kept), left, least, most, right, trivial, origin)
    return sides


def _parts(bound: Bound) -> list[Any]:
    least, most = (bound.left if end is None else end for end in (bound.least, bound.most))
    return [bound.left, least, most, bound.right, bound.trivial]


def _table(bound: Bound, scale: float) -> Floats:
    parts = _parts(bound)
    table = np.empty((5, *np.broadcast(*parts).shape))
    table[0], table[1], table[2], table[3], table[4] = parts
    table[3] *= scale
    return table.reshape(5, -1)


class Excess(NamedTuple):
    """The worst entry of the first bound that fails clearly, and by what share of its sides."""

    share: float
    entry: int


class Yardstick:
    """How large a claim's sides are in plain trials, so that no tolerance depends on their unit."""

    def __init__(self, trials: Sequence[Sides]) -> None:
        sizes = [np.nan_to_num(sides.sizes, posinf=0) for sides in trials]
        pooled = np.concatenate(sizes)
        pooled = pooled[pooled > 0] if pooled.any() else np.zeros(1)
        self._pooled = np.array([[np.median(pooled)], [pooled.max()]])
        self._by_entry = self._pooled
        if len({len(row) for row in sizes}) == 1:
            by_entry = np.array([np.median(sizes, axis=0), np.max(sizes, axis=0)])
            self._by_entry = np.where(by_entry > 0, by_entry, self._pooled)
        # An identity has no size of its own: its residual is taken to be relative already.
        self.identity = not any(sides.right.any() for sides in trials)
        self._at_zero = ROUNDING * (1 if self.identity else min(1, self._pooled[0, 0]))

    def _usual_and_largest(self, sides: Sides) -> Floats:
        return self._by_entry if self._by_entry.shape[1] == len(sides.left) else self._pooled

    def allowed(self, sides: Sides) -> Floats:
        """The largest left side that holds."""
        slack = np.where(sides.right == 0, self._at_zero, ROUNDING * abs(sides.right))
        return np.asarray(sides.right + np.nan_to_num(slack))

    def fails(self, sides: Sides) -> Bools:
        """Which entries exceed their bound by more than the tolerance and the certified error."""
        return sides.least > self.allowed(sides)

    def excess(self, sides: Sides) -> Excess | None:
        if not (failing := np.flatnonzero(self.fails(sides))).size:
            return None
        margins = (sides.least - sides.right)[failing]
        with np.errstate(all="ignore"):
            shares = np.fmin(1, margins if self.identity else margins / sides.sizes[failing])
        clear = shares * (margins > self.cancellation(sides)[failing])
        best = np.lexsort([-margins, sides.origin[failing], clear < clear.max() / 2])[0]
        return Excess(float(shares[best]), int(failing[best]))

    def slight(self, sides: Sides) -> Bools:
        """Which entries are at most a few roundings over, by the size of the claim's largest."""
        return sides.most - sides.right <= min(ROUNDING, 10 * PRECISION * self._pooled[1, 0])

    def collapsed(self, sides: Sides) -> Bools:
        usual = 0 if self.identity else self._usual_and_largest(sides)[0]
        return sides.sizes < COLLAPSE * usual

    def shows(self, sides: Sides) -> bool:
        """Whether some excess would still be one beside sides of the usual size.

        A search could otherwise shrink both sides until a guard such as log(p + 1e-12) decides.
        """
        usual = self._usual_and_largest(sides)[0]
        return bool((self.fails(sides) & (sides.least - sides.right > ROUNDING * usual)).any())

    def cancellation(self, sides: Sides) -> Floats:
        """The error that the claim's other cases suggest for each entry, however small it is."""
        usual, largest = self._usual_and_largest(sides)
        error = 10 * PRECISION * np.maximum(usual, np.minimum(1, largest))
        return np.broadcast_to(error, sides.left.shape)

    def scores(self, sides: Sides) -> Floats:
        """left / right, continued to other signs so that above 1 is a violation."""
        left, right = sides.left, sides.right
        with np.errstate(all="ignore"):
            at_zero = left / self._at_zero
            scores = np.where(right > 0, left / right, np.where(right, 2 - left / right, at_zero))
        return np.where(np.isnan(scores) | self.collapsed(sides), -np.inf, scores)
