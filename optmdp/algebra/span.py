"""The span of each problem's points, on which its log-determinant is taken."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from optmdp.algebra.batches import over_batch
from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError

_THIN = 1e-4  # a direction this thin is known to Gram-Schmidt only to 1e-12


@dataclass(frozen=True)
class Span:
    """What n problems of A points need of their points, whatever the costs."""

    available: Bools  # (n, A)
    ranks: Ints  # (n,)
    basis: Floats  # (n, R, A), orthonormal rows; left out where the points are independent
    log_volumes: Floats  # (n,): log det on the span, less log det in the basis
    thinnest: Floats  # (n,): the smallest direction that counts, relative to its coordinate
    twins: Ints  # (n, A): the first available point equal to each
    independent: bool  # whether every problem has as many dimensions as points

    def coordinates(self, problem: int) -> Floats:
        """One problem's points in its basis, as columns: (r, A)."""
        rank, available = self.ranks[problem], self.available[problem]
        if rank == available.sum():
            return np.asarray(np.eye(len(available))[available])
        return np.asarray(self.basis[problem, :rank])


def resolution_of(points: ArrayLike, given: float | None) -> float:
    """The thinnest direction that is not rounding noise: by default, in the points' precision."""
    if given is None:
        return {"f": 2e-6, "e": 1e-2}.get(np.asarray(points).dtype.char, 1e-11)
    if not 1e-15 <= given <= 0.1:
        raise InputError(f"resolution is {given}: give a number from 1e-15 to 0.1")
    return float(given)


def find_span(points: Floats, available: Bools, lifted: bool, resolution: float) -> Span:
    """The span of the available points (n, A, d), or of (point, 1) if they are `lifted`."""
    size, actions, dimension = points.shape
    most = min(actions, dimension + lifted)
    ranks, twins = np.empty(size, np.int64), np.empty((size, actions), np.int64)
    basis, log_volumes, thinnest = np.zeros((size, most, actions)), np.empty(size), np.empty(size)
    found = ranks, basis, log_volumes, thinnest, twins
    work = 500 + actions * dimension * most
    over_batch(partial(_find_spans, lifted, resolution), work, points, available, *found)
    dependent = ranks < available.sum(axis=1)
    if (thin := dependent & (thinnest < _THIN)).any():
        for rank in np.unique(ranks[thin]):
            some = thin & (ranks == rank)
            z = np.pad(points[some], [(0, 0), (0, 0), (0, int(lifted))], constant_values=1)
            basis[some, :rank] = _exact_basis(z.mT * available[some, None], rank)
    return Span(available, *found, not dependent.any())


def _exact_basis(rows: Floats, rank: int) -> Floats:
    """A basis of each batch of rows (n, d, A), accurate however nearly they are dependent.

    Any exact combination of the rows stays in their span. So the SVD only proposes combinations,
    and they are formed in slices of 20 bits, whose products have no rounding error.
    """
    rows = np.ldexp(rows, -np.frexp(abs(rows).max(axis=-1, keepdims=True))[1])
    left, singular, _ = np.linalg.svd(rows, full_matrices=False)
    (u, u2, u3), (z, z2, z3) = _slices(left[..., :rank].mT), _slices(rows)
    combined = u @ z + u @ z2 + u2 @ z + (u @ z3 + u2 @ (z2 + z3) + u3 @ rows)
    combined /= singular[:, :rank, None]
    return np.asarray(np.linalg.solve(np.linalg.cholesky(combined @ combined.mT), combined))


def _slices(values: Floats) -> tuple[Floats, Floats, Floats]:
    first = np.round(values * 2.0**20) / 2.0**20
    second = np.round((values - first) * 2.0**40) / 2.0**40
    return first, second, values - first - second


@kernel
def _find_spans(
    lifted: bool,
    resolution: float,
    points: Floats,
    available: Bools,
    ranks: Ints,
    basis: Floats,
    log_volumes: Floats,
    thinnest: Floats,
    twins: Ints,
) -> None:
    size, actions, dimension = points.shape
    width = dimension + lifted
    live, original = np.empty(actions, np.int64), np.empty((width, actions))
    for s in range(size):
        count = 0
        for a in range(actions):
            live[count], twins[s, a] = a, a
            count += available[s, a]
        for k in range(count):
            original[width - 1, k] = 1.0
            for j in range(dimension):
                original[j, k] = points[s, live[k], j]

        # One row a coordinate, scaled so that units cannot change the rank. Given the constant
        # row, a common offset says nothing, and subtracting it first keeps every digit.
        rows = np.empty((width, count))
        for j in range(width):
            largest, offset = 1e-300, original[j, 0] if lifted and j < dimension else 0.0
            for k in range(count):
                largest = max(largest, abs(original[j, k]))
            for k in range(count):
                rows[j, k] = (original[j, k] - offset) * (1 / largest)
        rank, least, _ = _orthonormalise(rows, resolution * math.sqrt(count))
        ranks[s], thinnest[s] = rank, least / math.sqrt(count)

        change = np.empty((rank, width))  # from the basis back to the points' coordinates
        for i in range(rank):
            for j in range(width):
                total = 0.0
                for k in range(count):
                    total += rows[i, k] * original[j, k]
                change[i, j] = total
        log_volumes[s] = 2 * _orthonormalise(change, 0.0)[2]

        if rank < count:
            for i in range(rank):
                for k in range(count):
                    basis[s, i, live[k]] = rows[i, k]
            _find_twins(points[s], live[:count], twins[s])


@kernel
def _orthonormalise(rows: Floats, tolerance: float) -> tuple[int, float, float]:
    """Gram-Schmidt in place, longest row first, until none is longer than `tolerance`.

    Returns the rank, the last length that counted, and the sum of the lengths' logarithms.
    """
    size, length = rows.shape
    squares = np.empty(size)
    for i in range(size):
        squares[i] = _dot(rows, i, i)
    first_squares = squares.copy()
    least, log_volume = math.inf, 0.0
    for rank in range(min(size, length)):
        pivot = rank
        for i in range(rank, size):
            pivot = i if squares[i] > squares[pivot] else pivot
        for k in range(length):
            rows[rank, k], rows[pivot, k] = rows[pivot, k], rows[rank, k]
        square, before = squares[pivot], first_squares[pivot]
        squares[pivot], first_squares[pivot] = squares[rank], first_squares[rank]
        if square < 1e-4 * before:  # cancellation has cost it its orthogonality
            for i in range(rank):
                square = _reject(rows, rank, i)
        if not math.sqrt(square) > tolerance:
            return rank, least, log_volume
        least = math.sqrt(square)
        log_volume += math.log(least)
        for k in range(length):
            rows[rank, k] *= 1 / least
        for i in range(rank + 1, size):
            squares[i] = _reject(rows, i, rank)
    return min(size, length), least, log_volume


@kernel
def _dot(rows: Floats, i: int, j: int) -> float:
    total = 0.0
    for k in range(rows.shape[1]):
        total += rows[i, k] * rows[j, k]
    return total


@kernel
def _reject(rows: Floats, i: int, unit: int) -> float:
    """Remove from row i its part along a unit row, and return its squared length."""
    along, square = _dot(rows, i, unit), 0.0
    for k in range(rows.shape[1]):
        rows[i, k] -= along * rows[unit, k]
        square += rows[i, k] ** 2
    return square


@kernel
def _find_twins(points: Floats, live: Ints, twins: Ints) -> None:
    """Point each live point at its first copy, through a hash table."""
    slots, bits = np.full(2 * len(live) + 1, -1), points.view(np.int64)
    for a in live:
        key = 0
        for j in range(points.shape[1]):
            key = (key ^ (key >> 29)) * 1_000_003 + (bits[a, j] if points[a, j] else 0)
        slot = (key ^ (key >> 32)) % len(slots)
        while slots[slot] >= 0:
            equal = True
            for j in range(points.shape[1]):
                equal &= points[a, j] == points[slots[slot], j]
            if equal:
                break
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if slots[slot] < 0:
            slots[slot] = a
        twins[a] = slots[slot]
