"""Forecasts of the loss vectors, under whichever of a few hypotheses has forecast best."""

import math

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.learners.base import Task
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.kalman import LEAST_DRIFT, RHO, VAGUE, KalmanFilter, Motion

# Each hypothesis has its bonus, in standard deviations: what soon changes is worth less to know.
HYPOTHESES = {
    Motion(): 1.0,  # the losses stay as they are
    Motion(drift=3e-4): 0.5,
    Motion(drift=3e-3, swing=0.3): 0.3,
    Motion(drift=0.03, swing=3.0): 0.25,
    Motion(drift=0.1, swing=30.0): 0.2,  # forecasts the latest loss, fading into the mean
    Motion(drift=100.0): 0.15,  # forecasts the latest loss
    Motion(level=0.01): 1.0,  # the gaps stay as they are, on a level that moves
    Motion(level=1.0): 1.0,
    Motion(drift=30.0, level=100.0): 0.3,
}
# Many coefficients cannot be relearnt within a few episodes, so a context's may move only slowly.
# To forget them is dear, so that hypothesis must forecast better by CLEARLY standard errors.
OF_CONTEXTS = {Motion(): 1.5, Motion(drift=0.01, level=0.03): 1.5}
CLEARLY = 3.0
CREEP = 0.003  # their least drift: they keep about sqrt(k / CREEP) losses, as rare sales need many
SLOPES = 100.0  # their prior variance: a context of length 1 moves a loss by ten times its noise
HUBER = 10.0  # in judging a filter, no error counts for more than this many usual ones
SURPRISING = 32.0  # standard deviations, past which an error is neither noise nor drift


class Forecaster:
    """Runs a filter for each hypothesis, and follows the one whose squared errors are least.

    Episode k has the weight k in that choice. Results have L layers: 1 if the layers share their
    losses, and H otherwise.
    """

    def __init__(self, task: Task, width: int) -> None:
        layers = 1 if task.shared_losses else task.horizon
        self._shape, blocks = (layers, task.dimension), layers * task.dimension // width
        hypotheses, prior = OF_CONTEXTS if task.context else HYPOTHESES, np.full(width, VAGUE)
        prior[: task.context] = SLOPES
        least = CREEP if task.context else LEAST_DRIFT
        self._filters = [KalmanFilter(each, layers, blocks, prior, least) for each in hypotheses]
        self._optimism = list(hypotheses.values())
        self._squared_errors, self._noise_variances = (_Means(len(hypotheses)) for _ in range(2))
        self.episodes = self._best = 0
        self._clearly = CLEARLY if task.context else 0.0
        # Equal losses show no noise, which would leave a new context with no bonus. So one error
        # of the losses' first spread is imagined. Other features have a bonus for what is unseen.
        self._imagined_noise = 1.0 if task.context else 0.0
        self.lag = 0.0  # the episodes played since the latest whose losses are known
        for each in self._filters:
            task.basis.watch(each)

    @property
    def error(self) -> float:
        """The root mean square error of the forecasts."""
        return math.sqrt(self._squared_errors[self._best])

    @property
    def movement(self) -> float:
        """How far a pair's loss is expected to move in one episode, apart from the level."""
        drift, swing, _ = self._filters[self._best].motion
        return math.sqrt(self._noise_variances[self._best] * (drift + swing * (1 - RHO**2)))

    @property
    def slow_part(self) -> Floats:
        """The estimate of mu, (L, d)."""
        return self._filters[self._best].slow_part.reshape(self._shape)

    def forecast(self, optimism: float = 1.0) -> tuple[Floats, Floats]:
        """The next loss vectors (L, d), and matrices N (L, d, k) for the bonus |phi|_N."""
        theta, covariance = self._filters[self._best].forecast(self.episodes + self.lag)
        noise = self._noise_variances[self._best] + self._imagined_noise / (1 + self.episodes)
        covariance *= (optimism * self._optimism[self._best]) ** 2 * noise
        return theta.reshape(self._shape), covariance.reshape(*self._shape, -1)

    def of_every_hypothesis(self) -> tuple[Floats, Floats]:
        """The next loss vectors (hypotheses, L, d), and the levels (hypotheses, L)."""
        thetas = np.array([each.forecast(self.episodes + self.lag)[0] for each in self._filters])
        return thetas.reshape(-1, *self._shape), np.array([each.levels for each in self._filters])

    def update(
        self, evidence: Evidence, episodes: int, familiar: Bools, unit: float, then: Floats | None
    ) -> Floats:
        """Take in some episodes, as if they all came at their middle.

        Only errors in `familiar` directions tell the hypotheses apart: those (hypotheses, N) that
        were made back `then`, if the losses are late. Returns the surprises: the part of each error
        that neither noise nor drift explains, for a feature of length 1.
        """
        now = self.episodes + (episodes - 1) / 2
        updates = np.array([each.update(evidence, now) for each in self._filters])
        errors, innovations, variances = updates.swapaxes(0, 1)  # each (filters, N)
        sizes = np.vecdot(evidence.rows, evidence.rows)
        usual = np.sqrt(self._noise_variances[self._best] * variances[self._best])
        surprises = familiar * (abs(errors[self._best]) - SURPRISING * usual) / np.sqrt(sizes)

        # Large errors are capped. The cap has a floor, or a run of exact forecasts would hold it
        # at 0. That floor is at most 1, the first spread, as a jump inflates the unit for a while.
        most = max(HUBER * self.error, min(unit, 1.0)) ** 2
        scatter = min(evidence.scatter, most * evidence.steps)
        limits = most * np.maximum(sizes, 1)  # a row may stand for many steps
        squares = np.minimum((errors if then is None else then) ** 2, limits) @ familiar + scatter
        noises = (np.minimum(innovations**2, limits) / variances).sum(axis=1) + scatter
        kept = self.episodes / (self.episodes + episodes)
        self._squared_errors.add(squares, evidence.steps, kept)
        # The noise is that of the last tenth of the run, or of the last 30 batches if fewer.
        self._noise_variances.add(noises, evidence.steps, min(kept**10, 1 - 1 / 30))
        self.episodes += episodes
        # A mean of k squared errors has a relative standard error of about sqrt(2 / k).
        self._best = self._squared_errors.least(self._clearly * math.sqrt(2 / self.episodes))
        return np.asarray(surprises)


class _Means:
    """A weighted mean for each filter."""

    def __init__(self, filters: int) -> None:
        self._sums, self._weight = np.zeros(filters), 0.0

    def __getitem__(self, index: int) -> float:
        return float(self._sums[index] / (self._weight or 1))

    def add(self, sums: Floats, count: int, kept: float) -> None:
        """Multiply the old numbers' weights by `kept`, and add the sums of `count` new ones."""
        self._sums, self._weight = kept * self._sums + sums, kept * self._weight + count

    def least(self, lead: float) -> int:
        """The index of the least, or 0 unless the first is greater by more than this share."""
        least = int(self._sums.argmin())
        return least if self._sums[0] > (1 + lead) * self._sums[least] else 0
