"""EstOM's program from one layer to the next, for n policies and F test functions at once.

On real states (7)-(9) splits by layer: whatever distribution mu_h is, its true image and the true
witnesses satisfy (8), and satisfy (9) on Lemma 5's event, so no choice of mu_h is a dead end. The
true witnesses also stay inside the clip. Asking that of all makes (8) linear, and the step is

    minimise    sigma^2 sum_f [ sum_{D_h} (f(s') - phi' xi_f)^2 + ridge |xi_f - c_f w|^2 ]
                + |mu - guess|^2 + sum_f miss_f^2
    subject to  (7)  mu is a distribution,
                (8)  sum_s' mu(s') f(s') - m' xi_f = miss_f,  |miss_f| <= zeta,
                     |phi(s, a)' xi_f| <= 1 for every pair.

The first term is the sum of the left sides of (9), less a constant. The rest is a ridge, which
makes the optimum unique. Features are whitened, m = sum mu_h(s, a) phi(s, a), and phi' w = 1.
`guess` is the regression's own occupancy, and c_f the mean of f where there are no data. With
sigma = |m| in the norm of Lambda^-1, a state's mass weighs as much as a test function's mean.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.linalg.columns import add_outer, block_product, clipped_means
from optmdp.linalg.estom_qp import nearest_matched
from optmdp.models.estom.experience import Experience

# If the data account for less of a policy's mass than this, the guess makes it up evenly.
SCANT = 0.1


class Multipliers(NamedTuple):
    """Lagrange multipliers of a step's constraints, for half its objective."""

    total: Floats  # of (7), (n,)
    flow: Floats  # of (8), (n, F)
    clips: Floats  # rows (policy, function, pair, multiplier): positive at 1, negative at -1


class Taken(NamedTuple):
    """A solution of a step."""

    occupancy: Floats  # mu_{h+1}, (n, S)
    z: Floats  # the witnesses as Lambda^(1/2) xi, (n, d, F)
    multipliers: Multipliers | None = None


class LayerProgram:
    """The step out of layer h, with mu_h(s, a) as `visits` (n, SA), f(s') as `values` (n, S, F).

    In the coordinates z of `Regression`, the bracket above is |z_f - fit_f|^2 and sigma is |mean|.
    `layer` holds the features that the test functions act on, in which (8), (9) and the ball are
    checked. An answer's witnesses are always in the features as they were given.
    """

    def __init__(
        self,
        experience: Experience,
        h: int,
        visits: Floats,
        values: Floats,
        zeta: float,
        whitened: bool,
    ) -> None:
        self.visits, self.values, self.zeta = visits, values, zeta
        self.layer = (experience.whitened_layers if whitened else experience.layers)[h]
        self._to_stated = experience.whitened.inverses[h] if whitened else None
        self.regression = regression = experience.regressions[h]
        self.mean = regression.phi.times(visits)  # (n, d)
        self.weights = regression.inflow.transpose_times(self.mean)  # the regression's mu_{h+1}

        self.guess, self.unseen = _guesses(self.weights, regression.targets)
        self.allowed: Bools = (self.guess > 0) | (self.weights != 0)  # where mu may put mass
        self.fits = regression.inflow.times(values)  # (n, d, F)
        add_outer(self.fits, regression.pull, self.means(self.unseen))
        self.allowances = self._allowances(self.means(self.guess))

    def means(self, following: Floats) -> Floats:
        """sum mu_{h+1}(s') f(s'), (n, F)."""
        return np.asarray((following[:, None] @ self.values)[:, 0])

    def only(self, n: int) -> Self:
        """The step of one of the policies."""
        one = copy(self)
        for name in "visits", "values", "mean", "guess", "allowed", "fits", "allowances":
            setattr(one, name, getattr(self, name)[n : n + 1])
        return one

    def span(self, pairs: Ints) -> tuple[Floats, Floats]:
        """For one policy, m and the pairs' features as rows, and a basis (d, k) of their span.

        A witness gains nothing by leaving that span, however large d is. The basis has length
        1 / sigma, so z_f = fit_f + basis move_f costs |move_f|^2 for any number of samples.
        """
        rows = np.vstack([self.mean, self.regression.phi.dense(pairs)])
        return rows, np.linalg.qr(rows.T).Q / (np.linalg.norm(self.mean) or 1)

    def witnesses(self, following: Floats) -> Floats:
        """The best xi (n, d, F) for a given mu_{h+1}: the program with that one state to go to."""
        means, certain = self.means(following), np.ones((len(following), 1))
        slabs = self.regression.phi.values, self.regression.phi.offsets
        state = certain, certain > 0, means[:, None].copy()
        z = nearest_matched(slabs, self.mean, *state, self.fits, self._allowances(means))[1]
        return self.given(z, following)

    def given(self, z: Floats, following: Floats) -> Floats:
        """Witnesses in the given features. The clip keeps them in the ball of whitened ones."""
        if (self.allowances > self.zeta + self.regression.rounding).any():
            z = self._stretched(z, following)
        xi = block_product(self.regression.to_given, z)
        return self._into_ball(xi, following) if self._to_stated is None else xi

    def stated(self, xi: Floats) -> Floats:
        """From the given features to those of `layer`."""
        return xi if self._to_stated is None else block_product(self._to_stated, xi)

    @cached_property
    def moments(self) -> Floats:
        """sum phi f(s') over D_h, (n, d, F)."""
        return self.layer.inflow.times(self.values)

    def flow_error(self, following: Floats, xi: Floats) -> Floats:
        """The left side of (8), clip included, (n, F)."""
        phi = self.layer.phi
        return abs(self.means(following) - clipped_means(phi.values, phi.offsets, self.visits, xi))

    def excess(self, xi: Floats) -> Floats:
        """The left side of (9), (n, F)."""
        return self.layer.spectrum.excess(xi, self.moments, self.layer.ball)

    def _allowances(self, means: Floats) -> Floats:
        """Zeta, or more where features that cannot fit a constant could leave (8) no solution."""
        reach = self.visits @ self.regression.reach
        return np.asarray(np.maximum(abs(means) - reach[:, None], self.zeta))

    def _stretched(self, z: Floats, following: Floats) -> Floats:
        """A witness that fell short of (8) inside the clip may meet it by passing the clip."""
        phi, means = self.regression.phi, self.means(following)
        for _ in range(8):
            reached = clipped_means(phi.values, phi.offsets, self.visits, z)
            short = (abs(means) - abs(reached) > self.zeta) & (means * reached > 0)
            ratios = (abs(means) - self.zeta / 2) / np.where(short, abs(reached), 1)
            z = z * np.where(short & (self.allowances > self.zeta), ratios, 1).clip(1, 1.1)[:, None]
        return z

    def _into_ball(self, xi: Floats, following: Floats) -> Floats:
        """Bring each long witness just inside the ball, along a line on which (8) keeps holding.

        The line leads to the shortest fit of the data, or else to a constant witness. Where the
        features' units leave both outside the ball, the witness stays as it is.
        """
        layer, limit = self.layer, self.layer.ball**2 * (1 + 1e-12)
        if not (long := _dot(xi, xi) > limit).any():
            return xi
        mean, means = layer.phi.times(self.visits)[..., None], self.means(following)[:, None]
        allowed = np.maximum(self.flow_error(following, xi), self.zeta) + 1e-12
        cheapest = block_product(self.regression.to_given, self.mean[..., None])  # Lambda^-1 m
        fit = layer.spectrum.minimise(self.moments, layer.ball)
        for anchor, direction in (fit, cheapest), (0 * fit, layer.one[None, :, None]):
            miss = means - _dot(mean, anchor)
            miss -= miss.clip(-self.zeta, self.zeta)
            end = anchor + direction * miss / (_dot(mean, direction) + 1e-300)
            away, room = xi - end, (layer.ball**2 - _dot(end, end)).clip(0)
            along, length = _dot(end, away), _dot(away, away) + 1e-300
            moved = end + away * ((np.sqrt(along**2 + length * room) - along) / length).clip(0, 1)
            holds = (self.flow_error(following, moved) <= allowed)[:, None]
            mended = long & holds & (_dot(moved, moved) <= limit * (1 + self.regression.rounding))
            xi, long = np.where(mended, moved, xi), long & ~mended
        return xi


def _guesses(weights: Floats, targets: Bools) -> tuple[Floats, Floats]:
    """The regression's weights (n, S) made a distribution, and where that sends the unseen mass.

    Both vary continuously with the weights, so solvers that differ by rounding stay together.
    """
    kept, even = np.maximum(weights, 0), targets / targets.sum()
    mass = (kept @ np.ones(len(even)))[:, None]
    guess = (kept + np.maximum(SCANT - mass, 0) * even) / np.maximum(mass, SCANT)
    seen = np.minimum(mass, SCANT)
    return guess, (guess - kept * (seen / (mass + 1e-300))) / (1 - seen)


def _dot(x: Floats, y: Floats) -> Floats:
    """Of columns (n, d, F), as (n, 1, F)."""
    return np.asarray(np.einsum("ndf,ndf->nf", x, y)[:, None])
