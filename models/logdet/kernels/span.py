"""The span of each problem's points, on which its log-determinant is taken."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.models.logdet.kernels.thin_span import examine
from optmdp.models.logdet.kernels.threads import over_batch, worth_batching

# The resolution for features that a program has computed, where any rank will serve: a learner's.
COMPUTED = 1e-11
THIN = 1e-4  # a direction this thin is known to Gram-Schmidt only to 1e-12

# By type: the thinnest direction that counts, and the thickest that rounding to the type explains.
_PRECISIONS = {"d": (1e-14, 1e-14), "f": (2e-6, 9e-8), "e": (1e-2, 7e-4)}


@dataclass
class Span:
    """What n problems of A points need of their points, whatever the costs."""

    points: Floats  # (n, A, d), as they were given
    lifted: bool  # whether each has a last coordinate 1 as well
    resolution: float  # the thinnest direction that counts
    available: Bools  # (n, A)
    ranks: Ints  # (n,)
    basis: Floats  # (n, R, A), orthonormal rows; left out where the points are independent
    log_volumes: Floats  # (n,): log det on the span, less log det in the basis
    thinnest: Floats  # (n,): the smallest direction that counts, relative to its coordinate
    doubts: Floats | None  # (n,): a direction left out that may be real, or 0; None if all are 0
    independent: bool  # whether every problem has as many dimensions as points
    audited: bool = False  # whether a certificate has checked all this against the points

    @cached_property
    def twins(self) -> Ints:
        """The first available point equal to each, (n, A)."""
        twins = np.empty(self.available.shape, np.int64)
        find_twins(self.points, self.available, twins)
        return twins

    def coordinates(self, problem: int) -> Floats:
        """One problem's points in its basis, as columns: (r, A)."""
        rank, available = self.ranks[problem], self.available[problem]
        if rank == available.sum():
            return np.asarray(np.eye(len(available))[available])
        return np.asarray(self.basis[problem, :rank])


def find_span(
    points: NDArray[Any], available: Bools, lifted: bool, resolution: float | None
) -> Span:
    """The span of the available points (n, A, d), or of (point, 1) if they are `lifted`.

    With no resolution, a direction counts unless rounding to the points' own type explains it.
    """
    rounding, coarse = None, False
    if resolution is None:
        resolution, rounding = _PRECISIONS.get(points.dtype.char, _PRECISIONS["d"])
        if points.dtype.kind in "iu" and abs(points).max() > 2**40:
            rounding = 0.0  # integers are exact, though doubles may not show it
        coarse = rounding != resolution
    elif not 1e-15 <= resolution <= 0.1:
        raise InputError(f"resolution is {resolution}: give a number from 1e-15 to 0.1")
    numbers, (size, actions, dimension) = points.astype(float, copy=False), points.shape
    most = min(actions, dimension + lifted)
    ranks, basis = np.empty(size, np.int64), np.zeros((size, most, actions))
    found = ranks, basis, np.empty(size), (thinnest := np.empty(size))
    work, options = 300 + actions * dimension * most, (lifted, float(resolution))
    ranks.fill(-1)
    if worth_batching(size, actions, dimension + lifted):
        from optmdp.models.logdet.kernels import batched_span

        over_batch(partial(batched_span.find_spans, *options), work / 8, numbers, available, *found)
    over_batch(partial(find_spans, *options, True), work, numbers, available, *found)

    unsure, doubts = np.empty(size, bool), None
    wary = rounding is not None
    independent = _screen(numbers, available, lifted, ranks, thinnest, wary, coarse, unsure)
    if np.count_nonzero(unsure):
        *better, doubted = examine(points[unsure], available[unsure], lifted, resolution, rounding)
        for array, part in zip(found, better, strict=True):
            array[unsure] = part
        independent = bool((ranks == available.sum(axis=1)).all())
        if doubted.any():
            doubts = np.zeros(size)
            doubts[unsure] = doubted
    return Span(numbers, lifted, resolution, available, *found, doubts, independent)


@kernel
def _screen(
    points: Floats,
    available: Bools,
    lifted: bool,
    ranks: Ints,
    thinnest: Floats,
    wary: bool,
    coarse: bool,
    unsure: Bools,
) -> bool:
    """Mark the problems that need `examine`, and return whether all have independent points.

    They are those with a thin direction. If the rank is `wary` of being wrong, they are also those
    that lost a direction while their type is `coarse`, or their entries are far apart in size.
    """
    size, actions, dimension = points.shape
    independent = True
    for s in range(size):
        count = 0
        for a in range(actions):
            count += available[s, a]
        independent &= ranks[s] == count
        unsure[s] = thinnest[s] < (THIN if ranks[s] < count else 1e-6 * wary)
        if wary and ranks[s] < min(count, dimension + lifted):
            unsure[s] |= coarse
            for j in range(dimension):
                least, largest = math.inf, 0.0
                for a in range(actions):
                    entry = abs(points[s, a, j])
                    least, largest = min(least, entry if entry else least), max(largest, entry)
                unsure[s] |= least < 1e-11 * largest
    return independent


@kernel
def find_spans(
    lifted: bool,
    resolution: float,
    with_volumes: bool,
    points: Floats,
    available: Bools,
    ranks: Ints,
    basis: Floats,
    log_volumes: Floats,
    thinnest: Floats,
) -> None:
    """Fill in the span of each problem whose rank is still -1."""
    size, actions, dimension = points.shape
    width = dimension + lifted
    live, room = np.empty(actions, np.int64), np.empty(width * actions)
    for s in range(size):
        if ranks[s] >= 0:
            continue
        count = 0
        for a in range(actions):
            live[count] = a
            count += available[s, a]

        # One row for each coordinate that varies, scaled so that units cannot change the rank.
        # Given the constant row, a common offset says nothing, and subtracting it saves digits.
        rows, used = room[: width * count].reshape(width, count), 0
        for j in range(dimension):
            largest, varies, offset = 1e-300, False, lifted * points[s, live[0], j]
            for k in range(count):
                entry = points[s, np.uintp(live[k]), j]
                rows[used, k], largest = entry - offset, max(largest, abs(entry))
                varies |= entry != offset
            for k in range(count if varies else 0):
                rows[used, k] *= 1 / largest
            used += varies
        for k in range(count if lifted else 0):
            rows[used, k] = 1.0
        rank, least, _ = _orthonormalise(rows[: used + lifted], resolution * math.sqrt(count))
        ranks[s], thinnest[s] = rank, least / math.sqrt(count)
        for i in range(rank if rank < count else 0):
            for k in range(count):
                basis[s, i, np.uintp(live[k])] = rows[i, k]

        if with_volumes:
            change = np.zeros((rank, width))  # from the basis back to the points' coordinates
            for i in range(rank):
                for k in range(count):
                    entry, point = rows[i, k], np.uintp(live[k])
                    change[i, width - 1] += lifted * entry
                    for j in range(dimension):
                        change[i, j] += entry * points[s, point, j]
            log_volumes[s] = 2 * _orthonormalise(change, 0.0)[2]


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
def find_twins(points: Floats, available: Bools, twins: Ints) -> None:
    """Point each available point at its first copy, through a hash table."""
    size, actions, dimension = points.shape
    slots, bits = np.empty(2 * actions + 1, np.int64), points.view(np.int64)
    for s in range(size):
        slots[:] = -1
        for a in range(actions):
            twins[s, a], key = a, 0
            if not available[s, a]:
                continue
            for j in range(dimension):
                entry = bits[s, a, j] if points[s, a, j] else 0  # the same for 0 and -0
                key = (key * 1_000_003 + (entry >> 30)) & 0x7FFFFFFF
            slot = (((key * 2654435761) & 0xFFFFFFFF) * len(slots)) >> 32
            while slots[slot] >= 0:
                equal = True
                for j in range(dimension):
                    equal &= points[s, a, j] == points[s, slots[slot], j]
                if equal:
                    break
                slot = slot + 1 if slot + 1 < len(slots) else 0
            if slots[slot] < 0:
                slots[slot] = a
            twins[s, a] = slots[slot]
