"""Kernels for wide features that are mostly 0, such as tiles."""

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.layers import layer_of


@kernel
def sparse_squared_norms(values: Floats, offsets: Ints, matrices: Floats) -> Floats:
    """phi' M phi from the entries of phi that are not 0. M's blocks may have any width."""
    (_, count, width), side = values.shape, np.uint64(matrices.shape[2])
    result = np.empty((len(matrices), count))
    blocked = matrices.shape[2] < matrices.shape[1]
    places, entries = np.empty(width, np.uint64), np.empty(width)
    for h in range(len(matrices)):
        phi, blocks = layer_of(values, h), layer_of(offsets, h)
        for n in range(count):
            size, total = 0, 0.0
            for i in range(width):
                if phi[n, i] != 0:
                    places[size], entries[size] = blocks[n] + i, phi[n, i]
                    size += 1
            whole_rows = side == width and 8 * size > width  # reading them is then quicker
            for i in range(size):
                row, inner = matrices[h, places[i]], 0.0
                if whole_rows:
                    for j in range(width):
                        inner += row[j] * phi[n, j]
                    total += entries[i] * inner
                    continue
                first = np.uint64(places[i] // side * side if blocked else np.uint64(0))
                for j in range(size):
                    if first <= places[j] and places[j] < first + side:
                        inner += row[places[j] - first] * entries[j]
                total += entries[i] * inner
            result[h, n] = total
    return result


@kernel
def used_columns(states: Floats) -> Floats:
    """The states (n, A, d), each with only the coordinates that its actions use, then zeros."""
    count, actions, dimension = states.shape
    used, most = np.zeros((count, dimension), np.bool_), 1
    for s in range(count):
        size = 0
        for a in range(actions):
            for i in range(dimension):
                used[s, i] |= states[s, a, i] != 0
        for i in range(dimension):
            size += used[s, i]
        most = max(most, size)
    kept = np.zeros((count, actions, most))
    for s in range(count):
        size = 0
        for i in range(dimension):
            if used[s, i]:
                for a in range(actions):
                    kept[s, a, size] = states[s, a, i]
                size += 1
    return kept
