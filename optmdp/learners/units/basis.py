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


class Change:
    """Every feature phi becomes M' phi. Each method converts one kind of thing to match.

    Vectors are (..., d) and matrices (..., d, d). Sums of features convert exactly. So do functions
    of them, unless the features have outgrown the old ones by more than `reach` in some direction.
    A function fitted to the old ones is not extrapolated further, as its errors would grow with it.
    """

    def __init__(self, matrix: Floats, reach: float = 4.0) -> None:
        self.matrix, self._reach = matrix, reach

    def sum(self, vectors: Floats) -> Floats:
        """Features, or sums of multiples of them."""
        return vectors @ self.matrix

    def gram(self, matrices: Floats) -> Floats:
        """Sums of multiples of phi phi'."""
        return _congruent(matrices, self.matrix)

    def weights(self, vectors: Floats) -> Floats:
        """The v of a linear function phi' v."""
        return vectors @ self._inverse.T

    def form(self, matrices: Floats) -> Floats:
        """The N of a quadratic function phi' N phi."""
        return _congruent(matrices, self._inverse.T)

    def bonus(self, matrices: Floats) -> Floats:
        """`form`, for a sum of past bonuses, which must stay no larger on the unit ball."""
        return Change(self.matrix, reach=1.0).form(matrices)

    def policy(self, policy: Policy) -> Policy:
        return MappedPolicy(policy, FeatureMap(self._inverse[None]))

    @cached_property
    def _inverse(self) -> Floats:
        """M^-1, with no singular value above the reach."""
        left, singular, right = np.linalg.svd(self.matrix)
        return np.asarray(right.T / np.maximum(singular, 1 / self._reach) @ left.T)


def _congruent(matrices: Floats, by: Floats) -> Floats:
    """B' N B for each N. Where B is diagonal, as for indicators, that takes d^2 steps, not d^3."""
    diagonal = np.diagonal(by)
    if np.count_nonzero(by) == np.count_nonzero(diagonal):
        return matrices * np.outer(diagonal, diagonal)
    return by.T @ matrices @ by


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
