"""Forecasts of the loss vectors, from a bank of Kalman filters with different time scales.

A filter takes each block of a loss vector to be a slow part and a passing one,

    theta = mu + x,    mu <- mu + N(0, drift I),    x <- rho x + N(0, (1 - rho^2) swing I)

from one episode to the next, and a loss to be phi' theta + N(0, 1). Variances are in units of the
noise's, which is estimated from the filter's errors, so the losses may have any unit.
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.learners.base import Batch
from optmdp.mdp import Features

BANK = np.array(
    [  # drift, swing, rho
        [0, 0, 0],
        [1e-4, 0, 0],
        [1e-3, 0, 0],
        [1e-2, 0, 0],
        [0.1, 0, 0],
        [1, 0, 0],
        [100, 0, 0],
        [0, 1, 0.8],
        [0.1, 30, 0.8],
        [0.01, 1, 0.7],
        [0.1, 30, 0.95],
    ]
)
VAGUE = 1e4  # the prior variance of mu
UNUSUAL = 16.0  # an error of more standard deviations than this is a surprise
RECENT = 10  # the noise is estimated with weights k^RECENT on the episodes


class Forecaster:
    """Follows the filter whose squared errors are least, with weight k on episode k's.

    `doubt` (L, d, k) is how far each direction may have moved unseen, in a way that no filter
    expects. Its owner adds to it, and seeing a direction clears it. L is 1 if the layers share
    their losses, and H otherwise.
    """

    def __init__(self, first: Batch, shared: bool, doubt: float) -> None:
        self._shared = shared
        table = self._layered(first.table)
        layers, dimension, width = len(table.offsets), table.dimension, table.width
        # The filters model the losses less this, so that their level does not matter.
        self._prior = first.losses.mean() * table.fit(table.available.astype(float))
        self.identity = np.tile(np.eye(width), (layers, dimension // width, 1))
        self.doubt = doubt * self.identity

        blocks = layers * dimension // width
        variances = np.stack([VAGUE * (1 + BANK[:, 1]), BANK[:, 1]], axis=1).repeat(width, axis=1)
        self._means = np.zeros((len(BANK), blocks, 2 * width))
        self._covariances = (variances[:, None, None] * np.eye(2 * width)).repeat(blocks, axis=1)
        self._last_seen = np.full(blocks, np.inf)
        self._squares, self._noises = np.zeros(len(BANK)), np.zeros(len(BANK))
        self._squares_weight = self._noises_weight = 0.0
        self._episodes = self._best = 0

    @property
    def error(self) -> float:
        """The root mean square error of the forecasts."""
        return float(self._squares[self._best] / self._squares_weight) ** 0.5

    @property
    def movement(self) -> float:
        """How far a loss is expected to move in one episode."""
        drift, swing, rho = BANK[self._best].tolist()
        return float(self._noise * (drift + swing * (1 - rho**2))) ** 0.5

    @property
    def _noise(self) -> float:
        return float(self._noises[self._best] / self._noises_weight) if self._episodes else 0.0

    def forecast(self) -> tuple[Floats, Floats]:
        """The mean (L, d) and the covariance (L, d, k) of the next episode's loss vectors."""
        best, ages = self._best, self._episodes - self._last_seen
        mean, covariance = _forecast(self._means[best], self._covariances[best], BANK[best], ages)
        covariance = self._noise * covariance.reshape(self.doubt.shape)
        return self._prior + mean.reshape(self._prior.shape), covariance

    def update(self, batch: Batch, unit: float) -> float:
        """Take in a batch as if it came at one time, and return its greatest surprise.

        That is the part of an error that neither noise nor doubt explains, in units of `unit`.
        """
        phi, width = self._layered(batch.features), batch.table.width
        losses = batch.losses.reshape(phi.shape) - phi.dot(self._prior)
        squares, noises, surprise = _update(
            (self._means, self._covariances, self._last_seen),
            self.doubt.reshape(-1, width, width),
            (phi.gram().reshape(-1, width, width), phi.sum(losses).reshape(-1, width)),
            float(np.vdot(losses, losses)),
            self._episodes + (len(batch) - 1) / 2,
            self._best,
            UNUSUAL * self._noise**0.5,
            unit,
        )
        kept = self._episodes / (self._episodes + len(batch))
        self._squares = kept * self._squares + squares
        self._squares_weight = kept * self._squares_weight + losses.size
        self._noises = kept**RECENT * self._noises + noises
        self._noises_weight = kept**RECENT * self._noises_weight + losses.size
        self._episodes, self._best = self._episodes + len(batch), int(self._squares.argmin())
        return surprise

    def _layered(self, pairs: Features) -> Features:
        """The pairs, all in one layer if the layers share their losses."""
        if not self._shared:
            return pairs
        flat = pairs.offsets.reshape(1, -1), pairs.available.reshape(1, -1)
        return Features(pairs.values.reshape(1, -1, pairs.width), *flat, pairs.dimension)


@kernel
def _forecast(
    means: Floats, covariances: Floats, row: Floats, ages: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of mu + x. Blocks never seen get 0: doubt stands for them."""
    width = means.shape[1] // 2
    theta, spread = np.zeros((len(means), width)), np.zeros((len(means), width, width))
    for b in range(len(means)):
        if ages[b] >= 0:
            mean, covariance = means[b].copy(), covariances[b].copy()
            _advance(mean, covariance, row, ages[b])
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
    """Each filter's squared errors, the same in units of their variances, and the surprise."""
    (means, covariances, last_seen), (grams, moments) = filters, sums
    squares, noises, surprise, width = np.zeros(len(BANK)), np.zeros(len(BANK)), 0.0, grams.shape[1]
    rows, targets, gain = np.empty((width, width)), np.empty(width), np.empty(2 * width)
    for b in range(len(grams)):
        count = _compress(grams[b], moments[b], rows, targets)
        if count == 0:
            continue
        age, last_seen[b] = max(now - last_seen[b], 0.0), now
        for f in range(len(BANK)):
            _advance(means[f, b], covariances[f, b], BANK[f], age)
        for n in range(count):
            row, size = rows[n], (rows[n] ** 2).sum()
            residual -= targets[n] ** 2
            # An error in a direction that was never seen says nothing of time scales.
            if _times(covariances[0, b], row, gain) < VAGUE / 100 * size:
                for f in range(len(BANK)):
                    squares[f] += (targets[n] - _predict(means[f, b], row)) ** 2
                error = abs(targets[n] - _predict(means[best, b], row))
                error -= unusual * np.sqrt(1 + _times(covariances[best, b], row, gain))
                explained = 2 * _times(doubts[b], row, gain) / size
                surprise = max(surprise, error / np.sqrt(size) / unit - explained)
        for n in range(count):
            _condition(doubts[b], rows[n], 1 / VAGUE, gain)
            for f in range(len(BANK)):
                error = targets[n] - _predict(means[f, b], rows[n])
                variance = _condition(covariances[f, b], rows[n], 1.0, gain)
                noises[f] += error**2 / variance
                for i in range(2 * width):
                    means[f, b, i] += gain[i] * error / variance
    residual = max(residual, 0.0)  # the scatter within the batch, which no filter explains
    return squares + residual, noises + residual, surprise


@kernel
def _compress(gram: Floats, moment: Floats, rows: Floats, targets: Floats) -> int:
    """Write at most k observations with the same sums of phi phi' and phi loss, by Cholesky."""
    count, width, trace = 0, len(gram), 0.0
    for i in range(width):
        trace += gram[i, i]
    for i in range(width):
        if gram[i, i] > 1e-9 * trace:
            root = np.sqrt(gram[i, i])
            targets[count] = moment[i] / root
            for j in range(width):
                rows[count, j] = gram[i, j] / root
            for j in range(width):
                moment[j] -= rows[count, j] * targets[count]
                for m in range(width):
                    gram[j, m] -= rows[count, j] * rows[count, m]
            count += 1
    return count


@kernel
def _advance(mean: Floats, covariance: Floats, row: Floats, age: float) -> None:
    """Move the belief about (mu, x) on by `age` episodes, under one row of the bank."""
    drift, swing, decay, width = row[0], row[1], row[2] ** age if row[1] else 0.0, len(mean) // 2
    for i in range(width, 2 * width):
        mean[i] *= decay
        for j in range(2 * width):
            covariance[i, j] *= decay
            covariance[j, i] *= decay
    for i in range(width):
        covariance[i, i] += drift * age
        covariance[width + i, width + i] += swing * (1 - decay**2)


@kernel
def _predict(mean: Floats, phi: Floats) -> float:
    """phi' (mu + x)."""
    total = 0.0
    for i in range(len(phi)):
        total += phi[i] * (mean[i] + mean[len(phi) + i])
    return total


@kernel
def _times(covariance: Floats, phi: Floats, product: Floats) -> float:
    """z' P z, for z = phi repeated to fit P. Leaves P z in `product`."""
    total, size = 0.0, len(covariance)
    for i in range(size):
        product[i] = 0.0
    for start in range(0, size, len(phi)):
        for j in range(len(phi)):
            for i in range(size):
                product[i] += covariance[start + j, i] * phi[j]
    for start in range(0, size, len(phi)):
        for j in range(len(phi)):
            total += product[start + j] * phi[j]
    return total


@kernel
def _condition(covariance: Floats, phi: Floats, noise: float, gain: Floats) -> float:
    """P <- P - P z z' P / s, with s = z' P z + noise, which it returns. Leaves P z in `gain`."""
    variance = _times(covariance, phi, gain) + noise
    for i in range(len(covariance)):
        share = gain[i] / variance
        for j in range(len(covariance)):
            covariance[i, j] -= share * gain[j]
    return variance
