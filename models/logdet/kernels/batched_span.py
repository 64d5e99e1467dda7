"""The spans of eight problems in step. It does not pivot, and leaves doubtful ones to `span`."""

import math

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.logdet.kernels.simd import (
    LANES,
    SPARE,
    Lanes,
    allocate,
    as_lanes,
    four_products,
    if_less,
    larger,
    spread,
    sqrt,
)

THICK = 1e-2  # a pivot below this share of its row has lost digits to cancellation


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
        norm = sqrt(four_products(rows, i, i, 0, length)[0])
        triangle[i, i], scale = norm, if_less(least, norm, 1.0 / norm, 0.0)
        for k in range(length):
            rows[i, k] = rows[i, k] * scale
        for first in range(i + 1, size, 4):
            products = four_products(rows, first, i, 0, length)
            for j in range(first, min(first + 4, size)):
                triangle[i, j] = along = products[j - first]
                for k in range(length):
                    rows[j, k] = rows[j, k] - along * rows[i, k]
