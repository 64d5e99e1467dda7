"""The barrier F = -log det at one state, on the span of its lifted features."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.lemmas.base import Trial
from optmdp.models import LogdetStep
from optmdp.models.logdet.kernels.span import COMPUTED
from optmdp.solvers import Solvers

DOUBTFUL = 1e-5  # a direction of the lifted features that is thinner may be rounding


class Certified(NamedTuple):
    value: Floats
    gap: Floats


class Barrier:
    """A point H = Cov(s, p) of the set H_s is given by its distribution p, (..., A)."""

    def __init__(self, features: Floats, solvers: Solvers) -> None:
        self.features, self._solvers = features, solvers
        self.lifted = np.column_stack([features, np.ones(len(features))])  # z, (A, d + 1)
        # The span is found apart from the step's, which only settles a doubtful rank.
        sizes = np.maximum(abs(self.lifted).max(axis=0), 1e-300)
        basis, values, _ = np.linalg.svd(self.lifted / sizes, full_matrices=False)
        self.rank = int(np.count_nonzero(values > DOUBTFUL * values[0]))
        if self.rank < len(values):
            span = self._step(np.zeros((1, len(features)))).span
            self.rank = max(self.rank, len(span.coordinates(0)))
        self.points = basis[:, : self.rank]  # z in a basis of the span, (A, r)

    @classmethod
    def at(cls, trial: Trial, layer: int, state: int) -> tuple["Barrier", Bools]:
        """That of a state of the MDP, and the actions that the state has."""
        real = trial.instance.mdp.features.available[layer, state]
        return cls(trial.instance.features[layer, state, real], trial.solvers), real

    def covariance(self, p: Floats) -> Floats:
        """H on the span, (..., r, r)."""
        return np.asarray(self.points.T * p[..., None, :] @ self.points)

    def value(self, p: Floats) -> Floats:
        """F(H), up to a constant."""
        return np.asarray(-np.linalg.slogdet(self.covariance(p)).logabsdet)

    def leverages(self, p: Floats) -> Floats:
        """z_a' H^-1 z_a, (..., A)."""
        values, vectors = np.linalg.eigh(self.covariance(p))
        return np.asarray(np.matvec((self.points @ vectors) ** 2, 1 / np.maximum(values, 1e-100)))

    def divergence(self, p: Floats, centre: Floats) -> Floats:
        """D_F(Cov(p), Cov(centre))."""
        trace = np.vecdot(p, self.leverages(centre))
        return np.asarray(self.value(p) - self.value(centre) + trace - self.rank)

    def gaps(self, p: Floats, costs: Floats) -> Floats:
        """How far each p (n, A) is from minimising <p, costs> + F, to first order."""
        slopes = costs - self.leverages(p)
        return np.asarray(np.vecdot(p, slopes) - slopes.min(axis=-1)).clip(0)

    def minimise(self, costs: Floats) -> Certified:
        """The p that minimises <p, costs> + F, for each row of costs (n, A)."""
        solution = self._solvers.solve(self._step(costs))
        return Certified(solution.x, self.gaps(solution.x, costs))

    def stability(self, centres: Floats, losses: Floats, eta: float | Floats) -> Certified:
        """max_p <centre - p, losses> - D_F(p, centre) / eta, row by row, from below."""
        p, gaps = self.minimise(np.reshape(eta, (-1, 1)) * losses + self.leverages(centres))
        value = np.vecdot(centres - p, losses) - self.divergence(p, centres) / eta
        return Certified(value, gaps / eta)

    def _step(self, costs: Floats) -> LogdetStep:
        features = np.tile(self.features, (len(costs), 1, 1))
        return LogdetStep.from_costs(features, costs, resolution=COMPUTED)
