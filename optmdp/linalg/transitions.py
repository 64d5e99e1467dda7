"""psi in factored form, and the two recursions that use it: values backwards, occupancy forwards.

The true psi and a learner's sums of phi(s, a) over the transitions into each s' have one form,
so exact planning and least-squares backups are one recursion.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features
from optmdp.linalg.layers import layer_of, shared, stored

_NONE, _NO_MATRIX = np.empty((0, 0, 0)), np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Transitions:
    """psi_h(s') for h < H, as a list of its nonzero blocks.

    Entry e of layer h says that psi_h(successors[h, e]) holds mass[h, e] from coordinate
    offsets[h, e] on. Dense features need an entry per state; a table one per possible transition.
    """

    mass: Floats  # (H - 1, E, k)
    offsets: Ints  # (H - 1, E)
    successors: Ints  # (H - 1, E)
    sizes: Ints  # (H - 1,): the entries in use

    @classmethod
    def of(cls, psi: Floats, width: int | None = None) -> "Transitions":
        """From an array (H - 1, d, S), in blocks of `width` coordinates, by default all d."""
        layers, dimension, states = psi.shape
        width = width or dimension
        blocks = psi.reshape(layers, dimension // width, width, states).swapaxes(2, 3)
        block, successor = np.nonzero(blocks.any(axis=(0, 3)))
        mass = np.ascontiguousarray(blocks[:, block, successor])
        offsets, successors = (np.tile(part, (layers, 1)) for part in (block * width, successor))
        return cls(mass, offsets, successors, np.full(layers, len(block)))

    @classmethod
    def repeated(cls, mass: Floats, offsets: Ints, successors: Ints, layers: int) -> "Transitions":
        """One layer's entries, (E, k), (E,) and (E,), stored once and seen in every layer."""
        sizes = np.full(layers, len(mass))
        return cls(shared(mass, layers), shared(offsets, layers), shared(successors, layers), sizes)

    @property
    def arrays(self) -> tuple[Floats, Ints, Ints, Ints]:
        return self.mass, self.offsets, self.successors, self.sizes

    @cached_property
    def stored(self) -> tuple[Floats, Ints, Ints, Ints]:
        """`arrays` as kernels take them: a repeated layer stands once."""
        return stored(self.mass), stored(self.offsets), stored(self.successors), self.sizes

    @cached_property
    def matrix(self) -> Floats:
        """A table's repeated layer written out, if it is full enough to be faster so; or empty."""
        layers, entries, width = self.mass.shape
        if width > 1 or self.mass.strides[0] or layers < 2 or entries < 4096:
            return _NO_MATRIX
        dimension, states = int(self.offsets[0].max()) + 1, int(self.successors[0].max()) + 1
        return self.dense(0, dimension, states) if 4 * entries >= dimension * states else _NO_MATRIX

    def total(self, dimension: int, absolute: bool = False) -> Floats:
        """sum_s' psi_h(s'), as (H - 1, d)."""
        mass, offsets, _, sizes = self.stored
        totals = np.zeros((len(mass), dimension))
        for h, size in enumerate(sizes[: len(mass)]):
            terms = abs(mass[h, :size]) if absolute else mass[h, :size]
            coordinates = offsets[h, :size, None] + np.arange(mass.shape[2])
            totals[h] = np.bincount(coordinates.ravel(), terms.ravel(), dimension)
        return totals if len(totals) == len(sizes) else shared(totals[0], len(sizes))

    def absolute_sum(self, dimension: int) -> Floats:
        """sum_s' |psi_h(s')|, which Definition 2 bounds, as (H, d); 0 in the last layer."""
        return np.vstack([self.total(dimension, absolute=True), np.zeros(dimension)])

    def dense(self, layer: int, dimension: int, states: int) -> Floats:
        """One layer written out, (d, S). Repeated entries add up."""
        used = layer, slice(self.sizes[layer])
        rows = self.offsets[used][:, None] + np.arange(self.mass.shape[2])
        places = rows * states + self.successors[used][:, None]
        psi = np.bincount(places.ravel(), self.mass[used].ravel(), dimension * states)
        return np.asarray(psi, float).reshape(dimension, states)


class Backup(NamedTuple):
    weights: Floats  # w, (H, d); 0 in the last layer
    q: Floats  # Q, (H, S, A)
    values: Floats  # V, (H, S)


def backup(
    states: Features,
    transitions: Transitions,
    immediate: Floats,
    *,
    policy: Floats | None = None,
    inverse: Floats | None = None,
    floor: float | Floats = -np.inf,
    ceiling: float | Floats = np.inf,
    carry: float | Floats = 1.0,
) -> Backup:
    """The Bellman recursion, from the last layer to the first:

        w_h       = inverse_h  sum_s' psi_h(s') carry(s') V_{h+1}(s')
        Q_h(s, a) = clip(immediate(s, a) + phi(s, a)' w_h, floor_h, ceiling_h)
        V_h(s)    = <policy(. | s), Q_h(s, .)>, or min_a Q_h(s, a) without a policy

    `immediate` and `policy` are (H, S, A), `carry` is (H, S), and the bounds are (H,).
    """
    horizon, size, _ = states.shape
    bounds, carried = np.empty((2, horizon)), np.empty((horizon, size))
    bounds[0], bounds[1], carried[:] = floor, ceiling, carry
    return Backup(
        *_backward(
            states.stored,
            transitions.stored,
            transitions.matrix,
            np.ascontiguousarray(immediate, float),
            _NONE if policy is None else policy,
            _NONE if inverse is None else inverse,
            bounds,
            carried,
        )
    )


def occupancy(states: Features, transitions: Transitions, start: Floats, policy: Floats) -> Floats:
    """mu(s, a) of a policy table, (H, S, A)."""
    return _forward(states.stored, transitions.stored, transitions.matrix, start, policy)


@kernel
def _backward(
    states: tuple[Floats, Ints, Bools, int],
    transitions: tuple[Floats, Ints, Ints, Ints],
    matrix: Floats,
    immediate: Floats,
    policy: Floats,
    inverse: Floats,
    bounds: Floats,
    carry: Floats,
) -> tuple[Floats, Floats, Floats]:
    features, blocks, real, dimension = states
    mass, entry_offsets, successors, sizes = transitions
    (horizon, size), (actions, width) = carry.shape, features.shape[2:]
    weights, carried = np.zeros((horizon, dimension)), np.empty(size)
    q, values = np.empty((horizon, size, actions)), np.empty((horizon, size))
    for h in range(horizon - 1, -1, -1):
        if h < horizon - 1:
            for s in range(size):
                carried[s] = carry[h + 1, s] * values[h + 1, s]
            if matrix.size:
                _pull_rows(matrix, carried, weights[h])
            else:
                used = layer_of(entry_offsets, h)[: sizes[h]]
                _pull(layer_of(mass, h), used, layer_of(successors, h), carried, weights[h])
            if inverse.size:
                _multiply(inverse[h], weights[h])
        phi, offsets, available = layer_of(features, h), layer_of(blocks, h), layer_of(real, h)
        for s in range(size):
            value = np.inf if policy.size == 0 else 0.0
            for a in range(actions):
                block, total = np.uint64(offsets[s, a]), immediate[h, s, a]
                if width == 1:
                    total += phi[s, a, 0] * weights[h, block]
                else:
                    for i in range(np.uint64(width)):
                        total += phi[s, a, i] * weights[h, block + i]
                q[h, s, a] = total = min(max(total, bounds[0, h]), bounds[1, h])
                if policy.size:
                    value += policy[h, s, a] * total
                elif available[s, a]:
                    value = min(value, total)
            values[h, s] = value
    return weights, q, values


@kernel
def _pull(mass: Floats, offsets: Ints, successors: Ints, values: Floats, total: Floats) -> None:
    """Add to `total` one layer's sum of psi(s') values(s')."""
    if mass.shape[1] > 1:
        for e in range(len(offsets)):
            block, value = np.uint64(offsets[e]), values[successors[e]]
            for i in range(np.uint64(mass.shape[1])):
                total[block + i] += mass[e, i] * value
        return
    # A table's entries come pair by pair, and a pair's sum is much faster kept out of memory.
    pair, running = 0, 0.0
    for e in range(len(offsets)):
        if offsets[e] != pair:
            total[np.uint64(pair)] += running
            pair, running = offsets[e], 0.0
        running += mass[e, 0] * values[np.uint64(successors[e])]
    total[pair] += running


@kernel
def _pull_rows(matrix: Floats, values: Floats, total: Floats) -> None:
    """total = matrix @ values, four rows at a time so that each value is loaded once for them."""
    rows, columns = matrix.shape
    for i in range(0, rows, 4):
        j, k, m = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
        first = second = third = fourth = 0.0
        for s in range(np.uint64(columns)):
            first += matrix[i, s] * values[s]
            second += matrix[j, s] * values[s]
            third += matrix[k, s] * values[s]
            fourth += matrix[m, s] * values[s]
        total[i], total[j], total[k], total[m] = first, second, third, fourth


@kernel
def _multiply(matrix: Floats, vector: Floats) -> None:
    """Replace `vector` by its product with a block-diagonal matrix (d, k)."""
    dimension, width = matrix.shape
    if width == 1:
        for i in range(dimension):
            vector[i] *= matrix[i, 0]
        return
    given = vector.copy()
    for i in range(dimension):
        block, total = np.uint64(i - i % width), 0.0
        for j in range(np.uint64(width)):
            total += matrix[i, j] * given[block + j]
        vector[i] = total


@kernel
def _forward(
    states: tuple[Floats, Ints, Bools, int],
    transitions: tuple[Floats, Ints, Ints, Ints],
    matrix: Floats,
    start: Floats,
    policy: Floats,
) -> Floats:
    features, blocks, _, dimension = states
    mass, entry_offsets, successors, sizes = transitions
    (horizon, size, actions), width = policy.shape, features.shape[3]
    visits, reach, mean = np.zeros((horizon, size, actions)), start.copy(), np.empty(dimension)
    for h in range(horizon):
        phi, offsets = layer_of(features, h), layer_of(blocks, h)
        mean[:] = 0.0
        for s in range(size):
            if reach[s] != 0:
                for a in range(actions):
                    visits[h, s, a] = weight = reach[s] * policy[h, s, a]
                    block = np.uint64(offsets[s, a])
                    for i in range(np.uint64(width)):
                        mean[block + i] += weight * phi[s, a, i]
        if h == horizon - 1:
            break
        reach[:] = 0.0
        if matrix.size:
            for row in range(len(matrix)):
                if mean[row] != 0:
                    share = mean[row]
                    for column in range(np.uint64(matrix.shape[1])):
                        reach[column] += share * matrix[row, column]
            continue
        psi, origins, ends = layer_of(mass, h), layer_of(entry_offsets, h), layer_of(successors, h)
        for e in range(sizes[h]):
            block, inflow = np.uint64(origins[e]), 0.0
            for i in range(np.uint64(width)):
                inflow += psi[e, i] * mean[block + i]
            reach[np.uint64(ends[e])] += inflow
    return visits
