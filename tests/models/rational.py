"""The Frank-Wolfe gap in exact arithmetic, from the definition."""

from fractions import Fraction

import numpy as np

exact = np.vectorize(Fraction, otypes=[object])


def leverages(points, p):
    """z' M^+ z for each row z, and the rank of M(p), by Gram-Schmidt under the weights p."""
    found, basis = np.zeros(len(p), object), []
    for column in exact(np.asarray(points, float)).T:
        for other, square in basis:
            column = column - other * (p * column * other).sum() / square
        if square := (p * column * column).sum():
            basis.append((column, square))
            found += column * column / square
    return found, len(basis)


def gap(points, costs, p):
    p, costs = exact(p), exact(np.asarray(costs, float))
    p = p / p.sum()
    found, rank = leverages(points, p)
    assert rank == leverages(points, np.ones(len(p), object))[1]
    return float(max(found - costs) - (rank - p @ costs))
