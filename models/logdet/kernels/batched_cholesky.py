"""Spans, Cholesky factors and leverages of eight problems in step, for large batches.

These take no branch for any one problem, so they do not pivot. They vouch only for the problems
that are well conditioned, and leave the others to `span` and `leverages`. Matrices have SPARE rows
past their last, because rows are worked on four at a time.
"""

import math

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.logdet.kernels.simd import (
    LANES,
    Lanes,
    allocate,
    as_lanes,
    if_less,
    larger,
    spread,
    sqrt,
)

SPARE = 3
THICK = 1e-2  # a pivot below this share of its row has lost digits to cancellation


_Four = tuple[Lanes, Lanes, Lanes, Lanes]


@kernel
def _column(rows: Lanes, i: int, k: int) -> _Four:
    """Entry k of the rows i to i + 3."""
    j = np.uintp(k)
    a, b = rows[np.uintp(i), j], rows[np.uintp(i + 1), j]
    return a, b, rows[np.uintp(i + 2), j], rows[np.uintp(i + 3), j]


@kernel
def _add(sums: _Four, terms: _Four, x: Lanes) -> _Four:
    a, b = sums[0] + terms[0] * x, sums[1] + terms[1] * x
    return a, b, sums[2] + terms[2] * x, sums[3] + terms[3] * x


@kernel
def _store(rows: Lanes, i: int, k: int, four: _Four) -> None:
    for step in range(4):
        rows[np.uintp(i + step), np.uintp(k)] = four[step]


@kernel
def _products(rows: Lanes, i: int, j: int, start: int, stop: int) -> _Four:
    """The inner products of the rows i to i + 3 with row j, over the entries start to stop."""
    sums = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for k in range(np.uintp(start), np.uintp(stop)):
        sums = _add(sums, _column(rows, i, k), rows[np.uintp(j), np.uintp(k)])
    return sums


@kernel
def _tile(rows: Lanes, i: int, j: int, stop: int) -> tuple[_Four, _Four, _Four, _Four]:
    """`_products` with each of the rows j to j + 3, at a third of the memory traffic."""
    a = b = c = d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for k in range(stop):
        left, (w, x, y, z) = _column(rows, i, k), _column(rows, j, k)
        a, b, c, d = _add(a, left, w), _add(b, left, x), _add(c, left, y), _add(d, left, z)
    return a, b, c, d


@kernel
def gram(out: Lanes, rows: Lanes, first: int, size: int, length: int) -> None:
    """The lower triangle of B B', where B is `size` rows from `first` on."""
    for i in range(0, size, 4):
        for j in range(0, min(i + 4, size - 3), 4):
            tile = _tile(rows, first + i, first + j, length)
            for step in range(4):
                _store(out, i, j + step, tile[step])
        for j in range(size - size % 4, min(i + 4, size)):
            _store(out, i, j, _products(rows, first + i, first + j, 0, length))


@kernel
def cholesky(matrix: Lanes, size: int, rows: int) -> None:
    """Overwrite M, stacked on B, with L, stacked on B L^-T, where L L' = M.

    The diagonal holds 1 / L_jj.
    """
    done, minus = 0, spread(-1.0)  # the columns that tiles have already taken from this one
    for j in range(size):
        if j % 4 == 0:
            done = j if 12 <= j <= size - 4 else 0
            for i in range(j, rows if done else j, 4):
                tile = _tile(matrix, i, j, j)
                for k in range(4):
                    _store(matrix, i, j + k, _add(_column(matrix, i, j + k), tile[k], minus))
        scale = spread(0.0)
        for i in range(j, rows, 4):
            a, b, c, d = _add(_column(matrix, i, j), _products(matrix, i, j, done, j), minus)
            if i == j:
                scale = 1.0 / sqrt(larger(a, 1e-300))
            _store(matrix, i, j, (a * scale, b * scale, c * scale, d * scale))
        matrix[j, j] = scale


@kernel
def substitute(matrix: Lanes, size: int, row: int) -> None:
    """Overwrite one more row b of B with b L^-T, after `cholesky`."""
    for i in range(0, size, 4):
        sums = _products(matrix, i, row, 0, i)
        for j in range(i, min(i + 4, size)):
            rest = matrix[row, j] - sums[j - i]
            for k in range(i, j):
                rest = rest - matrix[j, k] * matrix[row, k]
            matrix[row, j] = rest * matrix[j, j]


@kernel
def load_points(stack: Floats, basis: Floats, start: int) -> None:
    """Put the points of the problems from `start` on into the rows of `stack` after M's."""
    size, rank, actions = basis.shape
    for lane in range(LANES):
        s = np.uintp(min(start + lane, size - 1))
        for i in range(rank):
            for a in range(actions):
                stack[np.uintp(rank + SPARE + a), i, lane] = basis[s, i, a]


@kernel
def whiten(stack: Lanes, scratch: Lanes, p: Lanes, ranks: Lanes, leverages: Lanes) -> Lanes:
    """Whiten the points in `stack` under p (1, A), and fill in their leverages (1, A).

    Returns the largest ratio of a diagonal entry of M to its pivot, which measures cancellation.
    M is 1 on the coordinates past a problem's rank.
    """
    rank, actions = stack.shape[1], p.shape[1]
    first = rank + SPARE
    for a in range(actions):
        root = sqrt(p[0, a])
        for i in range(rank):
            scratch[i, a] = root * stack[np.uintp(first + a), i]
    gram(stack, scratch, 0, rank, actions)
    for i in range(rank):
        stack[i, i] = scratch[i, 0] = if_less(i, ranks, stack[i, i], 1.0)
    cholesky(stack, rank, first + actions)
    cancellation = spread(1.0)
    for i in range(rank):
        share = scratch[i, 0] * stack[i, i] * stack[i, i]
        cancellation = larger(cancellation, if_less(0.0, share, share, math.inf))
    for a in range(actions):
        total = spread(0.0)
        for i in range(rank):
            total = total + stack[np.uintp(first + a), i] * stack[np.uintp(first + a), i]
        leverages[0, a] = total
    return cancellation


@kernel
def find_leverages(
    basis: Floats, ranks: Ints, p: Floats, leverages: Floats, log_dets: Floats
) -> None:
    """Fill in the leverages and log det M(p) of each problem whose M is well conditioned."""
    size, rank, actions = basis.shape
    stack, scratch = allocate(rank + actions + 2 * SPARE, rank), allocate(rank + SPARE, actions)
    weights, found, numbers = allocate(1, actions), allocate(1, actions), allocate(1, 2)
    vectors = as_lanes(numbers)
    for start in range(0, size, LANES):
        load_points(stack, basis, start)
        for lane in range(LANES):
            s = min(start + lane, size - 1)
            numbers[0, 0, lane] = ranks[s]
            for a in range(actions):
                weights[0, a, lane] = p[s, a]
        vectors[0, 1] = whiten(
            as_lanes(stack), as_lanes(scratch), as_lanes(weights), vectors[0, 0], as_lanes(found)
        )
        for lane in range(min(LANES, size - start)):
            product = 1.0
            for i in range(rank):
                product *= stack[i, i, lane]
            if numbers[0, 1, lane] * THICK < 1 and 1e-300 < product < 1e300:
                log_dets[start + lane] = -2 * math.log(product)
                for a in range(actions):
                    leverages[start + lane, a] = found[0, a, lane]


@kernel
def find_spans(
    lifted: bool,
    resolution: float,
    points: Floats,
    available: Bools,
    ranks: Ints,
    basis: Floats,
    log_volumes: Floats,
    thinnest: Floats,
) -> None:
    """As `span.find_spans`, where each direction is thick or else plainly rounding noise."""
    size, actions, dimension = points.shape
    width = dimension + lifted
    numbers, notes = allocate(width + SPARE, actions), allocate(4, width)
    rows, noted = as_lanes(numbers), as_lanes(notes)  # a row's unit, its length and its volume
    change = as_lanes(allocate(width + SPARE, width))
    unused = as_lanes(allocate(width + SPARE, width))
    for start in range(0, size, LANES):
        for lane in range(LANES):
            source = np.uintp(min(start + lane, size - 1))
            for a in range(actions):
                real = 1.0 * available[source, a]
                numbers[0, a, lane] = real
                for j in range(dimension):
                    numbers[np.uintp(lifted + j), a, lane] = real * points[source, a, j]
        for j in range(width):
            largest = spread(1e-300)
            for a in range(actions):
                largest = larger(largest, larger(rows[j, a], 0.0 - rows[j, a]))
            noted[0, j], scale = largest, 1.0 / largest
            for a in range(actions):
                rows[j, a] = rows[j, a] * scale
        _orthonormalise(rows, actions, change, THICK)
        for i in range(width):
            noted[1, i], square = change[i, i], spread(0.0)
            for j in range(width):
                entry = change[i, j] * noted[0, j] if j >= i else spread(0.0)
                change[i, j] = if_less(THICK, noted[1, i], entry, 0.0)
                square = square + change[i, j] * change[i, j]
            noted[2, i] = sqrt(square)
        _orthonormalise(change, width, unused, 0.0)
        for i in range(width):
            noted[3, i] = unused[i, i]

        for lane in range(min(LANES, size - start)):
            s, count, rank, least, volume, clear = start + lane, 0, 0, math.inf, 1.0, True
            for a in range(actions):
                count += available[s, a]
            root = math.sqrt(count)
            for i in range(width):
                length = notes[1, i, lane]
                if length > THICK:
                    rank, least, volume = rank + 1, min(least, length), volume * notes[3, i, lane]
                    clear &= (notes[3, i, lane] > 1e-4 * notes[2, i, lane]) & (
                        1e-99 < volume < 1e99
                    )
                else:
                    clear &= length < resolution * root
            if not (clear and rank < count and least > resolution * root * 100):
                continue
            ranks[s], thinnest[s], log_volumes[s], rank = (
                rank,
                least / root,
                2 * math.log(volume),
                0,
            )
            for i in range(width):
                if notes[1, i, lane] > THICK:
                    for a in range(actions):
                        basis[s, rank, a] = numbers[i, a, lane]
                    rank += 1


@kernel
def _orthonormalise(rows: Lanes, length: int, triangle: Lanes, least: float) -> None:
    """Gram-Schmidt in place, so that the old rows are triangle' rows. Short rows become 0."""
    size = triangle.shape[1]
    for i in range(size):
        norm = sqrt(_products(rows, i, i, 0, length)[0])
        triangle[i, i], scale = norm, if_less(least, norm, 1.0 / norm, 0.0)
        for k in range(length):
            rows[i, k] = rows[i, k] * scale
        for first in range(i + 1, size, 4):
            products = _products(rows, first, i, 0, length)
            for j in range(first, min(first + 4, size)):
                triangle[i, j] = along = products[j - first]
                for k in range(length):
                    rows[j, k] = rows[j, k] - along * rows[i, k]
