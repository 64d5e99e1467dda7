"""Cholesky factors and leverages of eight problems in step, for large batches.

These take no branch for any one problem, so they do not pivot. They report their cancellation, and
problems that are ill conditioned are left to `whitening`.
"""

import math

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.models.logdet.kernels.simd import (
    LANES,
    SPARE,
    Four,
    Lanes,
    add_four,
    four_entries,
    four_products,
    if_less,
    larger,
    spread,
    sqrt,
)


@kernel
def _store(rows: Lanes, i: int, k: int, four: Four) -> None:
    for step in range(4):
        rows[np.uintp(i + step), np.uintp(k)] = four[step]


@kernel
def _tile(rows: Lanes, i: int, j: int, stop: int) -> tuple[Four, Four, Four, Four]:
    """`four_products` with each of the rows j to j + 3, at a third of the memory traffic."""
    a = b = c = d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for k in range(stop):
        left, (w, x, y, z) = four_entries(rows, i, k), four_entries(rows, j, k)
        a, b, c, d = (
            add_four(a, left, w),
            add_four(b, left, x),
            add_four(c, left, y),
            add_four(d, left, z),
        )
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
            _store(out, i, j, four_products(rows, first + i, first + j, 0, length))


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
                    _store(
                        matrix, i, j + k, add_four(four_entries(matrix, i, j + k), tile[k], minus)
                    )
        scale = spread(0.0)
        for i in range(j, rows, 4):
            a, b, c, d = add_four(
                four_entries(matrix, i, j), four_products(matrix, i, j, done, j), minus
            )
            if i == j:
                scale = 1.0 / sqrt(larger(a, 1e-300))
            _store(matrix, i, j, (a * scale, b * scale, c * scale, d * scale))
        matrix[j, j] = scale


@kernel
def substitute(matrix: Lanes, size: int, row: int) -> None:
    """Overwrite one more row b of B with b L^-T, after `cholesky`."""
    for i in range(0, size, 4):
        sums = four_products(matrix, i, row, 0, i)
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
