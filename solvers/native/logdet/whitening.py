"""Leverages z' M(p)^-1 z, with M(p) = sum_a p_a z_a z_a', by Cholesky's factorisation.

Points are the columns of a padded matrix. Whitening changes their basis so that M(p) = I, after
which a leverage is a squared length. No inverse of M is formed: its condition number is the spread
of the costs.
"""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.kernels.gram_schmidt import extend_product
from optmdp.solvers.native.logdet.padded_rows import padded, subtract_rows

STEADY = 1e-2  # a pivot below this share of its diagonal entry has lost digits to cancellation
_STRIP = 64  # columns that are carried through a substitution together, to stay in cache


@inner_kernel
def cholesky(matrix: Floats, columns: int) -> float:
    """Overwrite the upper triangle of [M | B] with [U | U^-T B], where U'U = M.

    The diagonal holds 1 / U_ii. Returns the least share of a diagonal entry left in its pivot.
    A pivot lost to rounding is raised, so that U is always invertible.
    """
    steadiness = 1.0
    for i in range(len(matrix)):
        entry = matrix[i, i]
        subtract_rows(matrix, i, matrix, i, matrix, (0, i), (i, columns), 1.0)
        pivot = max(matrix[i, i], 1e-15 * entry, 1e-300)
        steadiness = min(steadiness, pivot / entry if entry > 0 else 0.0)
        scale = 1 / math.sqrt(pivot)
        subtract_rows(matrix, i, matrix, i, matrix, (0, 0), (i, columns), scale)
        matrix[i, i] = scale
    return steadiness


@inner_kernel
def substitute(factor: Floats, rows: Floats, triangular: bool) -> None:
    """Overwrite `rows` with U^-T rows. If they are lower `triangular`, the zeros are skipped."""
    for start in range(0, rows.shape[1], _STRIP):
        first = start if triangular else 0
        for i in range(first, len(rows)):
            stop = min(start + _STRIP, i + 1 if triangular else rows.shape[1])
            subtract_rows(rows, i, factor, i, rows, (first, i), (start, stop), factor[i, i])


@kernel
def factorise(points: Floats, support: Ints, weights: Floats) -> tuple[Floats, float, float]:
    """The Cholesky factor of M, log det M, and the steadiness, for these weights on `support`."""
    rank, size = len(points), len(support)
    roots, factor = padded(size, rank), padded(rank, rank)
    for k in range(size):
        root, action = math.sqrt(weights[k]), np.uintp(support[k])
        for i in range(rank):
            roots[k, i] = root * points[i, action]
    for i in range(rank):
        subtract_rows(factor, i, roots, i, roots, (0, size), (i, rank), -1.0)
    steadiness = cholesky(factor, rank)
    logarithm, product = 0.0, 1.0
    for i in range(rank):
        logarithm, product = extend_product(logarithm, product, factor[i, i])
    return factor, -2 * (logarithm + math.log(product)), steadiness


@kernel
def whiten(points: Floats, support: Ints, weights: Floats) -> float:
    """Whiten `points` in place, and return log det M: minus infinity if M is singular.

    An unsteady pass still improves the basis, so repeating it recovers full accuracy.
    """
    total = 0.0
    for _ in range(8 if len(support) >= len(points) else 0):
        factor, log_det, steadiness = factorise(points, support, weights)
        if not steadiness > 0:
            break
        substitute(factor, points, False)
        total += log_det
        if steadiness > STEADY:
            return total
    return -math.inf


@inner_kernel
def squared_lengths(points: Floats, out: Floats) -> None:
    """Each column's squared length: its leverage, once the points are whitened."""
    for a in range(len(out)):
        out[a] = 0.0
    for i in range(len(points)):
        for a in range(len(out)):
            out[a] += points[i, a] ** 2
