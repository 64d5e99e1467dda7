"""Forecasts of the loss vectors, from a bank of Kalman filters with different time scales.

A filter's variances are multiples of the noise's, which is estimated from its errors. So the
losses may have any unit.
"""

import math

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.kalman import (
    advance,
    compress,
    condition,
    predict,
    squared_length,
    variance_along,
)
from optmdp.learners.units.basis import Change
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
UNUSUAL = 32.0  # an error of more standard deviations than this is a surprise


class Forecaster:
    """Follows the filter whose squared errors are least, with the weight k on episode k.

    `unit` is the widest layer's range of its pairs' average losses, which noise hardly widens.

    `doubt` (L, d, k) is how many units each direction may have moved unseen, in ways that no filter
    expects. It grows with time and with each surprise, and seeing a direction clears it. L is 1 if
    the layers share their losses, and H otherwise.
    """

    def __init__(self, task: Task, history: History, hazard: float) -> None:
        self._task, self._history = task, history
        layers, width = 1 if task.shared_losses else task.horizon, history.states.width
        self._identity = np.tile(np.eye(width), (layers, task.dimension // width, 1))
        self.doubt, self.unit = UNSEEN * self._identity, math.inf
        self._hazard = hazard / (layers * task.dimension)

        blocks = layers * task.dimension // width
        variances = np.stack([VAGUE * (1 + BANK[:, 1]), BANK[:, 1]], axis=1).repeat(width, axis=1)
        self._means = np.zeros((len(BANK), blocks, 2 * width))
        self._covariances = (variances[:, None, None] * np.eye(2 * width)).repeat(blocks, axis=1)
        self._last_seen = np.full(blocks, np.inf)
        self._squares, self._noises = _Means(), _Means()
        self._episodes = self.best = 0
        task.basis.watch(self)

    @property
    def error(self) -> float:
        """The root mean square error of the forecasts."""
        return math.sqrt(self._squares[self.best])

    def movement(self, index: int) -> float:
        """How far a filter expects a loss to move in one episode."""
        drift, swing, rho, _ = BANK[index].tolist()
        return math.sqrt(self._noises[index] * (drift + swing * (1 - rho**2)))

    def slow_part(self, index: int) -> Floats:
        """A filter's estimate of mu, (H, d)."""
        return self._for_each_layer(self._means[index, :, : self.doubt.shape[2]])

    def forecast(self, index: int) -> tuple[Floats, Floats]:
        """A filter's next loss vectors (H, d), and the matrices (L, d, k) of a pair's bonus."""
        ages, motion = self._episodes - self._last_seen, BANK[index]
        mean, covariance = _forecast(self._means[index], self._covariances[index], motion, ages)
        covariance *= motion[3] ** 2 * self._noises[index]
        return self._for_each_layer(mean), covariance.reshape(self.doubt.shape)

    def update(self, batch: Batch) -> None:
        """Take in a batch that the history holds, as if all its episodes came at its middle."""
        states, count, spread = self._history.states, len(batch), self._task.scale.spread
        phi, width = self._layered(batch.features), states.width
        losses = batch.losses.reshape(phi.shape)
        squares, noises, surprise = _update(
            (self._means, self._covariances, self._last_seen),
            self.doubt.reshape(-1, width, width),
            (phi.gram().reshape(-1, width, width), phi.sum(losses).reshape(-1, width)),
            float(np.vdot(losses, losses)),
            self._episodes + (count - 1) / 2,
            self.best,
            UNUSUAL * math.sqrt(self._noises[self.best]),
            self.unit,
        )
        kept = self._episodes / (self._episodes + count)
        self._squares.add(squares, losses.size, kept)
        # The noise is that of the last tenth of the run, or of the last 30 batches if fewer.
        self._noises.add(noises, losses.size, min(kept**10, 1 - 1 / 30))
        self._episodes, self.best = self._episodes + count, self._squares.least()

        ranges = self._ranges(states).clip(spread / 1000, spread)
        self.unit = float(ranges.max())
        # A look at a pair can cost each layer's range, and doubt must come to outweigh their sum.
        growth = self._hazard * ranges.sum() / self.unit * count / math.sqrt(self._episodes)
        self.doubt += (growth + min(surprise, UNSEEN)) * self._identity

    def convert(self, change: Change) -> None:
        """A belief widens as the features grow, but to no more than the vaguest prior."""
        both = Change(np.kron(np.eye(2), change.matrix).astype(float), reach=math.sqrt(VAGUE))
        variances, axes = np.linalg.eigh(both.form(self._covariances))
        kept = variances.clip(0, VAGUE * (1 + BANK[:, 1].max()))
        shrinkage = np.divide(kept, variances, out=np.ones_like(kept), where=variances > kept)
        self._means = np.matvec(axes, shrinkage * np.vecmat(both.weights(self._means), axes))
        self._covariances = np.ascontiguousarray(axes * kept[..., None, :] @ axes.mT)
        self.doubt = change.bonus(self.doubt)

    def _ranges(self, states: Features) -> Floats:
        """The range of the pairs' average losses in each of the L layers."""
        averages = states.dot(self.slow_part(0)).reshape(len(self.doubt), -1)
        real = states.available.reshape(averages.shape)
        greatest = averages.max(axis=1, where=real, initial=-np.inf)
        return np.asarray(greatest - averages.min(axis=1, where=real, initial=np.inf))

    def _for_each_layer(self, means: Floats) -> Floats:
        vectors = means.reshape(self.doubt.shape[:2])
        return vectors.repeat(self._task.horizon // len(vectors), axis=0)

    def _layered(self, pairs: Features) -> Features:
        """The pairs, all in one layer if the layers share their losses."""
        if not self._task.shared_losses:
            return pairs
        pairs = pairs.distinct_layers
        flat = pairs.offsets.reshape(1, -1), pairs.available.reshape(1, -1)
        return Features(pairs.values.reshape(1, -1, pairs.width), *flat, pairs.dimension)


class _Means:
    """A weighted mean for each filter."""

    def __init__(self) -> None:
        self._sums, self._weight = np.zeros(len(BANK)), 0.0

    def __getitem__(self, index: int) -> float:
        return float(self._sums[index] / (self._weight or 1))

    def add(self, sums: Floats, count: int, kept: float) -> None:
        """Multiply the old numbers' weights by `kept`, and add the sums of `count` new ones."""
        self._sums, self._weight = kept * self._sums + sums, kept * self._weight + count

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
            row, size = rows[n], squared_length(rows[n])
            residual -= targets[n] ** 2
            # An error in a direction that was never seen says nothing of time scales.
            if variance_along(covariances[0, b], row, gain) < VAGUE / 100 * size:
                for f in range(len(BANK)):
                    squares[f] += (targets[n] - predict(means[f, b], row)) ** 2
                miss = abs(targets[n] - predict(means[best, b], row)) / np.sqrt(size)
                variance = (1 + variance_along(covariances[best, b], row, gain)) / size
                explained = 2 * variance_along(doubts[b], row, gain) / size
                surprise = max(surprise, (miss - unusual * np.sqrt(variance)) / unit - explained)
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
