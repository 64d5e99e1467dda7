"""Costs that a few arrays determine. A rule on such costs is a policy that is data."""

from dataclasses import dataclass

import numpy as np

from optmdp.algebra.features import Features
from optmdp.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Costs:
    """clip(phi' M_h phi + phi' v_h - bonus, floor, ceiling_h), where a part left out is no term.

    The bonus is |phi|_{N_h} where that exceeds `threshold`, and 0 elsewhere. The arrays must not
    change afterwards.
    """

    matrix: Floats | None = None  # M (H, d, k), stored as in `optmdp.algebra.matrices`
    vector: Floats  # v (H, d)
    bonus: Floats | None = None  # N (H, d, k): for beta |phi|_{Lambda^-1}, give beta^2 Lambda^-1
    threshold: float = 0.0
    floor: float = -np.inf
    ceiling: Floats | None = None  # (H,)

    def __call__(self, states: Features, layers: slice = slice(None)) -> Floats:
        """The cost of every pair of a table (L, n, A) that holds these layers."""
        costs = states.dot(self.vector[layers])
        if self.matrix is not None:
            costs += states.squared_norm(self.matrix[layers])
        if self.bonus is not None:
            bonus = states.norm(self.bonus[layers])
            costs -= bonus * (bonus > self.threshold)
        if self.floor > -np.inf:
            np.maximum(costs, self.floor, out=costs)
        if self.ceiling is not None:
            np.minimum(costs, self.ceiling[layers, None, None], out=costs)
        return costs
