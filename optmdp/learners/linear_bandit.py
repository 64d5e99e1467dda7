"""Exponential weights on a linear bandit: lines 6 to 9 of Algorithm 2."""

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.models import OptimalDesign
from optmdp.solvers import Solvers

RESOLUTION = 1e-6  # a direction in which the arms are this much thinner than at most is rounding

_WIDE = 24  # from this rank on, BLAS beats a plain loop


class Arms:
    """Points (N, D) as a bandit sees them: coordinates on their span, and John's exploration J.

    `previous` warm-starts the design. With `constant`, the span includes the constant function, so
    that a baseline taken from the losses shifts all estimates alike.
    """

    def __init__(
        self,
        points: Floats,
        solvers: Solvers,
        previous: "Arms | None" = None,
        constant: bool = False,
    ) -> None:
        self.coordinates = _on_span(np.c_[points, np.ones(len(points))] if constant else points)
        self.rank, count = self.coordinates.shape
        self.design: Floats = np.full(count, 1 / count)
        if self.rank:
            warm_start = None if previous is None else previous.design
            self.design = solvers.solve(OptimalDesign(self.coordinates.T), warm_start).x

    def estimate(self, played: Floats, choices: Ints, losses: Floats) -> tuple[Floats, Floats]:
        """For each arm x, the sum of x' theta_k over some episodes, and |x|^2 in the norm of M^-1.

        Each episode drew its arm from `played`, M = sum played(x) x x', and theta_k = M^-1 x_k L_k.
        """
        x = self.coordinates
        if self.rank < _WIDE:
            return _estimate(x, played, choices, losses)
        rooted = x * np.sqrt(played)
        whitened = np.linalg.inv(np.linalg.cholesky(rooted @ rooted.T + 1e-14 * np.eye(len(x)))) @ x
        return whitened[:, choices] @ losses @ whitened, np.einsum("in,in->n", whitened, whitened)


class Weights:
    """q(arm) is proportional to exp(-eta * total(arm)). Only the totals are kept, so none underflows."""

    def __init__(self, count: int, eta: float, gamma: float) -> None:
        self.totals, self.eta, self.gamma = np.zeros(count), eta, gamma

    def mixed_with(self, design: Floats) -> Floats:
        """q' = (1 - gamma) q + gamma J."""
        q = np.exp(self.eta * (self.totals.min() - self.totals))
        return np.asarray(q * ((1 - self.gamma) / q.sum()) + self.gamma * design)


@kernel
def draw(probabilities: Floats, uniforms: Floats) -> Ints:
    """An index for each uniform number, never one of probability 0."""
    cumulative, total = np.empty(len(probabilities)), 0.0
    for i in range(len(probabilities)):
        cumulative[i] = total = total + probabilities[i]
    choices = np.empty(len(uniforms), np.int64)
    for k in range(len(uniforms)):
        low, high, level = 0, len(cumulative) - 1, uniforms[k] * total
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if cumulative[middle] <= level else (low, middle)
        choices[k] = low
    return choices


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
    z, weighted = np.empty((rank, count)), np.empty((rank, count))
    estimates, leverages = np.zeros(count), np.zeros(count)
    for i in range(rank):
        row = z[i]
        for n in range(count):
            row[n] = x[i, n]
        for j in range(i):
            overlap, done = 0.0, z[j]
            for n in range(count):
                overlap += weighted[j, n] * row[n]
            for n in range(count):
                row[n] -= overlap * done[n]
        square = 1e-14
        for n in range(count):
            square += played[n] * row[n] * row[n]
        scale, theta = 1 / np.sqrt(square), 0.0
        for k in range(len(choices)):
            theta += scale * row[choices[k]] * losses[k]
        for n in range(count):
            row[n] *= scale
        for n in range(count):
            weighted[i, n] = played[n] * row[n]
        for n in range(count):
            estimates[n] += theta * row[n]
            leverages[n] += row[n] * row[n]
    return estimates, leverages
