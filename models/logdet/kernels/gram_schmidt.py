"""Weighted Gram-Schmidt: the one factorisation behind the certificate, which no solver uses.

Rows are vectors over the actions, with the inner product <u, v> = sum_a weight_a u_a v_a. They are
not normalised. Their entries are numbers, or the vectors of `simd` for eight problems at once.
"""

import math

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.kernels.simd import Lanes


@inner_kernel
def inner(rows: Lanes, i: int, j: int, weights: Lanes) -> Lanes:
    """<row i, row j>, under the `weights` (1, A)."""
    total = 0.0 * weights[0, 0]
    for a in range(rows.shape[1]):
        total = total + weights[0, a] * rows[np.uintp(i), a] * rows[np.uintp(j), a]
    return total


@inner_kernel
def subtract(rows: Lanes, i: int, multiple: Lanes, j: int) -> None:
    """Take a multiple of row j from row i."""
    for a in range(rows.shape[1]):
        rows[np.uintp(i), a] = rows[np.uintp(i), a] - multiple * rows[np.uintp(j), a]


@inner_kernel
def orthogonalise(rows: Lanes, weights: Lanes, squares: Lanes) -> None:
    """Make the rows orthogonal. That changes neither their span nor their Gram determinant.

    `squares` (2, rows) gets their squared lengths before and after. A row that has shrunk by a
    factor is only orthogonal to within that factor times the rounding error.
    """
    for i in range(len(rows)):
        squares[0, i] = inner(rows, i, i, weights)
    for i in range(len(rows)):
        squares[1, i] = inner(rows, i, i, weights)
        inverse = 1.0 / (squares[1, i] + 1e-300)
        for later in range(i + 1, len(rows)):
            subtract(rows, later, inner(rows, later, i, weights) * inverse, i)


@inner_kernel
def load_basis(rows: Floats, lane: int, basis: Floats, rank: int, available: Bools) -> None:
    """Copy a problem's basis (R, A) into a lane. Independent points are their own basis."""
    count = 0
    for a in range(len(available)):
        count += available[a]
    for i in range(len(basis)):
        for a in range(len(available)):
            rows[i, a, lane] = basis[i, a] if available[a] and i < rank < count else 0.0
    if rank == count:
        for a in range(len(available)):
            if available[a]:
                count -= 1
                rows[count, a, lane] = 1.0


@kernel
def extend_product(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """Extend the product exp(logarithm) * product, taking a logarithm only to stay in range."""
    if 1e-100 < product * factor < 1e100:
        return logarithm, product * factor
    return logarithm + math.log(product) + math.log(factor), 1.0
