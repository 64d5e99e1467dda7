"""`features=low-rank`: the fewest features in which a table is linear, in John's position."""

from dataclasses import replace

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.mdp import limits
from optmdp.mdp.linear import LinearMDP

# Of the largest singular value. A table's rounding must not count towards its rank.
TOLERANCE, SINGLE_PRECISION_TOLERANCE = 1e-11, 1e-8


def with_low_rank_features(mdp: LinearMDP, single_precision: bool) -> LinearMDP:
    """A stationary table, shown through a basis of its transitions, its losses and the constant.

    The one-hot factors still drive simulation and planning, which so stay sparse and exact.
    """
    points, point_of_pair = _span(
        mdp, SINGLE_PRECISION_TOLERANCE if single_precision else TOLERANCE
    )
    first = mdp.factors[0]
    layer = Features.of(johns_position(points)[point_of_pair[first.offsets]], first.available)
    return replace(mdp, features=layer.repeated(mdp.horizon))


def johns_position(points: Floats) -> Floats:
    """Points (N, d) of rank d, mapped linearly into the unit ball so that it is their John's.

    Under their optimal design the second moment is then I / d. So a linear function that is at
    most 1 in size on all of them has |theta|^2 = d E[(x' theta)^2] <= d, the paper's bound.
    """
    from optmdp.models import OptimalDesign
    from optmdp.solvers import solve

    leverages = np.vecdot(points, points)  # of an orthonormal basis: a good first guess
    weights = solve(OptimalDesign(points), warm_start=leverages / leverages.sum()).x
    root = np.linalg.cholesky((points.T * weights) @ points)
    whitened = np.linalg.solve(root, points.T).T
    return np.asarray(whitened / np.linalg.norm(whitened, axis=1).max())


def _span(mdp: LinearMDP, tolerance: float) -> tuple[Floats, Ints]:
    """An orthonormal basis of the columns of [P, losses, 1], on its distinct rows; each pair's row.

    Random combinations of the columns span them all once they outnumber the rank, so the cost
    follows the rank, and P stays sparse.
    """
    from scipy import sparse

    pairs, psi = mdp.factors.dimension, mdp.psi
    # Losses are scaled to size 1, so that their units cannot hide them or the transitions.
    losses = [vectors[0] for vectors in (mdp.theta, mdp.decoy) if vectors is not None]
    columns = [column / (abs(column).max() or 1) for column in losses]
    matrix = sparse.csr_array(np.column_stack([*columns, np.ones(pairs)]))
    if mdp.horizon > 1:
        entries = psi.mass[0, :, 0], (psi.offsets[0], psi.successors[0])
        moves = sparse.csr_array(entries, shape=(pairs, mdp.states))
        matrix = sparse.hstack([moves, matrix], format="csr")
    rng = np.random.default_rng(0)
    fingerprints = matrix @ rng.normal(size=(matrix.shape[1], 2)) @ np.array([1, 1j])
    _, first, row_of_pair = np.unique(fingerprints, return_index=True, return_inverse=True)
    matrix = matrix[first]

    room = int(limits.room_for_numbers() / (4 * mdp.states * mdp.actions))  # the SVD holds 4 tables
    most = min(limits.MAX_DENSE_DIMENSION, room)
    for width in 32, 256, most + 1:
        width = min(width, most + 1, min(matrix.shape) + 1)
        sketch = matrix @ rng.normal(size=(matrix.shape[1], width))
        left, singular, _ = np.linalg.svd(sketch, full_matrices=False)
        rank = int(np.count_nonzero(singular > tolerance * singular[0]))
        if rank < width:
            # Singular vectors depend on the LAPACK. This basis of their span does not.
            rotation, triangle = np.linalg.qr(left[:, :rank].T @ sketch[:, :rank])
            return left[:, :rank] @ rotation * np.sign(triangle.diagonal()), row_of_pair
    raise InputError(
        f"{mdp.name} has rank above {most:,}, the limit for dense features at its size: "
        "use features=one-hot"
    )
