"""Features phi(s, a), and the few sums over them that learners and planners need.

A feature is zero outside one block of k coordinates: k = d for dense features, k = 1 for one-hot
ones, and k = p + 1 for a context. Nothing here costs more than k^2 for a pair, so a table never
pays for its dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.linalg.layers import layer_of, repeated, shared, stored
from optmdp.linalg.sparse import sparse_squared_norms, used_columns

T = TypeVar("T")

_WIDE = 16  # from this block width on, BLAS beats a plain loop


@dataclass(frozen=True, eq=False)
class Features:
    """The features of some pairs, layer by layer.

    The shape is (H, S, A) for a table of states and (H, n) for the pairs that n episodes visited.
    Vectors are (H, d), and matrices are (H, d, k) as in `optmdp.linalg.matrices`.
    """

    values: Floats  # shape + (k,)
    offsets: Ints  # where each pair's block starts
    available: Bools  # false for the padding of a state with fewer actions
    dimension: int

    @classmethod
    def of(cls, values: Floats, available: Bools | None = None) -> "Features":
        """Dense features, from an array of shape + (d,)."""
        shape = values.shape[:-1]
        available = np.ones(shape, bool) if available is None else available.copy()
        values = np.ascontiguousarray(values * available[..., None], float)
        return cls(values, np.zeros(shape, np.int64), available, values.shape[-1])

    @classmethod
    def one_hot(cls, coordinates: Ints, dimension: int) -> "Features":
        """Unit vectors. A negative coordinate marks an action that the state does not have."""
        coordinates = np.array(coordinates, np.int64, order="C")
        available = coordinates >= 0
        return cls(
            available[..., None].astype(float), coordinates * available, available, dimension
        )

    def repeated(self, count: int) -> "Features":
        """These pairs, (S, A), in each of `count` layers. Large ones are stored once."""
        values = repeated(self.values, count)
        offsets, available = shared(self.offsets, count), shared(self.available, count)
        if values.strides[0]:
            offsets, available = offsets.copy(), available.copy()
        return Features(values, offsets, available, self.dimension)

    @property
    def stored(self) -> tuple[Floats, Ints, Bools, int]:
        """The fields as kernels take them: a layer that is stored once stands once."""
        return stored(self.values), stored(self.offsets), stored(self.available), self.dimension

    @property
    def distinct_layers(self) -> "Features":
        """The first layer alone if it is stored for all, or else every layer."""
        once = not any(part.strides[0] for part in self._parts)
        return self[:1] if once else self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.offsets.shape

    @property
    def width(self) -> int:
        return int(self.values.shape[-1])

    @cached_property
    def is_sparse(self) -> bool:
        """Whether they are wide and mostly 0, as tiles are, so that it pays to skip the zeros."""
        if self.width < _WIDE:
            return False
        pairs = stored(self.values).reshape(-1, self.width)
        some = pairs[:: 1 + len(pairs) // 61]
        return int(np.count_nonzero(some)) <= some.size / 8

    def __getitem__(self, index: Any) -> "Features":
        """Index the pairs as NumPy would. The first axis of the result must still be layers."""
        values, offsets, available = (np.ascontiguousarray(part[index]) for part in self._parts)
        return Features(values, offsets, available, self.dimension)

    def at(self, states: Ints, actions: Ints) -> "Features":
        """The features of the pairs (states[h, i], actions[h, i]) of a table."""
        values, offsets = _gather(stored(self.values), stored(self.offsets), states, actions)
        return Features(values, offsets, np.ones(states.shape, bool), self.dimension)

    def followed_by(self, other: "Features") -> "Features":
        """A table with the states of both. It is dense unless their blocks have one width."""
        if self.width == other.width > 1:
            pairs = zip(self._parts, other._parts, strict=True)
            values, offsets, available = (np.concatenate(pair, axis=1) for pair in pairs)
            return Features(values, offsets, available, self.dimension)
        values = np.concatenate([self.dense(), other.dense()], axis=1)
        return Features.of(values, np.concatenate([self.available, other.available], axis=1))

    def dense(self) -> Floats:
        """The features written out, shape + (d,)."""
        if self.width == self.dimension:
            return self.values
        return self._placed(self.offsets, self.dimension)

    def local(self) -> Floats:
        """A table's features, each state keeping only the coordinates that its actions use.

        Where each has a block of its own, as with a context, one coordinate stands for that.
        """
        if self._in_blocks and self._blocks_differ():
            lengths = np.linalg.norm(self.values, axis=-1)
            return np.asarray(lengths[..., None] * np.eye(self.shape[-1]))
        if self.is_sparse:
            states = self.dense().reshape(-1, self.shape[-1], self.dimension)
            return used_columns(states).reshape(*self.shape, -1)
        size = self.shape[-1] * self.width
        if size >= self.dimension:
            return self.dense()
        blocks = np.where(self.available, self.offsets, -1)
        first_in_block = (blocks[..., None] == blocks[..., None, :]).argmax(axis=-1)
        return self._placed(first_in_block * self.width, size)

    def dot(self, vectors: Floats) -> Floats:
        """phi' v for every pair."""
        self._check_fit(vectors)
        return self._every_layer(dots(*self._rows(), stored(vectors))).reshape(self.shape)

    def squared_norm(self, matrices: Floats) -> Floats:
        """phi' M phi for every pair."""
        self._check_fit(matrices)
        values, offsets = self._rows()
        # Widths differ where a policy learnt on a table is given plain arrays, or the reverse.
        if matrices.shape[-1] != self.width or self._in_blocks or self.is_sparse:
            return sparse_squared_norms(values, offsets, matrices).reshape(self.shape)
        if self.width >= _WIDE:
            return _squared_norm_by_blas(values, matrices).reshape(self.shape)
        return _squared_norm(values, offsets, matrices).reshape(self.shape)

    def norm(self, matrices: Floats) -> Floats:
        """|phi|_M for every pair."""
        return np.sqrt(np.maximum(self.squared_norm(matrices), 0))

    def sum(self, weights: Floats) -> Floats:
        """The sum of weight * phi over each layer's pairs."""
        values, offsets = self._rows()
        weights = weights.reshape(len(self.offsets), offsets.shape[1])
        return _sum(values, offsets, weights, self.dimension)

    def gram(self, weights: Floats | None = None) -> Floats:
        """The sum of weight * phi phi' over each layer's pairs."""
        values, offsets = self._rows()
        weighted = values
        if weights is not None:
            weighted = values * weights.reshape(len(self.offsets), offsets.shape[1], 1)
        if self.width == self.dimension >= _WIDE and not self.is_sparse:
            grams = weighted.mT @ values
        else:
            grams = np.zeros((max(len(weighted), len(offsets)), self.dimension, self.width))
            _add_gram(weighted, values, offsets, grams)
        return self._every_layer(grams)

    def gram_added_to(self, matrices: Floats) -> Floats:
        """matrices + gram(), without writing out the second, which may be large and mostly 0."""
        self._check_fit(matrices)
        (values, offsets), total = self._rows(), matrices.copy()
        _add_gram(values, values, offsets, total)
        return total

    def fit(self, targets: Floats) -> Floats:
        """The least vectors v that bring phi' v closest to each pair's target."""
        if self.width == 1:
            squares = self.gram()[..., 0]
            return self.sum(targets) / np.where(squares > 0, squares, 1)
        layers = self.dense().reshape(len(targets), -1, self.dimension)
        return np.array(list(map(_least_squares, layers, targets.reshape(len(targets), -1))))

    @cached_property
    def constant_fit(self) -> Floats:
        """The u (H, d) for which phi' u is nearest to the constant 1 on a table of states."""
        # A context's blocks end in an intercept.
        if self._in_blocks and (self.values[..., -1] == self.values.any(axis=-1)).all():
            fit = np.zeros((len(self.offsets), self.dimension))
            fit[:, self.width - 1 :: self.width] = 1
            return fit
        ones = self.available.astype(float)
        if self.is_sparse:  # a constant coordinate, or the tiles' sum, spares a wide regression
            for start in (
                np.eye(1, self.dimension, self.dimension - 1),
                np.ones((1, self.dimension)),
            ):
                start = start.repeat(len(ones), axis=0)
                totals = self.sum(self.dot(start))
                guess = start * self.sum(ones) / np.where(totals != 0, totals, 1)
                if (abs(self.dot(guess) - ones) < 1e-9)[self.values.any(axis=-1)].all():
                    return guess  # pairs with no feature only pad the table
        return self.fit(ones)

    @property
    def _in_blocks(self) -> bool:
        return 1 < self.width < self.dimension

    def _blocks_differ(self) -> bool:
        blocks = np.sort(np.where(self.available, self.offsets, -1 - np.arange(self.shape[-1])))
        return bool(np.diff(blocks).all())

    @property
    def _parts(self) -> tuple[NDArray[Any], ...]:
        return self.values, self.offsets, self.available

    def _check_fit(self, given: Floats) -> None:
        """The kernels do not check bounds, and would answer with whatever lies past them."""
        if given.shape[:2] != (wanted := (len(self.offsets), self.dimension)):
            raise InputError(
                f"features of (layers, d) = {wanted} met parameters of shape {given.shape}: "
                "give both the same d, and layers below the horizon"
            )

    def _rows(self) -> tuple[Floats, Ints]:
        """The stored layers, each as a list of pairs."""
        values, offsets = stored(self.values), stored(self.offsets)
        return values.reshape(len(values), -1, self.width), offsets.reshape(len(offsets), -1)

    def _every_layer(self, results: Floats) -> Floats:
        """What was computed once, for a layer that is stored once, is copied to each."""
        layers = len(self.offsets)
        return results if len(results) == layers else results.repeat(layers, axis=0)

    def _placed(self, offsets: Ints, size: int) -> Floats:
        placed = np.zeros((*self.shape, size))
        np.put_along_axis(placed, offsets[..., None] + np.arange(self.width), self.values, -1)
        return placed


def per_table(function: Callable[[Features], T]) -> Callable[[Features], T]:
    """Remember `function` of each table of states for as long as that table lives."""
    results: WeakKeyDictionary[Features, T] = WeakKeyDictionary()

    def remembered(states: Features) -> T:
        if states not in results:
            results[states] = function(states)
        return results[states]

    return remembered


def _least_squares(phi: Floats, targets: Floats) -> Floats:
    """The rank is judged with every column scaled to size 1, so that units cannot change it."""
    sizes = np.sqrt(np.einsum("ni,ni->i", phi, phi))
    sizes[sizes == 0] = 1
    scaled, _, rank, _ = np.linalg.lstsq(phi / sizes, targets, rcond=1e-13)
    if rank < len(sizes):  # many vectors fit, and the least is wanted in the features' own units
        least, _, rank_unscaled, _ = np.linalg.lstsq(phi, targets, rcond=1e-13)
        if rank_unscaled == rank:
            return np.asarray(least)
    return np.asarray(scaled / sizes)


def _squared_norm_by_blas(values: Floats, matrices: Floats) -> Floats:
    result = np.empty((len(matrices), values.shape[1]))
    step = 512  # pairs at a time, which stay in the cache
    for h, (matrix, norms) in enumerate(zip(matrices, result, strict=True)):
        phi = values[min(h, len(values) - 1)]
        for first in range(0, len(phi), step):
            some = phi[first : first + step]
            np.vecdot(some @ matrix, some, out=norms[first : first + step])
    return result


@kernel
def _gather(values: Floats, offsets: Ints, states: Ints, actions: Ints) -> tuple[Floats, Ints]:
    layers, count = states.shape
    taken_values = np.empty((layers, count, values.shape[3]))
    taken_offsets = np.empty((layers, count), np.int64)
    for h in range(layers):
        phi, blocks = layer_of(values, h), layer_of(offsets, h)
        for n in range(count):
            s, a = np.uint64(states[h, n]), np.uint64(actions[h, n])
            taken_offsets[h, n] = blocks[s, a]
            taken_values[h, n, 0] = phi[s, a, 0]
            for i in range(1, values.shape[3]):
                taken_values[h, n, i] = phi[s, a, i]
    return taken_values, taken_offsets


@kernel
def dots(values: Floats, offsets: Ints, vectors: Floats) -> Floats:
    layers, (count, width) = max(len(values), len(offsets), len(vectors)), values.shape[1:]
    result = np.empty((layers, count))
    for h in range(layers):
        phi, blocks, vector = layer_of(values, h), layer_of(offsets, h), layer_of(vectors, h)
        for n in range(count):
            block, total = np.uint64(blocks[n]), 0.0
            for i in range(np.uint64(width)):
                total += phi[n, i] * vector[block + i]
            result[h, n] = total
    return result


@kernel
def _squared_norm(values: Floats, offsets: Ints, matrices: Floats) -> Floats:
    _, count, width = values.shape
    result = np.empty((len(matrices), count))
    for h in range(len(matrices)):
        phi, blocks = layer_of(values, h), layer_of(offsets, h)
        for n in range(count):
            block, total = blocks[n], 0.0
            for i in range(width):
                for j in range(width):
                    total += phi[n, i] * matrices[h, block + i, j] * phi[n, j]
            result[h, n] = total
    return result


@kernel
def _sum(values: Floats, offsets: Ints, weights: Floats, dimension: int) -> Floats:
    _, count, width = values.shape
    result = np.zeros((len(weights), dimension))
    for h in range(len(weights)):
        phi, blocks = layer_of(values, h), layer_of(offsets, h)
        for n in range(count):
            block, weight = np.uint64(blocks[n]), weights[h, n]
            for i in range(np.uint64(width)):
                result[h, block + i] += weight * phi[n, i]
    return result


@kernel
def _add_gram(weighted: Floats, values: Floats, offsets: Ints, result: Floats) -> None:
    _, count, width = values.shape
    for h in range(len(result)):
        left, phi, blocks = layer_of(weighted, h), layer_of(values, h), layer_of(offsets, h)
        for n in range(count):
            block = blocks[n]
            if width == 1:
                result[h, np.uint64(block), 0] += left[n, 0] * phi[n, 0]
                continue
            for i in range(width):
                if left[n, i] != 0:
                    for j in range(width):
                        result[h, block + i, j] += left[n, i] * phi[n, j]
