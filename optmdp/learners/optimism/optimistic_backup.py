"""Least-squares value iteration in which whatever is unknown leads to the best state reached."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features
from optmdp.linalg.layers import layer_of
from optmdp.linalg.transitions import Transitions


class Optimism(NamedTuple):
    """The parts of the bonus b in `optimistic_backup`, each (H, S, A)."""

    bonuses: Floats
    errors: Floats  # variances of the losses
    widths: Floats  # multiples of |phi|^2 in the norm of the inverse


class OptimisticFit(NamedTuple):
    weights: Floats  # w, (H, d)
    variances: Floats  # v, (H, d), equal within a block
    bonuses: Floats  # (S,): the sum of b that the greedy policy expects, from each first state


def optimistic_backup(
    states: Features,
    transitions: Transitions,
    inverse: Floats,
    losses: Floats,
    optimism: Optimism | None = None,
) -> OptimisticFit:
    """The Bellman recursion, where V_{h+1} spans [V*, V* + R] on the states reached so far:

        w_h       = inverse_h  sum_s' psi_h(s') (V_{h+1}(s') - V*)
        v_h       = the variance of V_{h+1}(s') about that fit, block by block
        f_h(s, a) = clip(phi' w_h, 0, R)
        b_h(s, a) = bonuses + min(sqrt(errors + v_h widths), sqrt(errors) + f_h(s, a))
        V_h(s)    = min_a  losses(s, a) + f_h(s, a) - b_h(s, a)

    So the ridge in `inverse` shrinks towards V*, and a constant added to a layer's `losses`
    (H, S, A) changes nothing. The clip and the minimum say that the next state's mean value lies in
    that span, even for an optimist. Without them, errors could multiply from layer to layer.
    """
    optimism = optimism or Optimism(*[np.zeros(states.shape)] * 3)
    return OptimisticFit(*_backward(states.stored, transitions.stored, inverse, losses, *optimism))


@kernel
def _backward(
    states: tuple[Floats, Ints, Bools, int],
    transitions: tuple[Floats, Ints, Ints, Ints],
    inverse: Floats,
    losses: Floats,
    given: Floats,
    errors: Floats,
    widths: Floats,
) -> tuple[Floats, Floats, Floats]:
    (features, blocks, real, dimension), (mass, starts, successors, sizes) = states, transitions
    horizon, size, actions = losses.shape
    weights, variances = np.zeros((horizon, dimension)), np.zeros((horizon, dimension))
    values, bonuses, later_bonuses = np.zeros(size), np.zeros(size), np.zeros(dimension)
    reach = most_bonus = 0.0
    for h in range(horizon - 1, -1, -1):
        if h < horizon - 1:
            reached = layer_of(successors, h)[: sizes[h]]
            best, reach, most_bonus = _extremes(reached, values, bonuses)
            entries = layer_of(mass, h), layer_of(starts, h), reached
            sums = _moments(entries, values, best, bonuses, dimension)
            _regress(sums, inverse[h], weights[h], variances[h], later_bonuses)
        phi, offsets, available = layer_of(features, h), layer_of(blocks, h), layer_of(real, h)
        for s in range(size):
            values[s] = np.inf
            for a in range(actions):
                block, ahead, later = np.uint64(offsets[s, a]), 0.0, 0.0
                for i in range(np.uint64(phi.shape[2])):
                    ahead += phi[s, a, i] * weights[h, block + i]
                    later += phi[s, a, i] * later_bonuses[block + i]
                ahead = min(max(ahead, 0.0), reach)
                own = max(errors[h, s, a], 0.0)
                error = np.sqrt(own + max(variances[h, block] * widths[h, s, a], 0.0))
                bonus = given[h, s, a] + min(error, np.sqrt(own) + ahead)
                q = losses[h, s, a] + ahead - bonus
                if available[s, a] and q < values[s]:
                    values[s], bonuses[s] = q, bonus + min(max(later, 0.0), most_bonus)
    return weights, variances, bonuses


@kernel
def _extremes(reached: Ints, values: Floats, bonuses: Floats) -> tuple[float, float, float]:
    """V*, the range R of the values and the greatest bonus, among these states. 0 if none."""
    best, worst, most_bonus = np.inf, -np.inf, 0.0
    for state in reached:
        best, worst = min(best, values[np.uint64(state)]), max(worst, values[np.uint64(state)])
        most_bonus = max(most_bonus, bonuses[np.uint64(state)])
    return (best, worst - best, most_bonus) if len(reached) else (0.0, 0.0, 0.0)


@kernel
def _moments(
    entries: tuple[Floats, Ints, Ints], values: Floats, best: float, bonuses: Floats, dimension: int
) -> Floats:
    """The sums over s' of psi(s') times 1, V - V*, its square, and the bonuses, as (d, 4)."""
    (mass, starts, successors), sums = entries, np.zeros((dimension, 4))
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

    The constant 1 is linear in phi, so its fit turns a sum of phi times x into the sum of x. A few
    tries may show no variance, so each block gets one more sample: the typical block's variance.
    """
    dimension, width = inverse.shape
    counts, typical, repeated = np.empty(dimension), 0.0, 0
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
