"""psi in factored form, and the two recursions that use it: values backwards, occupancy forwards.

The true psi and a learner's sums of phi(s, a) over the transitions into each s' have one form,
so exact planning and least-squares backups are one recursion.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optmdp.algebra.features import Features
from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel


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
        shape = layers, len(mass)
        return cls(
            np.broadcast_to(mass, (*shape, mass.shape[1])),
            np.broadcast_to(offsets, shape),
            np.broadcast_to(successors, shape),
            np.full(layers, len(mass)),
        )

    @property
    def arrays(self) -> tuple[Floats, Ints, Ints, Ints]:
        return self.mass, self.offsets, self.successors, self.sizes

    @cached_property
    def stored(self) -> tuple[Floats, Ints, Ints, Ints]:
        """`arrays` as kernels take them: a repeated layer stands once."""
        if self.mass.strides[0]:
            return self.arrays
        return self.mass[:1].copy(), self.offsets[:1].copy(), self.successors[:1].copy(), self.sizes

    def absolute_sum(self, dimension: int) -> Floats:
        """sum_s' |psi_h(s')|, which Definition 2 bounds, as (H, d); 0 in the last layer."""
        layers, _, width = self.mass.shape
        totals = np.zeros((layers + 1, dimension))
        coordinates = self.offsets[..., None] + np.arange(width)
        np.add.at(totals, (np.arange(layers)[:, None, None], coordinates), np.abs(self.mass))
        return totals

    def dense(self, layer: int, dimension: int, states: int) -> Floats:
        """One layer written out, (d, S)."""
        used = layer, slice(self.sizes[layer])
        rows = self.offsets[used][:, None] + np.arange(self.mass.shape[2])
        psi = np.zeros((dimension, states))
        psi[rows, self.successors[used][:, None]] = self.mass[used]
        return psi


class Backup(NamedTuple):
    weights: Floats  # w, (H, d); 0 in the last layer
    q: Floats  # Q, (H, S, A)
    values: Floats  # V, (H, S)


_NONE = np.empty((0, 0, 0))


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
            (states.values, states.offsets, states.available, states.dimension),
            transitions.stored,
            np.ascontiguousarray(immediate, float),
            _NONE if policy is None else policy,
            _NONE if inverse is None else inverse,
            bounds,
            carried,
        )
    )


def occupancy(states: Features, transitions: Transitions, start: Floats, policy: Floats) -> Floats:
    """mu(s, a) of a policy table, (H, S, A)."""
    return _forward(
        (states.values, states.offsets, states.available, states.dimension),
        transitions.stored,
        start,
        policy,
    )


@kernel
def _backward(
    states: tuple[Floats, Ints, Bools, int],
    transitions: tuple[Floats, Ints, Ints, Ints],
    immediate: Floats,
    policy: Floats,
    inverse: Floats,
    bounds: Floats,
    carry: Floats,
) -> tuple[Floats, Floats, Floats]:
    phi, offsets, available, dimension = states
    mass, entry_offsets, successors, sizes = transitions
    horizon, size, actions, width = phi.shape
    weights, carried = np.zeros((horizon, dimension)), np.empty(size)
    q, values = np.empty((horizon, size, actions)), np.empty((horizon, size))
    for h in range(horizon - 1, -1, -1):
        if h < horizon - 1:
            for s in range(size):
                carried[s] = carry[h + 1, s] * values[h + 1, s]
            t = min(h, len(mass) - 1)
            _pull(mass[t], entry_offsets[t, : sizes[h]], successors[t], carried, weights[h])
            if inverse.size:
                _multiply(inverse[h], weights[h])
        for s in range(size):
            value = np.inf if policy.size == 0 else 0.0
            for a in range(actions):
                block, total = np.uint64(offsets[h, s, a]), immediate[h, s, a]
                if width == 1:
                    total += phi[h, s, a, 0] * weights[h, block]
                else:
                    for i in range(np.uint64(width)):
                        total += phi[h, s, a, i] * weights[h, block + i]
                q[h, s, a] = total = min(max(total, bounds[0, h]), bounds[1, h])
                if policy.size:
                    value += policy[h, s, a] * total
                elif available[h, s, a]:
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
    start: Floats,
    policy: Floats,
) -> Floats:
    phi, offsets, _, dimension = states
    mass, entry_offsets, successors, sizes = transitions
    horizon, size, actions, width = phi.shape
    visits, reach, mean = np.zeros((horizon, size, actions)), start.copy(), np.empty(dimension)
    for h in range(horizon):
        mean[:] = 0.0
        for s in range(size):
            if reach[s] != 0:
                for a in range(actions):
                    visits[h, s, a] = weight = reach[s] * policy[h, s, a]
                    block = np.uint64(offsets[h, s, a])
                    for i in range(np.uint64(width)):
                        mean[block + i] += weight * phi[h, s, a, i]
        if h < horizon - 1:
            reach[:] = 0.0
            t = min(h, len(mass) - 1)
            for e in range(sizes[h]):
                block, inflow = np.uint64(entry_offsets[t, e]), 0.0
                for i in range(np.uint64(width)):
                    inflow += mass[t, e, i] * mean[block + i]
                reach[successors[t, e]] += inflow
    return visits
