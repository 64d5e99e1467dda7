"""The gap of a program under linear constraints, whose regulariser is a `Tape`."""

from math import inf
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.models.logdet.certificate.prices import EXACT, Region, priced_gaps, room
from optmdp.models.logdet.constraints import Prices
from optmdp.models.logdet.tape import Tape, inside, tangents

_MOVES = 10


class Bound(NamedTuple):
    """What is certified of n answers."""

    gaps: Floats  # (n,)
    values: Floats  # (n,): of the objective
    prices: Prices


@np.errstate(all="ignore")
def tangent_bound(tape: Tape, values: Floats, slopes: Floats, p: Floats, region: Region) -> Bound:
    """For the objective that has these values (n,) and slopes (n, A) at p, plus the tape's sum R.

    The tangent at p is a poor bound where R curves sharply, as -sqrt(p) does near 0. But R's
    tangent at any x gives a bound: its gap, plus R's height above it at p. So x moves towards the
    minimiser by Newton's method in log x, each weight apart, and the best bound is kept.
    """
    x = region.available * inside(p, np.minimum(region.lower, p), np.maximum(region.upper, p))
    at_p, gradients = tangents(tape, x, region.available)
    gaps, prices = priced_gaps(slopes + gradients, p, region)
    reduced = prices.weights
    for _ in range(_MOVES if len(tape.kinds) and EXACT < gaps.max() < inf else 0):
        steeper = tangents(tape, 1.0001 * x, region.available)[1]
        x = _newton_move(x, reduced, 1e4 * (steeper - gradients), region.lower, region.upper)
        at_x, gradients = tangents(tape, x, region.available)
        linear, (_, reduced) = priced_gaps(slopes + gradients, p, region)
        heights = abs(at_p - at_x - np.vecdot(gradients, p - x))
        gaps = np.fmin(gaps, linear + heights)
        if gaps[worst := gaps.argmax()] <= max(EXACT, 2 * heights[worst]):
            break
    return Bound(np.where(np.isfinite(at_p), gaps, inf), values + at_p, prices)


@kernel
def _newton_move(
    x: Floats, slopes: Floats, curvatures: Floats, lower: Floats, upper: Floats
) -> Floats:
    """A step that evens out the slopes, given each one's derivative in the logarithm of its weight.

    A weight moves by less the nearer it is to a bound, and the weights keep their sum.
    """
    moved, gives = x.copy(), np.empty(x.shape[1])
    for s in range(len(x)):
        total, level = 1e-300, 0.0
        for a in range(len(gives)):
            gives[a] = room(x[s, a], lower[s, a], upper[s, a]) / max(curvatures[s, a], 1e-9)
            total, level = total + gives[a], level + gives[a] * slopes[s, a]
        for a in range(len(gives)):
            if gives[a] > 0:
                move = max(-2.0, min((level / total - slopes[s, a]) * gives[a] / x[s, a], 2.0))
                # A weight that is too small harms the bound far more than one that is too large.
                moved[s, a] *= np.exp(move + min(move * move, 0.2 * abs(move)))
    return moved
