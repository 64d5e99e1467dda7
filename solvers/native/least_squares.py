"""Least squares in a ball, from the eigenvalues of the Gram matrix."""

from optmdp.arrays import Floats
from optmdp.models.least_squares.model import BallLeastSquares
from optmdp.solvers.backend import Attempt, Request


def attempt(model: BallLeastSquares, request: Request[Floats]) -> Attempt[Floats]:
    columns = model.spectrum.minimise(model.columns, model.radius)
    return Attempt(columns[0].T.reshape(model.moments.shape))
