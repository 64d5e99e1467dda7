"""Proofs that linear constraints allow no distribution, or force some weights to be 0.

Take multipliers y, nonnegative on the inequalities, and let surplus = y'(A - b). Every allowed p
has surplus.p <= 0. So if the surplus is nowhere negative, p_a = 0 wherever it is positive.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from optmdp.arrays import Bools, Floats
from optmdp.models.logdet.certificate.prices import linear_program
from optmdp.models.logdet.constraints import Rows

_ROUNDING = 1e-13  # of a sum of products, relative to its terms


def excluded(parts: Sequence[Rows], problem: int, available: Bools) -> tuple[Bools, Floats]:
    """The available actions that must have no weight, and the y that proves it.

    A linear program proposes the y with a surplus of at least 1 at the most actions.
    """
    own = [part.take(problem) for part in parts]
    matrix = sparse.vstack([part.sparse(len(available)) for part in own], format="csr")
    matrix, bounds = matrix[:, available], np.concatenate([part.bounds for part in own])
    free = np.concatenate([np.full(len(part.bounds), part.equal) for part in own])
    count, actions = matrix.shape
    logarithms = np.bincount(matrix.tocoo().row, np.log(abs(matrix.data)), count)
    units = np.exp(logarithms / np.diff(matrix.indptr).clip(1))  # each row's geometric mean

    # The variables are y, b'y and min(surplus, 1).
    scaled = sparse.diags_array(1 / units) @ matrix
    found = linear_program(
        np.r_[np.zeros(count + 1), -np.ones(actions)],
        sparse.hstack(
            [-scaled.T, sparse.coo_array(np.ones((actions, 1))), sparse.eye_array(actions)]
        ),
        np.zeros(actions),
        [np.r_[bounds / units, -1, np.zeros(actions)]],
        [0],
        bounds=[*((None if x else 0, None) for x in free), (None, None), *[(0, 1)] * actions],
        method="highs-ipm",  # the simplex method takes a pivot for each cap
    )
    y = found.x[:count] / units if found.success else np.zeros(count)
    y = np.where(free, y, y.clip(0))
    surplus, rounding = (
        y @ matrix - y @ bounds,
        _ROUNDING * (abs(y) @ abs(matrix) + abs(y) @ abs(bounds)),
    )
    return (surplus >= -rounding).all() & (surplus > np.maximum(rounding, 0.5)), y
