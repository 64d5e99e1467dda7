"""The coordinates in which a learner sees features, and how what it has learnt follows them."""

from collections.abc import Callable
from functools import cached_property
from typing import Generic, Protocol, TypeVar
from weakref import WeakSet

import numpy as np

from optmdp.arrays import Floats
from optmdp.linalg.feature_map import FeatureMap
from optmdp.mdp import Policy
from optmdp.mdp.policies.mapped import MappedPolicy

T = TypeVar("T")

EXTRAPOLATION = 4.0  # how many times the range of its data an estimate is carried; a fence spans 3


class Change:
    """Every feature phi becomes M' phi. Each method converts one kind of thing to match.

    Vectors are (..., d) and matrices (..., d, d).
    """

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.matrix), float)

    def sum(self, vectors: Floats) -> Floats:
        """Features, or sums of multiples of them."""
        return vectors @ self.matrix

    def gram(self, matrices: Floats) -> Floats:
        """Sums of multiples of phi phi'."""
        return self.matrix.T @ matrices @ self.matrix

    def weights(self, vectors: Floats) -> Floats:
        """The v of a linear function phi' v."""
        return vectors @ self.inverse.T

    def form(self, matrices: Floats) -> Floats:
        """The N of a quadratic function phi' N phi."""
        return self.inverse @ matrices @ self.inverse.T

    def estimate(self, vectors: Floats) -> Floats:
        """`weights`, for estimates that are added up for ever, and their errors with them.

        Features that have grown a thousandfold would make those errors a thousand times larger.
        """
        return vectors @ self._inverse_within(EXTRAPOLATION).T

    def bonus(self, matrices: Floats) -> Floats:
        """`form`, for a sum of past bonuses. On the unit ball it stays no larger than it was."""
        inverse = self._inverse_within(1.0)
        return inverse @ matrices @ inverse.T

    def policy(self, policy: Policy) -> Policy:
        return MappedPolicy(policy, FeatureMap(self.inverse[None]))

    def _inverse_within(self, stretch: float) -> Floats:
        """M^-1, with no singular value above `stretch`."""
        left, stretches, right = np.linalg.svd(self.inverse)
        return np.asarray(left * np.minimum(stretches, stretch) @ right)


class Convertible(Protocol):
    def convert(self, change: Change) -> None: ...


class Kept(Generic[T]):
    """A `value` that is converted whenever the basis changes."""

    def __init__(self, value: T, converted: Callable[[Change, T], T]) -> None:
        self.value, self._converted = value, converted

    def convert(self, change: Change) -> None:
        self.value = self._converted(change, self.value)


class Basis:
    """Where the states cannot be listed, it is refitted as new features show.

    That happens only between a play and its batch, which comes in the new basis. So whatever a
    learner holds across a play, and that depends on the basis, must be kept or watched.
    """

    def __init__(self, feature_map: FeatureMap | None = None) -> None:
        self.feature_map = feature_map  # from the problem's features; None if they are unchanged
        self._watched: WeakSet[Convertible] = WeakSet()

    def keep(self, value: T, converted: Callable[[Change, T], T]) -> Kept[T]:
        """For example `gram = basis.keep(zeros, Change.gram)`, and then `gram.value += more`."""
        self.watch(kept := Kept(value, converted))
        return kept

    def watch(self, part: Convertible) -> None:
        """Have `part.convert` called at each change, for as long as the part lives."""
        self._watched.add(part)

    def refit(self, feature_map: FeatureMap, matrix: Floats) -> None:
        """Take a new map, whose images of all features so far are M' times the old ones."""
        old, self.feature_map, change = self.feature_map, feature_map, Change(matrix)
        if old is None or not np.array_equal(old.matrices, feature_map.matrices):
            for part in list(self._watched):
                part.convert(change)
