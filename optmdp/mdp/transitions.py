"""psi in factored form, and the two recursions that use it: values backwards, occupancy forwards.

The true psi and a learner's sums of phi(s, a) over the transitions into each s' have one form,
so exact planning and least-squares backups are one recursion.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.mdp.features import Features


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
        return cls.of_entries(blocks[:, block, successor], block * width, successor)

    @classmethod
    def of_entries(cls, mass: Floats, offsets: Ints, successors: Ints) -> "Transitions":
        """From mass (H - 1, E, k) on entries (E,) that all layers share, sorted by offset."""
        layers, size, _ = mass.shape
        offsets, successors = (np.tile(part, (layers, 1)) for part in (offsets, successors))
        return cls(np.array(mass, order="C"), offsets, successors, np.full(layers, size))

    @property
    def arrays(self) -> tuple[Floats, Ints, Ints, Ints]:
        """The fields, as kernels take them."""
        return self.mass, self.offsets, self.successors, self.sizes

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
            transitions.arrays,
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
        transitions.arrays,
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
    weights, target = np.zeros((horizon, dimension)), np.empty(dimension)
    q, values = np.empty((horizon, size, actions)), np.empty((horizon, size))
    for h in range(horizon - 1, -1, -1):
        if h < horizon - 1:
            target[:] = 0.0
            for e in range(sizes[h]):
                block, successor = np.uint64(entry_offsets[h, e]), successors[h, e]
                value = carry[h + 1, successor] * values[h + 1, successor]
                for i in range(np.uint64(width)):
                    target[block + i] += mass[h, e, i] * value
            for first in range(0, dimension, width):
                for i in range(first, first + width):
                    if inverse.size == 0:
                        weights[h, i] = target[i]
                    else:
                        for j in range(width):
                            weights[h, i] += inverse[h, i, j] * target[first + j]
        for s in range(size):
            value = np.inf if policy.size == 0 else 0.0
            for a in range(actions):
                block, total = np.uint64(offsets[h, s, a]), immediate[h, s, a]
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
            for e in range(sizes[h]):
                block, inflow = np.uint64(entry_offsets[h, e]), 0.0
                for i in range(np.uint64(width)):
                    inflow += mass[h, e, i] * mean[block + i]
                reach[successors[h, e]] += inflow
    return visits
