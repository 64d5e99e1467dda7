"""Symmetric d x d matrices that are zero outside k x k diagonal blocks, one matrix a layer.

They are stored as (H, d, k): each row holds only its own block's entries. With dense features
k = d and these are ordinary matrices; with one-hot features k = 1 and they are diagonals.
Sums and multiples are those of the arrays.
"""

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.compiled import kernel

_WIDE = 24  # from this width on, it pays to look for layers that repeat and parts that are apart
_FOR_LAPACK = 100  # the width from which its speed outweighs its overhead


def ridge_inverse(matrices: Floats, ridge: float) -> Floats:
    """(ridge I + M)^-1 for positive semidefinite M."""
    width = matrices.shape[2]
    if width < _WIDE:
        return _invert_blocks(matrices, float(ridge))
    blocks = np.ascontiguousarray(matrices).reshape(-1, width, width)
    fresh = _differs_from_last(blocks)  # pooled layers are equal
    inverse = np.zeros(blocks.shape)
    if (left := _invert_by_parts(blocks, float(ridge), fresh, inverse)).any():
        inverse[left] = np.linalg.inv(blocks[left] + ridge * np.eye(width))
    for repeat in np.flatnonzero(~fresh):
        inverse[repeat] = inverse[repeat - 1]
    return inverse.reshape(matrices.shape)


@kernel
def _invert_blocks(matrices: Floats, ridge: float) -> Floats:
    width = matrices.shape[2]
    if width == 1:
        return 1.0 / (matrices + ridge)
    inverse = matrices.copy()
    for block in inverse.reshape(-1, width, width):
        _gauss_jordan(block, ridge)
    return inverse


@kernel
def _differs_from_last(blocks: Floats) -> Bools:
    entries, differs = blocks.reshape(len(blocks), -1), np.ones(len(blocks), np.bool_)
    for b in range(1, len(blocks)):
        i = 0
        while i < entries.shape[1] and entries[b, i] == entries[b - 1, i]:
            i += 1
        differs[b] = i < entries.shape[1]
    return differs


@kernel
def _invert_by_parts(blocks: Floats, ridge: float, wanted: Bools, inverse: Floats) -> Bools:
    """Invert each set of coordinates that no entry links to the rest on its own.

    Sparse features make many such parts. Returns the blocks that have a large one, and are left.
    """
    width, left = blocks.shape[1], np.zeros(len(blocks), np.bool_)
    part, free = np.empty(width, np.uint64), np.empty(width, np.uint64)
    for b in range(len(blocks)):
        count = 0  # of the coordinates that are in no part yet
        for i in range(width * wanted[b]):
            free[count], inverse[b, i, i] = i, 1 / ridge
            count += blocks[b, i, i] != 0  # else its whole row is 0
        while count and not left[b]:
            count -= 1
            part[0], size, searched = free[count], 1, 0
            while searched < size < _FOR_LAPACK:
                row, searched, unlinked = blocks[b, part[searched]], searched + 1, 0
                for j in free[:count]:
                    if row[j] != 0:
                        part[size], size = j, size + 1
                    else:
                        free[unlinked], unlinked = j, unlinked + 1
                count = unlinked
            left[b] = size >= _FOR_LAPACK
            if not left[b]:
                small = np.empty((size, size))
                for i in range(size):
                    for j in range(size):
                        small[i, j] = blocks[b, part[i], part[j]]
                _gauss_jordan(small, ridge)
                for i in range(size):
                    for j in range(size):
                        inverse[b, part[i], part[j]] = small[i, j]
    return left


@kernel
def _gauss_jordan(block: Floats, ridge: float) -> None:
    """Replace a square matrix M by (ridge I + M)^-1."""
    width = len(block)
    for i in range(width):
        block[i, i] += ridge
    for i in range(width):
        pivot_row = block[i]
        scale, pivot_row[i] = 1.0 / pivot_row[i], 1.0
        for j in range(width):
            pivot_row[j] *= scale
        for other in range(width):
            if other != i:
                row = block[other]
                factor, row[i] = row[i], 0.0
                for j in range(width):
                    row[j] -= factor * pivot_row[j]


def product(matrices: Floats, vectors: Floats) -> Floats:
    """M v, shaped (H, d) like the vectors."""
    width = matrices.shape[-1]
    if width == 1:
        return matrices[..., 0] * vectors
    blocks = matrices.reshape(-1, width, width)
    return (blocks @ vectors.reshape(-1, width, 1)).reshape(vectors.shape)


def pooled(sums: Floats) -> Floats:
    """Vectors or matrices that hold, in every layer, the sum over all layers."""
    return np.repeat(sums.sum(axis=0, keepdims=True), len(sums), axis=0)


def full(matrices: Floats) -> Floats:
    """The same matrices written out, (H, d, d)."""
    layers, dimension, width = matrices.shape
    rows = np.arange(dimension)[:, None]
    written_out = np.zeros((layers, dimension, dimension))
    written_out[:, rows, rows - rows % width + np.arange(width)] = matrices
    return written_out
