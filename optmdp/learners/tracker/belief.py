"""What `tracker` believes about the losses: they drift, and now and then they jump."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.awaited import Awaited
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.learners.tracker.jumps import Jumps, familiar
from optmdp.learners.tracker.old_forecasts import OldForecasts
from optmdp.learners.tracker.stakes import Stakes
from optmdp.linalg.features import per_table
from optmdp.linalg.whitening import as_one_layer
from optmdp.mdp import Features

JITTER = 0.7  # a jump's size is drawn within this share of its mean


class Belief:
    """It needs only pairs and their losses, from any policy, and apart from their transitions."""

    def __init__(self, task: Task, history: History, jump_rate: float) -> None:
        self._task, self._history = task, history
        self.forecaster = Forecaster(task, history.states.width)
        self._jumps = Jumps(task, history.states.width, jump_rate)
        self._pooled = per_table(lambda s: s[:1] if task.shared_transitions else as_one_layer(s))
        self._stakes = Stakes(1.0, 1.0, np.zeros(self.forecaster.slow_part.shape))
        late = task.feedback == "delayed"
        self._old = OldForecasts(task, self.forecaster) if late else None
        self._awaited = Awaited(task, history.gram.shape) if late else None

    @property
    def unit(self) -> float:
        return self._stakes.unit

    def update(self, batch: Batch) -> None:
        task, known = self._task, batch.observed.confirmed
        if self._old and self._awaited:
            self._awaited.add(batch)
            self._old.advance(len(batch), batch.ages, self._jumps.unseen)
        if len(known):
            episodes = len(batch) if task.feedback == "full" else len(known)
            self._learn(known.features, known.losses, episodes)

    def _learn(self, pairs: Features, losses: Floats, episodes: int) -> None:
        """Take in the pairs and losses (H, n) that some episodes showed."""
        task, forecaster = self._task, self.forecaster
        evidence = Evidence.of(pairs, losses, task.shared_losses)
        if self._old:
            judged, errors = self._old.judge(evidence)
        else:
            judged, errors = familiar(evidence, self._jumps.unseen), None
        surprises = forecaster.update(evidence, episodes, judged, self.unit, errors)

        states = self._pooled(self._history.states) if task.shared_losses else self._history.states
        self._stakes = Stakes.of(states, forecaster.slow_part, forecaster.error, task.scale.spread)
        self._jumps.update(evidence, surprises, self._stakes, episodes, forecaster.episodes)

    def forecast(self) -> tuple[Floats, Floats, Floats]:
        """theta (H, d), N and M (H, d, k). An optimistic loss is phi' theta - |phi|_N - phi' M phi.

        N is for the forecast's error, and M for jumps. M gets a random factor in each layer and
        block, so that tries keep no beat, and no episode tries one pair in all its layers.
        """
        bonus = self._jumps.bonus(self._stakes)
        parts = (
            *self.forecaster.forecast(),
            self._awaited.without(bonus) if self._awaited else bonus,
        )
        theta, errors, jumps = (x.repeat(self._task.horizon // len(x), axis=0) for x in parts)
        horizon, dimension, width = jumps.shape
        sizes = self._task.rng.uniform(1 - JITTER, 1 + JITTER, (horizon, dimension // width, 1))
        return theta, errors, sizes.repeat(width, axis=1) * jumps
