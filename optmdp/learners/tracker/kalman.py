"""A Kalman filter on the losses, under one hypothesis of how they move.

A step's loss is c + phi' (mu + x) + N(0, 1). From one episode to the next, the layer's level c,
the slow part mu and the passing part x move as

    c  <- c + N(0, level)
    mu <- mu + N(0, drift I)
    x  <- RHO x + N(0, (1 - RHO^2) swing I)

All variances are multiples of the noise's, so the losses may have any unit. The level and each
block of k coordinates are taken to be independent before each update, which is otherwise exact. So
an observation costs O(k^2), whatever d is.
"""

import math
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.units.basis import Change

RHO = 0.8  # the share of the passing part that is left after an episode
VAGUE = 1e8  # mu's prior variance over 1 + swing. It pulls a loss of 1e6 down by just 0.01
LEAST_DRIFT = 0.1  # see `KalmanFilter.update`
HEAD_START = 1000  # episodes added to k there, as a short run has too few losses to forget any


class Motion(NamedTuple):
    drift: float = 0.0
    swing: float = 0.0
    level: float = 0.0


class KalmanFilter:
    """The mean (m,) and covariance (m, m) of each block's (mu, x), or of mu if nothing swings."""

    def __init__(
        self,
        motion: Motion,
        layers: int,
        blocks: int,
        prior: Floats,
        least_drift: float = LEAST_DRIFT,
    ) -> None:
        """`prior` (k,) has the variance of each coordinate of a block of mu."""
        self.motion, self._drift, self._width = motion, motion.drift, len(prior)
        self._least_drift = least_drift
        variances = self._prior = prior * (1 + motion.swing)
        if motion.swing:
            variances = np.append(self._prior, np.full(len(prior), motion.swing))
            self._prior = np.tile(self._prior, 2)
        self._means = np.zeros((blocks, len(variances)))
        self._covariances = np.tile(np.diag(variances), (blocks, 1, 1))
        self._times = np.full(blocks, np.inf)  # to which each block's belief refers, once seen
        self._levels = np.zeros((layers, 3))  # the mean, the variance and the time

    @property
    def slow_part(self) -> Floats:
        """The mean of mu, (blocks, k)."""
        return self._means[:, : self._width]

    @property
    def levels(self) -> Floats:
        """The mean of each layer's c."""
        return self._levels[:, 0]

    def forecast(self, now: float) -> tuple[Floats, Floats]:
        """The mean (blocks, k) and covariance (blocks, k, k) of mu + x, or 0 if never seen."""
        belief = self._means, self._covariances, self._times
        return _forecast(belief, self._drift, self.motion.swing, now, self._width)

    def update(self, evidence: Evidence, now: float) -> Floats:
        """Returns (3, N): the errors as forecast, the innovations, and the latter's variances.

        An innovation is the error that is left once the observations before it are taken in.

        No loss is believed to stay put for ever: in episode k the drift is at least least_drift / k
        of the other variances. So a pair that is played is judged by its last O(sqrt(k)) losses,
        and one that is tried every O(sqrt(k)) episodes, by its last O(k^(3/4)) episodes.
        """
        drift, swing, level = self.motion
        self._drift = max(drift, self._least_drift * (1 + swing + level) / (HEAD_START + now))
        belief = self._means, self._covariances, self._times
        return _update(belief, self._levels, self._drift, swing, level, now, *evidence[:4])

    def convert(self, change: Change) -> None:
        """A belief widens as the features grow. If it outgrows the prior, that is applied again."""
        size = self._means.shape[1]
        matrix = np.kron(np.eye(size // self._width), change.matrix).astype(float)
        both = Change(matrix, reach=math.sqrt(VAGUE))
        self._means, self._covariances = both.weights(self._means), both.form(self._covariances)
        if (self._covariances.diagonal(0, 1, 2) > 2 * self._prior).any():
            shrinkage = np.linalg.inv(np.eye(size) + self._covariances / self._prior)
            self._means, shrunk = np.matvec(shrinkage, self._means), shrinkage @ self._covariances
            self._covariances = (shrunk + shrunk.mT) / 2


@kernel
def _forecast(
    belief: tuple[Floats, Floats, Floats], drift: float, swing: float, now: float, width: int
) -> tuple[Floats, Floats]:
    means, covariances, times = belief
    theta, errors = np.zeros((len(means), width)), np.zeros((len(means), width, width))
    mean, covariance = np.empty(means.shape[1]), np.empty(covariances.shape[1:])
    for b in range(len(means)):
        if times[b] <= now:
            for i in range(len(mean)):
                mean[i] = means[b, i]
                for j in range(len(mean)):
                    covariance[i, j] = covariances[b, i, j]
            _advance(mean, covariance, drift, swing, now - times[b], width)
            for i in range(len(mean)):
                theta[b, i % width] += mean[i]
                for start in range(0, len(mean), width):
                    for j in range(width):
                        errors[b, i % width, j] += covariance[i, start + j]
    return theta, errors


@kernel
def _update(
    belief: tuple[Floats, Floats, Floats],
    levels: Floats,
    drift: float,
    swing: float,
    level_drift: float,
    now: float,
    blocks: Ints,
    rows: Floats,
    loadings: Floats,
    targets: Floats,
) -> Floats:
    """Friedland's two stages: filter each block as if the level had not moved, and then correct.

    `echoes` is how far a block's mean has been misled by each unit that the level did move.
    """
    (means, covariances, times), (count, width) = belief, rows.shape
    result, gain, echoes = np.empty((3, count)), np.empty(means.shape[1]), np.zeros(means.shape)
    errors, innovations, variances = result[0], result[1], result[2]
    layer, moves = blocks // (len(means) // len(levels)), np.zeros(len(levels))
    for level in levels:
        level[1], level[2] = level[1] + level_drift * (now - level[2]), now
    for n, b in enumerate(blocks):
        if times[b] < now:
            _advance(means[b], covariances[b], drift, swing, now - times[b], width)
        times[b] = now
        errors[n] = targets[n] - loadings[n] * levels[layer[n], 0] - _predict(means[b], rows[n])
    for n, b in enumerate(blocks):
        h = layer[n]
        error = targets[n] - loadings[n] * levels[h, 0] - _predict(means[b], rows[n])
        loading = loadings[n] - _predict(echoes[b], rows[n])
        variance = condition(covariances[b], rows[n], 1.0, gain)
        for i in range(len(gain)):
            means[b, i] += gain[i] * error / variance
            echoes[b, i] += gain[i] * loading / variance
        level_gain = loading * levels[h, 1]
        innovations[n], variances[n] = error - loading * moves[h], variance + loading * level_gain
        moves[h] += level_gain * innovations[n] / variances[n]
        levels[h, 1] -= level_gain**2 / variances[n]
    for n, b in enumerate(blocks):
        if level_drift and (n == 0 or b != blocks[n - 1]):
            for i in range(len(gain)):
                means[b, i] -= echoes[b, i] * moves[layer[n]]
                for j in range(len(gain)):
                    covariances[b, i, j] += echoes[b, i] * echoes[b, j] * levels[layer[n], 1]
    for h in range(len(levels)):
        levels[h, 0] += moves[h]
    return result


@kernel
def _advance(
    mean: Floats, covariance: Floats, drift: float, swing: float, age: float, width: int
) -> None:
    """Move a block's belief on by `age` episodes."""
    decay = RHO**age if swing else 0.0
    for i in range(width):
        covariance[i, i] += drift * age
    for i in range(width, len(mean)):
        mean[i] *= decay
        for j in range(len(mean)):
            covariance[i, j] *= decay
            covariance[j, i] *= decay
    for i in range(width, len(mean)):
        covariance[i, i] += swing * (1 - decay**2)


@kernel
def _predict(mean: Floats, phi: Floats) -> float:
    """phi' (mu + x)."""
    total = 0.0
    for start in range(0, len(mean), len(phi)):
        for i in range(len(phi)):
            total += phi[i] * mean[start + i]
    return total


@kernel
def condition(covariance: Floats, phi: Floats, noise: float, gain: Floats) -> float:
    """P <- P - P z z' P / s, for z = phi repeated to fit P. Returns s = z' P z + noise.

    Leaves the old P z in `gain`.
    """
    size = len(covariance)
    gain[:] = 0.0
    for start in range(0, size, len(phi)):
        for j in range(len(phi)):
            if phi[j] != 0:
                for i in range(size):
                    gain[i] += covariance[start + j, i] * phi[j]
    variance = _predict(gain, phi) + noise
    for i in range(size):
        share = gain[i] / variance
        for j in range(size):
            covariance[i, j] -= share * gain[j]
    return variance
