"""The Frank-Wolfe gap in exact arithmetic, from the definition."""

from fractions import Fraction
from math import log, prod

import numpy as np


def exact(numbers):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(numbers).astype(object))


def leverages(points, p):
    """z' M^+ z for each row z, and the pivots of M(p), by Gram-Schmidt under the weights p."""
    found, basis = np.zeros(len(p), object), []
    for column in exact(points).T:
        for other, square in basis:
            column = column - other * (p * column * other).sum() / square
        if square := (p * column * column).sum():
            basis.append((column, square))
            found += column * column / square
    return found, [square for _, square in basis]


def log_det(points, p):
    determinant = prod(leverages(points, exact(p))[1])
    return log(determinant.numerator) - log(determinant.denominator)


def gap(points, costs, p):
    p, costs = exact(p), exact(np.asarray(costs, float))
    p = p / p.sum()
    found, pivots = leverages(points, p)
    rank = len(pivots)
    assert rank == len(leverages(points, np.ones(len(p), object))[1])
    return float(max(found - costs) - (rank - p @ costs))
