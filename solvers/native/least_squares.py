"""Least squares in a ball, from the eigenvalues of the Gram matrix."""

from optmdp.arrays import Floats
from optmdp.models.least_squares.model import BallLeastSquares
from optmdp.solvers.backend import Attempt, Request


def attempt(model: BallLeastSquares, request: Request[Floats]) -> Attempt[Floats]:
    """xi = (G + m)^-1 b, at the ball's multiplier m."""
    rotated = model.spectrum.minimise(model.rotated.T[None].copy(), model.radius)[0]
    return Attempt((model.basis @ rotated).T.reshape(model.moments.shape))
