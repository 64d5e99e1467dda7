"""Shares of an episode's total loss for its steps, where only the total is shown."""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Task
from optmdp.learners.units.basis import Change
from optmdp.learners.units.fence import Extremes, witnesses
from optmdp.mdp import Features

PRIOR = 0.5  # the variance of a coordinate of theta, over that of a total's noise
MEMORY = 12  # episodes for each coordinate, after which a belief has faded by the factor e


class Splitter:
    """A Kalman filter fits  total = level + sum_h phi_h' theta_h + noise,  and then

        share_h = phi_h' theta_h + (total - sum_t phi_t' theta_t) / H.

    So the shares add up to the total, however wrong theta is. The level and each block of k
    coordinates are taken to be independent before each episode, which then costs H k^2 whatever
    d is. All variances are multiples of the noise's, so the losses may have any unit.
    """

    def __init__(self, task: Task) -> None:
        layers, width = 1 if task.shared_losses else task.horizon, task.width
        self._prior = PRIOR * np.tile(np.eye(width), (layers, task.dimension // width, 1))
        self._theta = task.basis.keep(np.zeros(self._prior.shape[:2]), Change.weights)
        self._covariance = task.basis.keep(self._prior.copy(), Change.form)
        self._level: Floats | None = None  # its mean and variance
        self._extremes, self._episodes = Extremes(1), 0

    def shares(self, pairs: Features, totals: Floats) -> Floats:
        """(H, n), for n episodes' pairs and totals. Wild totals are clipped for the fit alone."""
        self._episodes += len(totals)
        if self._extremes.would_keep(totals.min(keepdims=True), totals.max(keepdims=True)):
            self._extremes.meet(totals[:, None], totals[:, None])
        if fence := self._extremes.fence(m := witnesses(self._episodes), m):
            self._fit(pairs, totals.clip(*fence.limits(fence.widths, fence.widths)))
        theta, horizon = self._theta.value, pairs.shape[0]
        expected = pairs.dot(theta.repeat(horizon // len(theta), axis=0))
        return np.asarray(expected + (totals - expected.sum(axis=0)) / horizon)

    def _fit(self, pairs: Features, totals: Floats) -> None:
        if self._level is None:
            self._level = np.array([totals[0], 1.0])
        theta, covariance = self._theta.value, self._covariance.value
        faded = -math.expm1(-len(totals) / (MEMORY * theta.size))
        covariance += faded * (self._prior - covariance)
        self._level[1] += faded * PRIOR
        _filter(theta, covariance, self._level, pairs.values, pairs.offsets, totals)


@kernel
def _filter(
    theta: Floats, covariance: Floats, level: Floats, values: Floats, offsets: Ints, totals: Floats
) -> None:
    """Update the belief in place. Steps in one block are summed, and count as the first."""
    (horizon, _, width), layers = values.shape, len(theta)
    summed, gains = np.zeros(theta.shape), np.empty((horizon, width))
    for n, total in enumerate(totals):
        error, variance = total - level[0], 1 + level[1]
        for h in range(horizon):
            for i in range(width):
                summed[h % layers, offsets[h, n] + i] += values[h, n, i]
        for h in range(horizon):
            layer, first = h % layers, offsets[h, n]
            gains[h] = 0.0
            for j in range(width):
                if summed[layer, first + j] != 0:
                    for i in range(width):
                        gains[h, i] += covariance[layer, first + j, i] * summed[layer, first + j]
            for i in range(width):
                error -= summed[layer, first + i] * theta[layer, first + i]
                variance += summed[layer, first + i] * gains[h, i]
                summed[layer, first + i] = 0.0
        for h in range(horizon):
            layer, first = h % layers, offsets[h, n]
            for j in range(width):
                share = gains[h, j] / variance
                if share != 0:
                    theta[layer, first + j] += share * error
                    for i in range(width):
                        covariance[layer, first + j, i] -= share * gains[h, i]
        level[0] += level[1] * error / variance
        level[1] -= level[1] ** 2 / variance
