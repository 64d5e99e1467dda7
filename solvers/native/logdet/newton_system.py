"""The linear system of one Newton step, for the change dx and the rows' multipliers dy:

    K dx + R' dy = side,        R dx - diag(softness) dy = -residual.

A row of softness 0 is a constraint. A row v of softness 1 adds v v' to K (Woodbury's identity), so
a Hessian of low rank is never formed. K is dense on its first variables, and diagonal on the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import inner_kernel, kernel
from optmdp.solvers.native.logdet.padded_rows import padded
from optmdp.solvers.native.logdet.whitening import cholesky


class System(NamedTuple):
    """With N variables and q rows. `factorise` overwrites all of it."""

    dense: Floats  # the upper triangle of K's dense part; then U, with U'U = K
    diagonal: Floats  # (N,): added to K; then 1 / U_ii
    rows: Floats  # R, (q, N); then R U^-1
    normal: Floats  # the factor of R K^-1 R' + diag(softness)
    scratch: Floats  # (2, q)


@kernel
def new_system(dense: int, variables: int, rows: int) -> System:
    matrices = padded(dense, dense), np.zeros(variables), np.zeros((rows, variables))
    return System(*matrices, padded(rows, rows), np.empty((2, rows)))


@inner_kernel
def factorise(system: System, constraints: int) -> None:
    """The first rows are the `constraints`, and the others have softness 1."""
    dense, diagonal, rows, normal, scratch = system
    for i in range(len(dense)):
        dense[i, i] += diagonal[i]
    cholesky(dense, len(dense))
    for i in range(len(diagonal)):
        diagonal[i] = dense[i, i] if i < len(dense) else 1 / math.sqrt(diagonal[i])
    for i in range(len(rows)):
        _forward(dense, diagonal, rows[i])
    _gram(rows, normal)
    for i in range(len(rows)):  # constraints may repeat one another, so they are a little soft too
        normal[i, i] += 1e-14 * normal[i, i] if i < constraints else 1.0
    cholesky(normal, len(normal))
    for i in range(len(rows)):
        scratch[0, i] = normal[i, i]


@inner_kernel
def solve(system: System, dx: Floats, dy: Floats, residual: Floats) -> None:
    """Overwrite the side in `dx` with the change, and fill in `dy`."""
    dense, diagonal, rows, normal, scratch = system
    pivots, change = scratch[0], scratch[1]
    _forward(dense, diagonal, dx)
    for i in range(len(rows)):
        dy[i] = 0.0
    for _ in range(2):  # the second pass removes the first's rounding error
        for i in range(len(rows)):
            total = residual[i] if i < len(residual) else -dy[i]
            for j in range(len(dx)):
                total += rows[i, j] * dx[j]
            change[i] = total
        _forward(normal, pivots, change)
        _backward(normal, pivots, change)
        for i in range(len(rows)):
            dy[i] += change[i]
            for j in range(len(dx)):
                dx[j] -= rows[i, j] * change[i]
    _backward(dense, diagonal, dx)


@kernel
def _gram(rows: Floats, out: Floats) -> None:
    """Fill in rows rows', by BLAS."""
    products = np.dot(rows, rows.T)
    for i in range(len(rows)):
        for j in range(len(rows)):
            out[i, j] = products[i, j]


@inner_kernel
def _forward(factor: Floats, inverses: Floats, x: Floats) -> None:
    """x <- U^-T x, where U is `factor` and then diagonal, and `inverses` has each 1 / U_ii."""
    size = np.uintp(len(factor))
    for i in range(size):
        x[i] = entry = x[i] * inverses[i]
        for j in range(i + np.uintp(1), size):
            x[j] -= entry * factor[i, j]
    for i in range(size, np.uintp(len(x))):
        x[i] *= inverses[i]


@inner_kernel
def _backward(factor: Floats, inverses: Floats, x: Floats) -> None:
    """x <- U^-1 x."""
    size = np.uintp(len(factor))
    for i in range(size, np.uintp(len(x))):
        x[i] *= inverses[i]
    for row in range(len(factor) - 1, -1, -1):
        total = 0.0
        for j in range(np.uintp(row + 1), size):
            total += factor[np.uintp(row), j] * x[j]
        x[row] = (x[row] - total) * inverses[row]
