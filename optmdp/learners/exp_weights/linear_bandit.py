"""Exponential weights on a linear bandit: lines 6 to 9 of Algorithm 2."""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.parts.step_size import StepSize
from optmdp.linalg.distributions import rough_design
from optmdp.models import OptimalDesign
from optmdp.models.logdet.kernels.span import COMPUTED
from optmdp.solvers import Solvers

RESOLUTION = 1e-6  # a direction in which the arms are this much thinner than at most is rounding

SUPPORT = 1024  # an exact design on more arms than this takes from seconds to hours
ROUGHNESS = 1.25

_FLOOR = 1e-18  # added to M, whose eigenvalues are at least about gamma / (r N)
_WIDE = 24  # from this rank on, BLAS beats a plain loop


class Arms:
    """Points (N, D) as a bandit sees them: coordinates on their span, and John's exploration J.

    warm_start: an earlier design on the same arms.
    constant:   whether the span includes the constant function, so that a baseline taken from the
                losses shifts all estimates alike.
    support:    if the exact design could need more arms than this, take a rough one instead.
    """

    def __init__(
        self,
        points: Floats,
        solvers: Solvers,
        warm_start: Floats | None = None,
        constant: bool = False,
        support: float = SUPPORT,
    ) -> None:
        self.coordinates = _on_span(np.c_[points, np.ones(len(points))] if constant else points)
        self.rank, count = self.coordinates.shape
        self.design: Floats = np.full(count, 1 / count)
        if min(count, self.rank * (self.rank + 1) / 2) > support:
            self.design = rough_design(self.leverages, count, self.rank, ROUGHNESS, steps=100)
        elif self.rank:
            self.design = solvers.solve(OptimalDesign(self.coordinates.T, COMPUTED), warm_start).x

    def estimate(self, played: Floats, choices: Ints, losses: Floats) -> tuple[Floats, Floats]:
        """For each arm x, the sum of x' theta_k over some episodes, and |x|^2 in the norm of M^-1.

        Each episode drew its arm from `played`, M = sum played(x) x x', and theta_k = M^-1 x_k L_k.
        The losses L are (n,), or (m, n) for m sums at once.
        """
        x = self.coordinates
        if self.rank < _WIDE:
            sums, leverages = _estimate(x, played, choices, np.atleast_2d(losses))
            return sums.reshape(*losses.shape[:-1], -1), leverages
        from scipy.linalg.blas import dtrmm
        from scipy.linalg.lapack import dtrtri

        parts = [slice(first, first + 4096) for first in range(0, len(played), 4096)]
        likely = np.flatnonzero(played > _FLOOR)  # soon, few more than the design's own arms
        groups = (likely[part] for part in parts)
        rooted = (x[:, arms] * np.sqrt(played[arms]) for arms in groups)
        covariance = sum(y @ y.T for y in rooted) + _FLOOR * np.eye(self.rank)
        whiten = dtrtri(np.linalg.cholesky(covariance).T)[0]  # M^-1 = whiten whiten'
        whitened = (dtrmm(1.0, whiten, x[:, part].T, side=1) for part in parts)
        leverages = np.concatenate([np.einsum("ni,ni->n", z, z) for z in whitened])
        return losses @ x[:, choices].T @ whiten @ whiten.T @ x, leverages

    def leverages(self, played: Floats) -> Floats:
        return self.estimate(played, np.zeros(0, np.int64), np.zeros(0))[1]


class Weights:
    """q(arm) is proportional to exp(-eta total(arm)). Only totals are kept, so none underflows.

    An arm's total is its estimated losses less its bonuses.
    """

    def __init__(self, count: int, size: StepSize) -> None:
        self._size, self._totals, self.q = size, np.zeros(count), np.full(count, 1 / count)

    def mixed_with(self, design: Floats, gamma: float) -> Floats:
        """q' = (1 - gamma) q + gamma J."""
        return np.asarray((1 - gamma) * self.q + gamma * design)

    def charge(self, losses: Floats, bonuses: Floats, eta: float) -> None:
        """Add each arm's sums over some episodes, and tell the step size how far q swung."""
        self._totals += losses - bonuses
        before, self.q = self.q, self._distribution(eta)
        self._size.record(float((before - self.q) @ losses))

    def admit(self, arms: list[int], guesses: Floats, eta: float) -> None:
        """Raise some arms, old or new, to where a guess at every arm's total puts them.

        That is measured from the leader. No arm is raised above N times the leader's weight, and
        none starts below 1 / N of it. So a wrong guess costs about log(N) / eta, as the start does.
        """
        leader, most = self.q.argmax(), math.log(len(guesses)) / self._size.rate(eta)
        behind = self._totals - self._totals[leader]
        behind = np.pad(behind, (0, len(guesses) - len(behind)), constant_values=most)
        guessed = np.maximum(guesses[arms] - guesses[leader], -most)
        behind[arms] = np.minimum(behind[arms], guessed)
        self._totals = behind
        self.q = self._distribution(eta)

    def _distribution(self, eta: float) -> Floats:
        exponents = self._size.rate(eta) * (self._totals.min() - self._totals)
        weights = np.exp(np.maximum(exponents, -500))  # underflow is slow
        return np.asarray(weights / weights.sum())


def _on_span(points: Floats) -> Floats:
    """Orthonormal rows (r, N) that span the same functions of the arms as the points' columns."""
    tall = points.shape[0] >= points.shape[1]
    values, vectors = np.linalg.eigh(points.T @ points if tall else points @ points.T)
    kept = values > RESOLUTION**2 * values.max()
    rows = (vectors[:, kept] / np.sqrt(values[kept])).T @ points.T if tall else vectors[:, kept].T
    return np.ascontiguousarray(rows)


@kernel
def _estimate(x: Floats, played: Floats, choices: Ints, losses: Floats) -> tuple[Floats, Floats]:
    """Gram-Schmidt on the rows under the weights `played` gives z = M^-1/2 x."""
    rank, count = x.shape
    z = np.empty((rank + 1, count + 40))  # rows a power of two apart would collide in the cache
    weighted = z[rank]
    estimates, leverages = np.zeros((len(losses), count)), np.zeros(count)
    for i in range(rank):
        row = z[i]
        for n in range(count):
            row[n], weighted[n] = x[i, n], played[n] * x[i, n]
        for j in range(0, i, 2):  # two finished rows at a time, as memory is the limit
            first, second, a, b = z[j], z[min(j + 1, i - 1)], 0.0, 0.0
            for n in range(count):
                a += weighted[n] * first[n]
                b += weighted[n] * second[n]
            b *= j + 1 < i
            for n in range(count):
                row[n] -= a * first[n] + b * second[n]
        square = _FLOOR
        for n in range(count):
            square += played[n] * row[n] * row[n]
        scale = 1 / np.sqrt(square)
        for n in range(count):
            row[n] = entry = scale * row[n]
            leverages[n] += entry * entry
        for m in range(len(losses)):
            theta = 0.0
            for k in range(len(choices)):
                theta += row[choices[k]] * losses[m, k]
            for n in range(count):
                estimates[m, n] += theta * row[n]
    return estimates, leverages
