"""Least squares in a ball, from the eigenvalues of the Gram matrix."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.models.least_squares.model import BallLeastSquares
from optmdp.solvers.backend import Attempt, Request


def attempt(model: BallLeastSquares, request: Request[Floats]) -> Attempt[Floats]:
    """xi = (G + m)^-1 b, at the ball's multiplier m."""
    curvatures = model.singular**2 + model.multipliers[:, None]
    xi = model.singular * model.rotated / np.where(curvatures > 0, curvatures, 1) @ model.basis.T
    lengths = np.linalg.norm(xi, axis=1, keepdims=True)
    xi *= model.radius / np.where(model.multipliers[:, None] > 0, lengths, model.radius)
    return Attempt(xi.reshape(model.moments.shape))
