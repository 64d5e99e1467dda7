"""The barrier F = -log det at one state, on the span of its lifted features."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.models import LogdetStep
from optmdp.solvers import Solvers


class Certified(NamedTuple):
    value: Floats
    gap: Floats


class Barrier:
    """A point H = Cov(s, p) of the set H_s is given by its distribution p, (..., A)."""

    def __init__(self, features: Floats, solvers: Solvers) -> None:
        self.features, self._solvers = features, solvers
        self.lifted = np.column_stack([features, np.ones(len(features))])  # z, (A, d + 1)
        span = LogdetStep.from_costs(features, np.zeros(len(features))).span
        self.points = span.coordinates(0).T  # z in a basis of the span, (A, r)
        self.rank = self.points.shape[1]

    def covariance(self, p: Floats) -> Floats:
        """H on the span, (..., r, r)."""
        return np.asarray(self.points.T * p[..., None, :] @ self.points)

    def value(self, p: Floats) -> Floats:
        """F(H), up to a constant."""
        return np.asarray(-np.linalg.slogdet(self.covariance(p)).logabsdet)

    def leverages(self, p: Floats) -> Floats:
        """z_a' H^-1 z_a, (..., A)."""
        return np.asarray(np.vecdot(self.points @ np.linalg.inv(self.covariance(p)), self.points))

    def divergence(self, p: Floats, centre: Floats) -> Floats:
        """D_F(Cov(p), Cov(centre))."""
        trace = np.vecdot(p, self.leverages(centre))
        return np.asarray(self.value(p) - self.value(centre) + trace - self.rank)

    def gaps(self, p: Floats, costs: Floats) -> Floats:
        """How far each p (n, A) is from minimising <p, costs> + F, to first order."""
        return np.asarray(self._step(costs).certify(p).details["gaps"]).clip(0)

    def minimise(self, costs: Floats) -> Certified:
        """The p that minimises <p, costs> + F, for each row of costs (n, A)."""
        solution = self._solvers.solve(self._step(costs))
        return Certified(solution.x, np.maximum(solution.certificate.details["gaps"], 0))

    def stability(self, centres: Floats, losses: Floats, eta: float | Floats) -> Certified:
        """max_p <centre - p, losses> - D_F(p, centre) / eta, row by row, from below."""
        p, gaps = self.minimise(np.reshape(eta, (-1, 1)) * losses + self.leverages(centres))
        value = np.vecdot(centres - p, losses) - self.divergence(p, centres) / eta
        return Certified(value, gaps / eta)

    def _step(self, costs: Floats) -> LogdetStep:
        return LogdetStep.from_costs(np.tile(self.features, (len(costs), 1, 1)), costs)
