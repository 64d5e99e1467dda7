"""The coordinates in which a learner sees features, and how what it has learnt follows them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Generic, Protocol, TypeVar
from weakref import WeakSet

import numpy as np

from optmdp.arrays import Floats
from optmdp.linalg.contexts import Standardiser
from optmdp.linalg.feature_map import FeatureMap
from optmdp.mdp import Policy
from optmdp.mdp.policies.mapped import MappedPolicy

T = TypeVar("T")


class Change:
    """Every feature phi becomes M' phi. Each method converts one kind of thing to match.

    M (k, k) acts on each block, so vectors are (..., d) and matrices (..., d, k). Sums of features
    convert exactly. So do functions of them, unless the features have outgrown the old ones by more
    than `reach` in some direction. A function fitted to the old ones is not extrapolated further,
    as its errors would grow with it.
    """

    def __init__(self, matrix: Floats, reach: float = 4.0) -> None:
        self.matrix, self._reach = matrix, reach

    def sum(self, vectors: Floats) -> Floats:
        """Features, or sums of multiples of them."""
        return _times(vectors, self.matrix)

    def gram(self, matrices: Floats) -> Floats:
        """Sums of multiples of phi phi'."""
        return _congruent(matrices, self.matrix)

    def weights(self, vectors: Floats) -> Floats:
        """The v of a linear function phi' v."""
        return _times(vectors, self._inverse.T)

    def form(self, matrices: Floats) -> Floats:
        """The N of a quadratic function phi' N phi."""
        return _congruent(matrices, self._inverse.T)

    def bonus(self, matrices: Floats) -> Floats:
        """`form`, for a sum of past bonuses, which must stay no larger on the unit ball."""
        return Change(self.matrix, reach=1.0).form(matrices)

    def policy(self, policy: Policy) -> Policy:
        inverse = self._inverse
        return MappedPolicy(policy, lambda new, _: replace(new, values=new.values @ inverse))

    @cached_property
    def _inverse(self) -> Floats:
        """M^-1, with no singular value above the reach."""
        with suppress(np.linalg.LinAlgError):  # most changes are mild, and need no SVD
            if np.linalg.norm(inverse := np.linalg.inv(self.matrix)) <= self._reach:
                return np.asarray(inverse, float)
        left, singular, right = np.linalg.svd(self.matrix)
        return np.asarray(right.T / np.maximum(singular, 1 / self._reach) @ left.T)


def _times(vectors: Floats, by: Floats) -> Floats:
    """v' B for each block v of the vectors."""
    return (vectors.reshape(-1, len(by)) @ by).reshape(vectors.shape)


def _congruent(matrices: Floats, by: Floats) -> Floats:
    """B' N B for each block N. Where B is diagonal, as for indicators, that takes k^2 steps."""
    blocks, diagonal = matrices.reshape(-1, *by.shape), np.diagonal(by)
    if np.count_nonzero(by) == np.count_nonzero(diagonal):
        return (blocks * np.outer(diagonal, diagonal)).reshape(matrices.shape)
    return (by.T @ blocks @ by).reshape(matrices.shape)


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

    def __init__(self, feature_map: FeatureMap | Standardiser | None = None) -> None:
        self.feature_map = feature_map  # from the problem's features; None if they are unchanged
        self._watched: WeakSet[Convertible] = WeakSet()

    @property
    def linear_map(self) -> FeatureMap | None:
        """The `feature_map`, for a learner that is given contexts as dense features."""
        assert not isinstance(self.feature_map, Standardiser)
        return self.feature_map

    def keep(self, value: T, converted: Callable[[Change, T], T]) -> Kept[T]:
        """For example `gram = basis.keep(zeros, Change.gram)`, and then `gram.value += more`."""
        self.watch(kept := Kept(value, converted))
        return kept

    def watch(self, part: Convertible) -> None:
        """Have `part.convert` called at each change, for as long as the part lives."""
        self._watched.add(part)

    def refit(self, feature_map: FeatureMap | Standardiser, matrix: Floats | None) -> None:
        """Take a map whose images of all features so far are M' times the old, or the same."""
        self.feature_map = feature_map
        if matrix is not None:
            change = Change(matrix)
            for part in list(self._watched):
                part.convert(change)
