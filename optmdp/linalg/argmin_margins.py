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


def leads(states: Features, thetas: Floats, actions: Ints) -> tuple[Floats, Floats]:
    """How far `actions` (n, H, S) lead each other action, (n, H, S, A), and the rounding in that.

    The lead is infinite over an action that the state lacks. The rounding is infinite for one with
    the same feature, which no theta could put behind.
    """
    arrays = np.ascontiguousarray(thetas, float), np.ascontiguousarray(actions, np.int64)
    return _leads(states.values, states.offsets, states.available, *arrays)


def differ(phi: Floats, other: Floats) -> Bools:
    """Whether two dense features differ by more than rounding."""
    sizes = (abs(phi) + abs(other)) * (phi != other)
    return np.asarray(abs(phi - other).sum(axis=-1) > TIE * sizes.sum(axis=-1))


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
    lead = rounding = apart = 0.0
    for i in range(np.uint64(values.shape[3])):
        x, y, theta = values[h, s, a, i], values[h, s, rival, i], thetas[n, h, own + i]
        noise = TIE * (abs(x) + abs(y)) * (x != y)
        lead, rounding = lead + (y - x) * theta, rounding + noise * abs(theta)
        apart += abs(y - x) - noise
    return lead, rounding, apart > 0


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


@kernel
def _leads(
    values: Floats, offsets: Ints, available: Bools, thetas: Floats, actions: Ints
) -> tuple[Floats, Floats]:
    layers, states, count = offsets.shape
    ahead = np.empty((len(thetas), layers, states, count))
    roundings = np.empty(ahead.shape)
    for n in range(len(thetas)):
        for h in range(layers):
            for s in range(states):
                a = actions[n, h, s]
                for rival in range(count):
                    lead, rounding, differs = _compare(values, offsets, thetas, n, h, s, a, rival)
                    real = available[h, s, rival]
                    ahead[n, h, s, rival] = lead if real else np.inf
                    roundings[n, h, s, rival] = real * rounding if differs or not real else np.inf
    return ahead, roundings
