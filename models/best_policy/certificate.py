"""Both sides of the occupancy LP's duality, from the stored numbers of phi and psi alone.

Values V are dual feasible if every reduced cost is at least 0:

    r(s, a) = loss(s, a) + sum_s' P(s' | s, a) V_{h+1}(s') - V_h(s)

Every mu whose flows balance then has the loss <start, V_1> + sum mu r, so none has less than
<start, V_1>, and sum mu r is the duality gap. Checking a V would cost as much as finding the best
one, so it is found here, by loops that share nothing with `optmdp.linalg.transitions`.
"""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel

Phi = tuple[Floats, Ints, Bools, int]  # the fields of `Features`
Psi = tuple[Floats, Ints, Ints, Ints]  # the fields of `Transitions`

_ROUNDING = 1e-15  # a reduced cost below this share of the losses summed in it counts as 0


@kernel
def dual_solution(phi: Phi, psi: Psi, losses: Floats) -> tuple[Floats, Floats]:
    """V_1, (S,), and r, (H, S, A), for the greatest dual feasible V. A missing action's r is 0."""
    (features, blocks, available, dimension), (mass, origins, ends, entries) = phi, psi
    horizon, states, actions, width = features.shape
    # Each sum has a twin over |loss|, its size, which bounds its rounding.
    values, sizes, reduced = np.zeros(states), np.zeros(states), np.zeros(losses.shape)
    q, q_size = np.empty(actions), np.empty(actions)
    for h in range(horizon - 1, -1, -1):
        w, w_size = np.zeros(dimension), np.zeros(dimension)
        for e in range(entries[h] if h < horizon - 1 else 0):
            block, end = np.uint64(origins[h, e]), np.uint64(ends[h, e])
            for i in range(np.uint64(width)):
                w[block + i] += mass[h, e, i] * values[end]
                w_size[block + i] += mass[h, e, i] * sizes[end]
        for s in range(states):
            values[s] = np.inf
            for a in range(actions):
                block, total, size = np.uint64(blocks[h, s, a]), 0.0, 0.0
                for i in range(np.uint64(width)):
                    total += features[h, s, a, i] * w[block + i]
                    size += features[h, s, a, i] * w_size[block + i]
                q[a], q_size[a] = losses[h, s, a] + total, abs(losses[h, s, a]) + size
                if available[h, s, a] and q[a] < values[s]:
                    values[s], sizes[s] = q[a], q_size[a]
            for a in range(actions):
                if available[h, s, a] and q[a] - values[s] > _ROUNDING * (q_size[a] + sizes[s]):
                    reduced[h, s, a] = q[a] - values[s]
    return values, reduced


@kernel
def primal_solution(phi: Phi, psi: Psi, start: Floats, actions: Ints) -> Floats:
    """The one mu, (H, S, A), that is 0 off `actions` (H, S) and whose flows balance."""
    (features, blocks, _, dimension), (mass, origins, ends, entries) = phi, psi
    horizon, states, _, width = features.shape
    mu, inflow = np.zeros(blocks.shape), start.copy()
    for h in range(horizon):
        mean = np.zeros(dimension)
        for s in range(states):
            a = actions[h, s]
            mu[h, s, a], inflow[s] = inflow[s], 0.0
            for i in range(width):
                mean[blocks[h, s, a] + i] += mu[h, s, a] * features[h, s, a, i]
        for e in range(entries[h] if h < horizon - 1 else 0):
            for i in range(np.uint64(width)):
                inflow[np.uint64(ends[h, e])] += mass[h, e, i] * mean[np.uint64(origins[h, e]) + i]
    return mu
