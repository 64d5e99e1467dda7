"""Least-squares value iteration in which whatever is unknown leads to the best state reached."""

from typing import NamedTuple

import numpy as np

from optmdp.algebra.features import Features
from optmdp.algebra.transitions import Transitions
from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel


class Plan(NamedTuple):
    weights: Floats  # w, (H, d)
    variances: Floats  # v, (H, d), equal within a block
    bonuses: Floats  # (S,): the sum of b that the greedy policy expects, from each first state


def hopeful_backup(
    states: Features,
    transitions: Transitions,
    inverse: Floats,
    losses: Floats,
    doubts: Floats | None = None,
    errors: Floats | None = None,
    optimism: float = 0.0,
) -> Plan:
    """The Bellman recursion, with V* the least V_{h+1} of any state that a transition led to:

        w_h       = inverse_h  sum_s' psi_h(s') (V_{h+1}(s') - V*)
        v_h       = optimism^2 times the variance of V_{h+1}(s') about that fit, block by block
        b_h(s, a) = doubts(s, a) + sqrt(errors(s, a) + v_h |phi|^2_{inverse_h})
        V_h(s)    = min_a  losses(s, a) + phi' w_h - b_h(s, a)

    So the ridge in `inverse` shrinks towards V*, and a constant added to a layer's losses changes
    nothing. `losses`, `doubts` and `errors` are (H, S, A).
    """
    none = np.zeros(states.shape)
    return Plan(
        *_backward(
            (states.values, states.offsets, states.available),
            transitions.stored,
            inverse,
            (losses, none if doubts is None else doubts, none if errors is None else errors),
            states.squared_norm(inverse) if optimism else none,
            optimism,
        )
    )


@kernel
def _backward(
    states: tuple[Floats, Ints, Bools],
    transitions: tuple[Floats, Ints, Ints, Ints],
    inverse: Floats,
    tables: tuple[Floats, Floats, Floats],
    widths: Floats,
    optimism: float,
) -> tuple[Floats, Floats, Floats]:
    (phi, offsets, available), (mass, starts, successors, sizes) = states, transitions
    (losses, doubts, errors), (horizon, size, actions, width) = tables, phi.shape
    weights, variances = np.zeros(inverse.shape[:2]), np.zeros(inverse.shape[:2])
    values, bonuses, ahead = np.zeros(size), np.zeros(size), np.zeros(inverse.shape[1])
    for h in range(horizon - 1, -1, -1):
        if h < horizon - 1:
            t, used = min(h, len(mass) - 1), sizes[h]
            sums = _moments(mass[t], starts[t], successors[t, :used], values, bonuses, len(ahead))
            _regress(sums, inverse[h], weights[h], variances[h], ahead)
            variances[h] *= optimism**2
        for s in range(size):
            values[s] = np.inf
            for a in range(actions):
                block, q, later = np.uint64(offsets[h, s, a]), losses[h, s, a], 0.0
                for i in range(np.uint64(width)):
                    q += phi[h, s, a, i] * weights[h, block + i]
                    later += phi[h, s, a, i] * ahead[block + i]
                error = errors[h, s, a] + variances[h, block] * widths[h, s, a]
                bonus = doubts[h, s, a] + np.sqrt(max(error, 0.0))
                if available[h, s, a] and q - bonus < values[s]:
                    values[s], bonuses[s] = q - bonus, bonus + later
    return weights, variances, bonuses


@kernel
def _moments(
    mass: Floats, starts: Ints, successors: Ints, values: Floats, bonuses: Floats, dimension: int
) -> Floats:
    """The sums over s' of psi(s') times 1, V - V*, its square, and the bonuses, as (d, 4)."""
    best, sums = np.inf, np.zeros((dimension, 4))
    for successor in successors:
        best = min(best, values[np.uint64(successor)])
    for e in range(len(successors)):
        block, successor = np.uint64(starts[e]), np.uint64(successors[e])
        excess, bonus = values[successor] - best, bonuses[successor]
        for i in range(np.uint64(mass.shape[1])):
            sums[block + i, 0] += mass[e, i]
            sums[block + i, 1] += mass[e, i] * excess
            sums[block + i, 2] += mass[e, i] * excess**2
            sums[block + i, 3] += mass[e, i] * bonus
    return sums


@kernel
def _regress(
    sums: Floats, inverse: Floats, weights: Floats, variances: Floats, bonuses: Floats
) -> None:
    """Fill in the fits of V - V* and of the bonuses, and the first fit's residual variances.

    A block that was tried once shows no variance, so each is given one more sample: of the mean
    variance of those that were tried again.
    """
    dimension, width = inverse.shape
    counts, typical, repeated = np.zeros(dimension), 0.0, 0
    for block in range(0, dimension, width):
        count = residual = 0.0
        for i in range(block, block + width):
            one = value = bonus = 0.0
            for j in range(width):
                one += inverse[i, j] * sums[block + j, 0]
                value += inverse[i, j] * sums[block + j, 1]
                bonus += inverse[i, j] * sums[block + j, 3]
            weights[i], bonuses[i] = value, bonus
            count += one * sums[i, 0]
            residual += one * sums[i, 2] - value * sums[i, 1]
        for i in range(block, block + width):
            counts[i], variances[i] = count, max(residual, 0.0)
        if count > 1.5:
            typical, repeated = typical + variances[block] / count, repeated + 1
    typical /= max(repeated, 1)
    for i in range(dimension):
        variances[i] = (variances[i] + typical) / (counts[i] + 1) if counts[i] > 0 else 0.0
