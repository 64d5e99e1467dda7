"""What `tracker` believes about the losses: they drift, and now and then they jump."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Task
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.learners.tracker.jumps import Jumps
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
        self._stakes = Stakes(1.0, 1.0, np.zeros(0))

    @property
    def unit(self) -> float:
        return self._stakes.unit

    def update(self, pairs: Features, losses: Floats) -> None:
        """Take in the pairs and losses (H, n) of n episodes."""
        task, forecaster, episodes = self._task, self.forecaster, losses.shape[1]
        evidence = Evidence.of(pairs, losses, task.shared_losses)
        familiar = self._jumps.familiar(evidence)
        surprises = forecaster.update(evidence, episodes, familiar, self.unit)

        states = self._pooled(self._history.states) if task.shared_losses else self._history.states
        self._stakes = Stakes.of(states, forecaster.slow_part, forecaster.error, task.scale.spread)
        self._jumps.update(evidence, surprises, self._stakes, episodes, forecaster.episodes)

    def forecast(self) -> tuple[Floats, Floats, Floats]:
        """theta (H, d), N and M (H, d, k). An optimistic loss is phi' theta - |phi|_N - phi' M phi.

        N is for the forecast's error, and M for jumps. M gets a random factor in each layer and
        block, so that tries keep no beat, and no episode tries one pair in all its layers.
        """
        parts = *self.forecaster.forecast(), self._jumps.bonus(self._stakes)
        theta, errors, jumps = (x.repeat(self._task.horizon // len(x), axis=0) for x in parts)
        horizon, dimension, width = jumps.shape
        sizes = self._task.rng.uniform(1 - JITTER, 1 + JITTER, (horizon, dimension // width, 1))
        return theta, errors, sizes.repeat(width, axis=1) * jumps
