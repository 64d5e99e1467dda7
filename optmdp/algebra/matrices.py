"""Symmetric d x d matrices that are zero outside k x k diagonal blocks, one matrix a layer.

They are stored as (H, d, k): each row holds only its own block's entries. With dense features
k = d and these are ordinary matrices; with one-hot features k = 1 and they are diagonals.
Sums and multiples are those of the arrays.
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel


def ridge_inverse(matrices: Floats, ridge: float) -> Floats:
    """(ridge I + M)^-1 for positive semidefinite M."""
    width = matrices.shape[2]
    if width < 100:  # where LAPACK's overhead outweighs its speed
        return _gauss_jordan(matrices, float(ridge))
    blocks = matrices.reshape(-1, width, width) + ridge * np.eye(width)
    return np.asarray(np.linalg.inv(blocks), float).reshape(matrices.shape)


@kernel
def _gauss_jordan(matrices: Floats, ridge: float) -> Floats:
    width = matrices.shape[2]
    if width == 1:
        return 1.0 / (matrices + ridge)
    inverse = matrices.copy()
    for block in inverse.reshape(-1, width, width):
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
    return inverse


def pseudo_inverse(matrices: Floats) -> Floats:
    width = matrices.shape[-1]
    if width == 1:
        return np.divide(1, matrices, out=np.zeros_like(matrices), where=matrices > 0)
    blocks = np.linalg.pinv(matrices.reshape(-1, width, width), rtol=1e-14, hermitian=True)
    return np.asarray(blocks, float).reshape(matrices.shape)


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
