"""What each hypothesis forecast for the episodes whose losses are still on their way."""

from collections import deque
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.learners.base import Task
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.learners.tracker.jumps import Jumps
from optmdp.learners.units.basis import Change, Kept

KEPT = 16  # about this many, spread over the longest delay


class _Forecast(NamedTuple):
    episode: int  # the first that it was for
    thetas: Kept[Floats]  # (hypotheses, L, d)
    levels: Floats  # (hypotheses, L)
    unseen: Kept[Floats]  # projects on the directions of which no loss had come


class OldForecasts:
    """The hypothesis that best forecasts the next arrival may be the worst for the next episode, as
    on a wave that a delay turns upside down. So each is judged by what it said at the time of play.
    """

    def __init__(self, task: Task, forecaster: Forecaster, jumps: Jumps) -> None:
        self._task, self._forecaster, self._jumps, self._played = task, forecaster, jumps, 0
        self._forecasts: deque[_Forecast] = deque()

    def advance(self, episodes: int, ages: Ints) -> None:
        """Some episodes were played, while the losses of others, of these ages, arrived."""
        task, forecasts = self._task, self._forecasts
        if not forecasts or self._played > forecasts[-1].episode + task.longest_delay / KEPT:
            thetas, levels = self._forecaster.of_every_hypothesis()
            kept = task.basis.keep(thetas, Change.weights)
            forecasts.append(_Forecast(self._played, kept, levels, self._jumps.unseen()))
        self._played += episodes
        age = float(task.longest_delay)  # no later arrival can have been played earlier
        if len(ages):
            age = float(ages.mean())
            self._forecaster.lag = age - (len(ages) - 1) / 2
        while len(forecasts) > 1 and forecasts[1].episode < self._played - age:
            forecasts.popleft()

    def judge(self, evidence: Evidence) -> tuple[Bools, Floats]:
        """Which of the N observations that just arrived could be forecast, and the errors."""
        _, thetas, levels, unseen = self._forecasts[0]
        blocks = thetas.value.reshape(len(levels), -1, evidence.rows.shape[1])
        layers = evidence.blocks // (blocks.shape[1] // levels.shape[1])
        forecasts = np.vecdot(blocks[:, evidence.blocks], evidence.rows)
        forecasts += evidence.loadings * levels[:, layers]
        return self._jumps.familiar(evidence, unseen), evidence.targets - forecasts
