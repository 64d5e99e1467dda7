"""The check that a `Span`, on which both solver and certificate stand, is that of the raw points.

Let Z (d, A) hold the points and B (r, A) the basis. If Z = C B up to the resolution, the points lie
in the basis's span. If C has rank r as well, the two spans are the same.
"""

import math
from functools import partial

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.kernels.gram_schmidt import inner, load_basis, orthogonalise, subtract
from optmdp.models.logdet.kernels.simd import LANES, workspace
from optmdp.models.logdet.kernels.span import Span
from optmdp.models.logdet.kernels.threads import over_batch, worth_batching

_ROUNDING = 1e-11  # of Z - C B, relative to how far a coordinate varies


def span_trouble(span: Span) -> str:
    """Why no answer on this span can be certified, or nothing. A span is audited once."""
    if span.doubts is not None:
        return _doubt(span, span.doubts)
    if not span.audited:
        size, rank, actions = span.basis.shape
        lanes, sound = LANES if worth_batching(size, actions, rank) else None, np.empty(size, bool)
        check = partial(audit_spans, lanes, span.lifted, span.resolution)
        data = span.points, span.available, span.ranks, span.basis
        over_batch(check, 4 * actions * rank, *data, sound)
        if not sound.all():
            return f"the span that was found for problem {sound.argmin()} is not that of its points"
        span.audited = True
    return ""


def _doubt(span: Span, doubts: Floats) -> str:
    s = int(doubts.argmax())
    thickness, rank = doubts[s], span.ranks[s]
    count = f"resolution={thickness / 100:.0e} to count it, " if thickness > 1e-13 else ""
    drop = max(np.sqrt(thickness * min(span.thinnest[s], 0.1)), 1e-15)
    return (
        f"its rank cannot be told: past {rank} directions, one of thickness {thickness:.0e} may be "
        f"rounding noise. Centre and scale the variables, or give {count}resolution={drop:.0e} "
        "to leave it out"
    )


@kernel
def audit_spans(
    lanes: int | None,
    lifted: bool,
    resolution: float,
    points: Floats,
    available: Bools,
    ranks: Ints,
    basis: Floats,
    sound: Bools,
) -> None:
    """Each coordinate is in units of its largest entry, as the resolution is."""
    size, most, actions = basis.shape
    dimension = points.shape[2] + lifted
    stack, rows = workspace(lanes, most + dimension, actions)  # B, and Z under it
    _, transpose = workspace(lanes, most, dimension)  # of C
    lengths, squares = workspace(lanes, 4, dimension)  # of C's columns, then of Z and of Z - C B
    ones, weights = workspace(lanes, 1, max(actions, dimension))
    ones[:], width = 1.0, ones.shape[2]
    for start in range(0, size, width):
        for lane in range(width):
            s = min(start + lane, size - 1)
            load_basis(stack, lane, basis[s], ranks[s], available[s])
            _load_points(stack[most:], lane, points[s], available[s], lifted)
        for j in range(dimension):
            squares[2, j] = inner(rows, most + j, most + j, weights)
        for i in range(most):
            for j in range(dimension):
                transpose[i, j] = inner(rows, most + j, i, weights)
                subtract(rows, most + j, transpose[i, j], i)
        for j in range(dimension):
            squares[3, j] = inner(rows, most + j, most + j, weights)
        orthogonalise(transpose, weights, squares)

        for lane in range(min(width, size - start)):
            s, count = start + lane, 0
            for a in range(actions):
                count += available[s, a]
            thinnest = resolution * math.sqrt(count)
            sound[s] = 0 <= ranks[s] <= most
            for j in range(dimension):
                allowed = (10 * thinnest) ** 2 + _ROUNDING**2 * lengths[2, j, lane]
                sound[s] &= lengths[3, j, lane] <= allowed
            for i in range(min(ranks[s], most)):
                sound[s] &= lengths[1, i, lane] > (thinnest / 30) ** 2


@inner_kernel
def _load_points(rows: Floats, lane: int, points: Floats, available: Bools, lifted: bool) -> None:
    """Beside a constant coordinate, an offset changes no span. It is taken off to save digits."""
    actions, dimension = points.shape
    first = 0
    while not available[first]:
        first += 1
    for j in range(dimension):
        largest, offset = 1e-300, lifted * points[first, j]
        for a in range(actions):
            largest = max(largest, abs(points[a, j]) * available[a])
        for a in range(actions):
            rows[j, a, lane] = (points[a, j] - offset) * available[a] * (1 / largest)
    for a in range(actions if lifted else 0):
        rows[dimension, a, lane] = available[a]
