"""Forecasts of the loss vectors, from a bank of Kalman filters with different time scales.

A filter's variances are multiples of the noise's, which is estimated from its errors. So the
losses may have any unit.
"""

import math

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.learners.base import Batch
from optmdp.learners.tracker.kalman import advance, compress, condition, predict, variance_along
from optmdp.mdp import Features

# The last column is the bonus, in standard deviations. What soon changes is worth less to know.
BANK = np.array(
    [  # drift, swing, rho, optimism
        [0, 0, 0, 1.0],  # the mean of all losses so far
        [3e-4, 0, 0, 0.5],
        [3e-3, 0.3, 0.8, 0.3],
        [0.03, 3, 0.8, 0.25],
        [0.1, 30, 0.8, 0.2],  # the latest loss, fading into the mean
        [100, 0, 0, 0.15],  # the latest loss
    ]
)
VAGUE = 1e4  # the prior variance of the slow part
UNSEEN = 5.0  # the doubt of a direction that was never seen
UNUSUAL = 16.0  # an error of more standard deviations than this is a surprise
RECENT = 10  # the noise is estimated with the weight k^RECENT on episode k


class Forecaster:
    """Follows the filter whose squared errors are least, with the weight k on episode k.

    `doubt` (L, d, k) is how far each direction may have moved unseen, in ways that no filter
    expects. It is a multiple of the losses' unit. It grows with time and with each surprise, and
    seeing a direction clears it. L is 1 if the layers share their losses, and H otherwise.
    """

    def __init__(self, first: Batch, shared: bool, hazard: float) -> None:
        self._shared = shared
        table = self._layered(first.table)
        layers, dimension, width = len(table.offsets), table.dimension, table.width
        # The filters model the losses less this, so that their level does not matter.
        self._prior = first.losses.mean() * table.fit(table.available.astype(float))
        self._identity = np.tile(np.eye(width), (layers, dimension // width, 1))
        self.doubt, self._hazard = UNSEEN * self._identity, hazard / self._prior.size

        blocks = layers * dimension // width
        variances = np.stack([VAGUE * (1 + BANK[:, 1]), BANK[:, 1]], axis=1).repeat(width, axis=1)
        self._means = np.zeros((len(BANK), blocks, 2 * width))
        self._covariances = (variances[:, None, None] * np.eye(2 * width)).repeat(blocks, axis=1)
        self._last_seen = np.full(blocks, np.inf)
        self._squares, self._noises = _Means(1), _Means(RECENT)
        self._episodes = self.best = 0

    @property
    def error(self) -> float:
        """The root mean square error of the forecasts."""
        return math.sqrt(self._squares[self.best])

    @property
    def movement(self) -> float:
        """How far a loss is expected to move in one episode."""
        drift, swing, rho, _ = BANK[self.best].tolist()
        return math.sqrt(self._noises[self.best] * (drift + swing * (1 - rho**2)))

    @property
    def average(self) -> Floats:
        """The loss vectors (L, d) that fit all episodes so far."""
        width = self.doubt.shape[2]
        return self._prior + self._means[0, :, :width].reshape(self._prior.shape)

    def forecast(self) -> tuple[Floats, Floats]:
        """The next loss vectors (L, d), and a matrix (L, d, k) in whose norm a pair has a bonus."""
        best, ages = self.best, self._episodes - self._last_seen
        mean, covariance = _forecast(self._means[best], self._covariances[best], BANK[best], ages)
        covariance *= BANK[best, 3] ** 2 * self._noises[best]
        return self._prior + mean.reshape(self._prior.shape), covariance.reshape(self.doubt.shape)

    def update(self, batch: Batch, unit: float) -> None:
        """Take in a batch, as if all its episodes came at its middle."""
        phi, width, count = self._layered(batch.features), batch.table.width, len(batch)
        losses = batch.losses.reshape(phi.shape) - phi.dot(self._prior)
        squares, noises, surprise = _update(
            (self._means, self._covariances, self._last_seen),
            self.doubt.reshape(-1, width, width),
            (phi.gram().reshape(-1, width, width), phi.sum(losses).reshape(-1, width)),
            float(np.vdot(losses, losses)),
            self._episodes + (count - 1) / 2,
            self.best,
            UNUSUAL * self._noises[self.best] ** 0.5 if self._episodes else np.inf,
            unit,
        )
        self._squares.add(squares, losses.size)
        self._noises.add(noises, losses.size)
        self._episodes, self.best = self._episodes + count, self._squares.least()
        growth = self._hazard * count / self._episodes**0.5 + min(surprise, UNSEEN)
        self.doubt += growth * self._identity

    def _layered(self, pairs: Features) -> Features:
        """The pairs, all in one layer if the layers share their losses."""
        if not self._shared:
            return pairs
        flat = pairs.offsets.reshape(1, -1), pairs.available.reshape(1, -1)
        return Features(pairs.values.reshape(1, -1, pairs.width), *flat, pairs.dimension)


class _Means:
    """A weighted mean for each filter, in which the n-th number has the weight n^power."""

    def __init__(self, power: int) -> None:
        self._power, self._sums, self._weight, self._count = power, np.zeros(len(BANK)), 0.0, 0

    def __getitem__(self, index: int) -> float:
        return float(self._sums[index] / self._weight)

    def add(self, sums: Floats, count: int) -> None:
        kept = (self._count / (self._count + count)) ** self._power
        self._sums, self._weight = kept * self._sums + sums, kept * self._weight + count
        self._count += count

    def least(self) -> int:
        return int(self._sums.argmin())


@kernel
def _forecast(
    means: Floats, covariances: Floats, motion: Floats, ages: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of mu + x. Blocks never seen get 0: doubt stands for them."""
    width = means.shape[1] // 2
    theta, spread = np.zeros((len(means), width)), np.zeros((len(means), width, width))
    for b in range(len(means)):
        if ages[b] >= 0:
            mean, covariance = means[b].copy(), covariances[b].copy()
            advance(mean, covariance, motion, ages[b])
            for i in range(2 * width):
                theta[b, i % width] += mean[i]
                for j in range(2 * width):
                    spread[b, i % width, j % width] += covariance[i, j]
    return theta, spread


@kernel
def _update(
    filters: tuple[Floats, Floats, Floats],
    doubts: Floats,
    sums: tuple[Floats, Floats],
    residual: float,
    now: float,
    best: int,
    unusual: float,
    unit: float,
) -> tuple[Floats, Floats, float]:
    """Each filter's squared errors, the same divided by their variances, and the surprise.

    That is the largest part of an error that neither the best filter's variance nor doubt
    explains, as a multiple of `unit`. `residual` comes as the batch's sum of squared losses.
    """
    (means, covariances, last_seen), (grams, moments) = filters, sums
    squares, noises, surprise, width = np.zeros(len(BANK)), np.zeros(len(BANK)), 0.0, grams.shape[1]
    rows, targets, gain = np.empty((width, width)), np.empty(width), np.empty(2 * width)
    for b in range(len(grams)):
        count = compress(grams[b], moments[b], rows, targets)
        if count == 0:
            continue
        age, last_seen[b] = max(now - last_seen[b], 0.0), now
        for f in range(len(BANK)):
            advance(means[f, b], covariances[f, b], BANK[f], age)
        for n in range(count):
            row, size = rows[n], (rows[n] ** 2).sum()
            residual -= targets[n] ** 2
            # An error in a direction that was never seen says nothing of time scales.
            if variance_along(covariances[0, b], row, gain) < VAGUE / 100 * size:
                for f in range(len(BANK)):
                    squares[f] += (targets[n] - predict(means[f, b], row)) ** 2
                error = abs(targets[n] - predict(means[best, b], row))
                error -= unusual * np.sqrt(1 + variance_along(covariances[best, b], row, gain))
                explained = 2 * variance_along(doubts[b], row, gain) / size
                surprise = max(surprise, error / np.sqrt(size) / unit - explained)
        for n in range(count):
            condition(doubts[b], rows[n], 1 / VAGUE, gain)
            for f in range(len(BANK)):
                error = targets[n] - predict(means[f, b], rows[n])
                variance = condition(covariances[f, b], rows[n], 1.0, gain)
                noises[f] += error**2 / variance
                for i in range(2 * width):
                    means[f, b, i] += gain[i] * error / variance
    residual = max(residual, 0.0)  # the scatter within the batch, which no filter explains
    return squares + residual, noises + residual, surprise
