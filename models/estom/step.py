"""Equations (8) and (9) from one layer to the next, for n policies and F test functions at once.

On real states the program splits by layer: whatever distribution mu_h is, its true image and the
true witnesses satisfy (8), and satisfy (9) on Lemma 5's event, so no choice of mu_h is a dead end.
"""

from functools import cached_property

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.estom.experience import Layer

# Finitely many test functions leave mu free in some directions. The solvers' forms pay this much
# for each unit of mass moved from the regression's mu, which guards the functions not sampled.
TIE_BREAK = 1e-3

ROUNDING = 1e-11


class Step:
    """Given mu_h(s, a) as `visits` (n, S, A), and on the next layer the `policies` (n, S, A) and
    each test function's `terms` (S, A, F), so that f(s') = sum_a pi(a | s') term(s', a).
    """

    def __init__(
        self, layer: Layer, visits: Floats, policies: Floats, terms: Floats, zeta: float
    ) -> None:
        self.layer, self.visits, self.zeta = layer, visits, zeta
        self._policies, self._terms = np.ascontiguousarray(policies), terms
        self.mean = layer.phi.times(visits.reshape(len(visits), -1))  # m = sum mu phi, (n, d)
        self.direction = layer.spectrum.ridge_solve(self.mean, layer.ridge)  # Lambda^-1 m

    @cached_property
    def functions(self) -> Floats:
        """f(s'), (n, S, F)."""
        return averaged(self._policies, self._terms)

    @cached_property
    def moments(self) -> Floats:
        """b_f = sum phi f(s') over D_h, (n, d, F)."""
        (count, states, actions), dimension = self._policies.shape, self.mean.shape[1]
        if dimension * actions > min(count, 64):
            return self.layer.inflow.times(self.functions)
        # With few dimensions, one product for all policies is faster than writing f out.
        by_pair = np.einsum("ds,saf->sadf", self.layer.inflow.dense(), self._terms, order="C")
        moments = self._policies.reshape(count, -1) @ by_pair.reshape(states * actions, -1)
        return np.asarray(moments).reshape(count, dimension, -1)

    def means(self, following: Floats) -> Floats:
        """sum mu_{h+1}(s') f(s'), (n, F)."""
        visits = (following[..., None] * self._policies).reshape(len(following), -1)
        return visits @ self._terms.reshape(visits.shape[1], -1)

    def flow_error(self, following: Floats, witnesses: Floats) -> Floats:
        """The left side of (8), (n, F)."""
        return np.abs(self.means(following) - self._predicted(witnesses))

    def excess(self, witnesses: Floats) -> Floats:
        """The left side of (9), (n, F)."""
        return self.layer.spectrum.excess(witnesses, self.moments, self.layer.ball)

    def weights(self) -> Floats:
        """The ridge regression's mu_{h+1}, (n, S), which need not be a distribution."""
        return self.layer.inflow.transpose_times(self.direction)

    def distribution(self, weights: Floats) -> Floats:
        """Drop what is negative and rescale. Uniform if nothing is left."""
        kept = weights.clip(0) * self.layer.targets
        kept[~(kept.sum(axis=1) > 1e-12)] = self.layer.targets
        return np.asarray(kept / kept.sum(axis=1, keepdims=True))

    def witnesses(self, following: Floats) -> Floats:
        """Witnesses (n, d, F) for a given mu_{h+1}: they meet (8) and the ball, with little excess.

        With c = mu_{h+1} . f and phi' w = 1, the vector c w meets both and ignores the data. So:
        fit the data with c w as the ridge's centre, move along Lambda^-1 m until m' xi = c, and
        mend the few with which the ball or the clip then interferes.
        """
        layer, c = self.layer, self.means(following)
        centred = self.moments + (layer.ridge * layer.one)[:, None] * c[:, None]
        xi = layer.spectrum.minimise(centred, layer.ball, layer.ridge)

        # Half of zeta is spent on moving less, and half is left for the clip.
        shortfall = c - (self.mean[:, None] @ xi)[:, 0]
        shortfall -= shortfall.clip(-self.zeta / 2, self.zeta / 2)
        slope = np.maximum(np.vecdot(self.mean, self.direction), 1e-300)
        xi += (self.direction / slope[:, None])[..., None] * shortfall[:, None]

        clipped = abs(c - self._predicted(xi)) > self.zeta + ROUNDING
        n, f = np.nonzero(clipped | _outside(np.einsum("ndf,ndf->nf", xi, xi), layer))
        if len(n):
            visits = self.visits.reshape(len(xi), -1)[n]
            xi[n, :, f] = _mend(layer, visits, c[n, f], xi[n, :, f], self.zeta)
        return xi

    def _predicted(self, witnesses: Floats) -> Floats:
        return _clipped_means(self.layer.values, self.layer.offsets, self.visits, witnesses)


def _mend(layer: Layer, visits: Floats, c: Floats, xi: Floats, zeta: float) -> Floats:
    """Bring some witnesses (V, d), each with its own visits (V, SA), within (8) and the ball."""
    mended, pending = xi.copy(), np.arange(len(xi))
    for _ in range(20):  # Newton's method on (8), which is piecewise linear
        fits = layer.phi.transpose_times(mended[pending])
        shortfall = c[pending] - np.vecdot(visits[pending], fits.clip(-1, 1))
        unmet = abs(shortfall) > zeta + ROUNDING
        pending, fits, shortfall = pending[unmet], fits[unmet], shortfall[unmet]
        if not len(pending):
            break
        gradient = layer.phi.times(visits[pending] * (abs(fits) < 1))
        direction = layer.spectrum.ridge_solve(gradient, layer.ridge)
        slope = np.maximum(np.vecdot(gradient, direction), 1e-30)
        mended[pending] += direction * (shortfall / slope)[:, None]

    failed = np.union1d(pending, np.flatnonzero(_outside(np.vecdot(mended, mended), layer)))
    if len(failed):
        mended[failed] = _retreat(layer, visits[failed], c[failed], xi[failed], zeta)
    return mended


def _retreat(layer: Layer, visits: Floats, c: Floats, xi: Floats, zeta: float) -> Floats:
    """Go back towards c w just until the ball holds and the clip is within its share of zeta."""
    anchor = np.outer(c, layer.one)
    away, room = xi - anchor, (layer.ball**2 - np.vecdot(anchor, anchor)).clip(0)
    along, length = np.vecdot(anchor, away), np.vecdot(away, away) + 1e-300
    share = (np.sqrt(along**2 + length * room) - along) / length

    base, rise = layer.phi.transpose_times(anchor), layer.phi.transpose_times(away)
    ceiling = 1 + max(zeta / 2, layer.misfit) + ROUNDING / 2
    shares = (ceiling - np.sign(rise) * base) / (abs(rise) + 1e-300)
    share = np.minimum(share, shares.min(axis=1, where=visits > 0, initial=1.0))
    return np.asarray(anchor + share.clip(0)[:, None] * away)


def _outside(squared_lengths: Floats, layer: Layer) -> Bools:
    return squared_lengths > layer.ball**2 * (1 + ROUNDING)


@kernel
def averaged(policies: Floats, terms: Floats) -> Floats:
    """f(s) = sum_a pi(a | s) term(s, a), (n, S, F), from (n, S, A) and (S, A, F)."""
    count, states, actions = policies.shape
    functions = np.zeros((count, states, terms.shape[2]))
    for n in range(count):
        for s in range(states):
            for a in range(actions):
                probability = policies[n, s, a]
                if probability != 0:
                    for f in range(terms.shape[2]):
                        functions[n, s, f] += probability * terms[s, a, f]
    return functions


@kernel
def _clipped_means(values: Floats, offsets: Ints, visits: Floats, xi: Floats) -> Floats:
    """sum mu(s, a) clip[phi(s, a)' xi_f]."""
    (count, states, actions), functions = visits.shape, xi.shape[2]
    means, fits = np.zeros((count, functions)), np.empty(functions)
    for n in range(count):
        for s in range(states):
            for a in range(actions):
                weight = visits[n, s, a]
                if weight != 0:
                    fits[:] = 0.0
                    for i in range(values.shape[2]):
                        phi, row = values[s, a, i], np.uint64(offsets[s, a] + i)
                        for f in range(functions):
                            fits[f] += phi * xi[n, row, f]
                    for f in range(functions):
                        means[n, f] += weight * max(min(fits[f], 1.0), -1.0)
    return means
