"""Comparing the scores phi(s, a)' theta of a state's actions, whatever the columns' units.

Two actions are compared by the difference of their features, so a large column that they share
cancels exactly. They tie if the result is within the rounding of the columns in which they differ.
"""

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features

TIE = 4e-15  # relative: some twenty roundings


def least_actions(states: Features, thetas: ArrayLike) -> Ints:
    """argmin_a phi(s, a)' theta_h, (n, H, S), for thetas (n, H, d). The lowest index wins ties."""
    return _least(
        states.values, states.offsets, states.available, np.ascontiguousarray(thetas, float)
    )


def difference(phi: Floats, other: Floats) -> Floats:
    """phi - other for dense features, with 0 in each column where rounding explains it."""
    return np.where(abs(phi - other) > TIE * (abs(phi) + abs(other)), phi - other, 0.0)


def distinct_actions(phi: Floats, available: Bools) -> Bools:
    """`available` (..., A), less each action that has the feature of an earlier one."""
    distinct = available.copy()
    for a in range(1, distinct.shape[-1]):
        new = difference(phi[..., :a, :], phi[..., a, None, :]).any(axis=-1)
        distinct[..., a] &= new.all(axis=-1, where=distinct[..., :a])
    return distinct


@kernel
def _compare(
    values: Floats, offsets: Ints, thetas: Floats, n: int, h: int, s: int, a: int, rival: int
) -> tuple[float, float, bool]:
    """The lead of a over its rival, the rounding in it, and whether their features differ."""
    own, other = np.uint64(offsets[h, s, a]), np.uint64(offsets[h, s, rival])
    if own != other:  # one-hot features, on different coordinates
        x, y = values[h, s, a, 0], values[h, s, rival, 0]
        mine, theirs = x * thetas[n, h, own], y * thetas[n, h, other]
        return theirs - mine, TIE * (abs(theirs) + abs(mine)), (x != 0) | (y != 0)
    lead, rounding, differs = 0.0, 0.0, False
    for i in range(np.uint64(values.shape[3])):
        x, y, theta = values[h, s, a, i], values[h, s, rival, i], thetas[n, h, own + i]
        noise = TIE * (abs(x) + abs(y)) * (x != y)
        lead, rounding = lead + (y - x) * theta, rounding + noise * abs(theta)
        differs |= abs(y - x) > noise
    return lead, rounding, differs


@kernel
def _least(values: Floats, offsets: Ints, available: Bools, thetas: Floats) -> Ints:
    layers, states, actions = offsets.shape
    chosen = np.empty((len(thetas), layers, states), np.int64)
    for n in range(len(thetas)):
        for h in range(layers):
            for s in range(states):
                best = -1
                for a in range(actions):
                    if available[h, s, a]:
                        if best < 0:
                            best = a
                            continue
                        lead, rounding, differs = _compare(
                            values, offsets, thetas, n, h, s, a, best
                        )
                        best = a if differs & (lead > rounding) else best
                for a in range(best - 1, -1, -1):  # an equal one may have tied with an earlier best
                    if available[h, s, a]:
                        lead, _, differs = _compare(values, offsets, thetas, n, h, s, a, best)
                        best = a if (lead == 0) | (not differs) else best
                chosen[n, h, s] = max(best, 0)
    return chosen
