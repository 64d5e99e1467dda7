"""A finite MDP's two factors as plain arrays, so that no model holds an S x A x S table.

A feature is zero outside one block of k coordinates: k = d if it is dense, k = 1 if it is one-hot.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.compiled import kernel
from optmdp.errors import InputError


@runtime_checkable
class Packed(Protocol):
    """Features that are already in blocks, as `optmdp.mdp.Features` are."""

    @property
    def values(self) -> Floats: ...
    @property
    def offsets(self) -> Ints: ...
    @property
    def dimension(self) -> int: ...


def unpack(features: ArrayLike | Packed) -> tuple[Floats, Ints, int]:
    """The blocks (H, S, A, k), where they start, and d. An array (H, S, A, d) is one block."""
    if isinstance(features, Packed):
        return features.values, features.offsets, features.dimension
    values = finite_array("features", features, "(H, S, A, d)")
    return values, np.zeros(values.shape[:-1], np.int64), values.shape[-1]


def availability(available: ArrayLike | None, shape: tuple[int, ...]) -> Bools:
    """Which actions each state has, as a checked mask. None stands for all."""
    mask = np.ones(shape, bool) if available is None else finite_array("available", available) > 0
    if mask.shape != shape:
        raise InputError(f"available has shape {mask.shape}: give {shape}")
    if not mask.any(axis=-1).all():
        raise InputError("a state has no available action: give each at least one")
    return mask


def distribution(
    name: str, values: ArrayLike, shape: tuple[int, ...], batch: bool = False
) -> Floats:
    """`values`, checked to be probabilities along the last axis of `shape`, or a batch of such."""
    array = finite_array(name, values)
    if shape not in (array.shape, array.shape[batch:]):
        raise InputError(f"{name} has shape {array.shape}: give {shape}")
    sums = (array @ np.ones(shape[-1]))[..., None]
    if array.min() < 0 or abs(sums - 1).max() > 1e-6:
        raise InputError(f"{name} must hold probabilities that sum to 1")
    return np.divide(array, sums, out=array)


@dataclass(frozen=True, eq=False)
class Blocks:
    """A d x C matrix whose column columns[e] holds mass[e] from row offsets[e] on."""

    mass: Floats
    offsets: Ints
    columns: Ints
    shape: tuple[int, int]

    def times(self, x: Floats) -> Floats:
        """M x for each of a batch: (n, C) to (n, d), or (n, C, F) to (n, d, F)."""
        if self.mass.shape[1] > 1:
            return self._written_out @ x if x.ndim == 3 else x @ self._written_out.T
        return self._scatter(self.columns, self.offsets, x, self.shape[0])

    def transpose_times(self, v: Floats) -> Floats:
        """M' v for each of a batch: (n, d) to (n, C)."""
        if self.mass.shape[1] > 1:
            return v @ self._written_out
        return self._scatter(self.offsets, self.columns, v, self.shape[1])

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """The rows, columns and values of the nonzero entries."""
        entry, within = np.nonzero(self.mass)
        return self.offsets[entry] + within, self.columns[entry], self.mass[entry, within]

    def dense(self) -> Floats:
        rows, columns, values = self.entries()
        matrix = np.zeros(self.shape)
        np.add.at(matrix, (rows, columns), values)
        return matrix

    @cached_property
    def _written_out(self) -> Floats:
        return self.dense()

    def _scatter(self, sources: Ints, targets: Ints, x: Floats, size: int) -> Floats:
        stacked = np.ascontiguousarray(x).reshape(*x.shape[:2], -1)
        product = _sparse_product(self.mass, sources, targets, size, stacked)
        return product.reshape(len(x), size, *x.shape[2:])


@dataclass(frozen=True, eq=False)
class Factors:
    """phi(s, a), and a vector psi_h(s') for each state s' after layer h.

    Entry e of layer h says that psi_h(successors[h, e]) holds mass[h, e] from coordinate
    entry_offsets[h, e] on. Entries of no mass are padding.
    """

    values: Floats  # (H, S, A, k)
    offsets: Ints  # (H, S, A)
    dimension: int
    mass: Floats  # (H - 1, E, k)
    entry_offsets: Ints  # (H - 1, E)
    successors: Ints  # (H - 1, E)

    def __post_init__(self) -> None:
        vars(self).update(
            values=finite_array("features", self.values, "(H, S, A, k)"),
            dimension=int(self.dimension),
            mass=np.array(self.mass, float, order="C"),
        )
        horizon, states, _, width = self.values.shape
        entries, last = (horizon - 1, *self.mass.shape[1:2]), self.dimension - width
        fits = width in (1, self.dimension) and self.mass.shape == (*entries, width)
        for name, shape, most in [
            ("offsets", self.shape, last),
            ("entry_offsets", entries, last),
            ("successors", entries, states - 1),
        ]:
            index = vars(self)[name] = np.array(getattr(self, name), np.int64, order="C")
            fits &= index.shape == shape and bool(((index >= 0) & (index <= most)).all())
        if not (fits and np.isfinite(self.mass).all()):
            raise InputError("the features and the transitions do not fit: check their shapes")

    @classmethod
    def of(cls, features: ArrayLike, psi: ArrayLike) -> "Factors":
        """From dense arrays (H, S, A, d) and (H - 1, d, S)."""
        values, offsets, dimension = unpack(features)
        horizon, states = values.shape[:2]
        if np.shape(psi) != (wanted := (horizon - 1, dimension, states)):
            raise InputError(f"psi has shape {np.shape(psi)}: give {wanted}")
        successors = np.tile(np.arange(states), (horizon - 1, 1))
        return cls(values, offsets, dimension, np.asarray(psi).mT, 0 * successors, successors)

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, S, A)."""
        return self.values.shape[:-1]

    def phi(self, layer: int) -> Blocks:
        """One layer's features as columns, d x SA."""
        offsets = self.offsets[layer].ravel()
        mass = self.values[layer].reshape(len(offsets), -1)
        return Blocks(mass, offsets, np.arange(len(offsets)), (self.dimension, len(offsets)))

    def psi(self, layer: int) -> Blocks:
        """d x S."""
        entries = self.mass[layer], self.entry_offsets[layer], self.successors[layer]
        return Blocks(*entries, (self.dimension, self.shape[1]))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def take(cls, arrays: dict[str, Any]) -> "Factors":
        """Rebuild from `arrays`, and remove from them what was used."""
        return cls(**{name: arrays.pop(name) for name in cls.__dataclass_fields__})


@kernel
def _sparse_product(mass: Floats, sources: Ints, targets: Ints, size: int, x: Floats) -> Floats:
    count, _, functions = x.shape
    product = np.zeros((count, size, functions))
    for n in range(count):
        for e in range(len(mass)):
            source, target, weight = np.uint64(sources[e]), np.uint64(targets[e]), mass[e, 0]
            for f in range(functions):
                product[n, target, f] += weight * x[n, source, f]
    return product
