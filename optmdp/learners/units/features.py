"""Whitening for features that cannot be listed, and so come a batch at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.learners.units.basis import Basis
from optmdp.learners.units.fence import Extremes, witnesses
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.whitening import john_position
from optmdp.mdp import Features

RADIUS = 2.0  # the unit ball's diameter, so every fitted point is this near the centre
GROWTH = 1.25


class _Fit(NamedTuple):
    matrix: Floats  # T: (d, d), or (d, 1) if it is diagonal
    used: Bools  # the coordinates of the image in which some point is not 0
    rounding: float  # in the others


class FeatureUnits:
    """Keeps a basis in which all features so far lie near the unit ball, and fill it.

    A feature *fits* if its image is within RADIUS of the centre, and in the span of those fitted.
    One that does not is pulled in to RADIUS, so no cost or bonus is extrapolated far beyond the
    data. The map is fitted again to those that do not fit, unless they are wild. That waits until
    the points or the episodes have grown by GROWTH, so k episodes take O(log k) refits.

    The map is John's position, which no invertible change of the features affects. That would make
    indicators dense, and far slower to compute with, so their columns are only rescaled.
    """

    def __init__(self, dimension: int, constant: float, sample: Features | None) -> None:
        self._extremes = Extremes(dimension)
        self._points = np.empty((0, dimension))  # those that the map is fitted to
        self._sparse, self._episodes = True, 0  # at the last fit
        size = dimension + bool(constant)
        self._fit = _Fit(np.ones((size, 1)), np.zeros(size, bool), 0.0)
        self._map = FeatureMap(
            self._fit.matrix[None], constant, centre=np.zeros(size), radius=RADIUS
        )
        self.basis = Basis(self._map)
        if sample is not None:
            sample = Features.of(sample.dense(), sample.available)
            self.meet(sample)
            self.cover(sample, sample.shape[1])

    def meet(self, states: Features) -> bool:
        """Take in the features (H, n, A) of the latest episodes. False if all of them fit."""
        if unusual := bool(self._misfits(states).any()):
            self._extremes.meet_states(states)
        return unusual

    def cover(self, states: Features, episodes: int) -> None:
        """Make all these features fit, but for those beyond the fence."""
        if not (fence := self._extremes.fence(m := witnesses(episodes), m)):
            return
        new = states.values[self._misfits(states) & fence.admits(states.values, fence.widths)]
        grown = len(self._points) + len(new) >= GROWTH * len(self._points)
        if len(new) and (grown or episodes >= GROWTH * self._episodes):
            self._refit(new)
            self._episodes = episodes

    def admits(self, played: Features) -> Bools:
        """Whether each episode's features (H, n) fit.

        An indicator that is seen for the first time does, if it is about as large as the others.
        """
        any_span = self._sparse and len(self._points) > 0
        return np.asarray(~self._misfits(played, any_span).any(axis=0))

    def _misfits(self, pairs: Features, any_span: bool = False) -> Bools:
        images = self._map.linear_part(pairs.values, self._fit.matrix)
        outside = abs(images[..., ~self._fit.used]).max(axis=-1, initial=0) > self._fit.rounding
        images -= np.asarray(self._map.centre)
        far = np.vecdot(images, images) > RADIUS**2
        return np.asarray(pairs.available & (far if any_span else far | outside))

    def _refit(self, new: Floats) -> None:
        old, earlier = self._fit, self._points
        if self._sparse and not _are_indicators(np.concatenate([earlier, new])):
            self._sparse = False
            if len(earlier):  # indicators that fitted were not kept, but lie in the span of these
                earlier = np.vstack([earlier, np.diag(abs(earlier).max(axis=0))])
        self._points = np.concatenate([earlier, new])
        points = self._map.lifted(self._points)
        if self._sparse:
            fit = _diagonal_fit(points, len(new[0]))
            self._take(fit, np.diag(np.where(old.used, (fit.matrix / old.matrix)[:, 0], 1)))
        else:
            matrix, rank, rounding = john_position(points)
            before = self._map.linear_part(earlier, old.matrix)
            change = _change(before, points[: len(earlier)] @ matrix, old.used)
            self._take(_Fit(matrix, np.arange(len(matrix)) < rank, rounding), change)

    def _take(self, fit: _Fit, change: Floats) -> None:
        centre = self._map.linear_part(self._points, fit.matrix).mean(axis=0)
        same = np.array_equal(fit.matrix, self._fit.matrix)
        self._fit, self._map = fit, replace(self._map, matrices=fit.matrix[None], centre=centre)
        self.basis.refit(self._map, None if same else change)


def _change(before: Floats, after: Floats, used: Bools) -> Floats:
    """The M (d, d) that takes some points' old images (N, d) to their new ones.

    Only its rows for the `used` coordinates are determined. The others are made orthonormal, so
    that a learner's prior and bonus for a direction not yet seen keep the size that it gave them.
    """
    change = np.eye(len(used))
    if used.any():
        change[used] = np.linalg.lstsq(before[:, used], after)[0]
        change[~used] = np.linalg.svd(change[used])[2][used.sum() :]
    return change


def _are_indicators(points: Floats) -> bool:
    """Whether the points (N, d) are mostly 0, with one other value to a row and to a column."""
    sizes = abs(points)
    largest = (sizes == sizes.max(axis=0)) & (sizes == sizes.max(axis=1, keepdims=True))
    return bool((largest | (sizes == 0)).all() and np.count_nonzero(points) <= points.size / 4)


def _diagonal_fit(points: Floats, indicators: int) -> _Fit:
    """A diagonal map, under which sparse features stay sparse, and so fast to compute with."""
    units = abs(points).max(axis=0)
    used = units > 0
    usual = units[:indicators][used[:indicators]]  # a constant may follow them
    units[~used] = np.median(usual) if len(usual) else 1
    longest = np.linalg.norm(points / units, axis=1).max()
    return _Fit(1 / (units * longest)[:, None], used, 0.0)
