"""What `tracker` believes about the losses: they drift, and now and then they jump."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.awaited import Awaited
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.learners.tracker.jumps import Jumps
from optmdp.learners.tracker.old_forecasts import OldForecasts
from optmdp.learners.tracker.stakes import Stakes
from optmdp.linalg.features import per_table
from optmdp.linalg.whitening import as_one_layer
from optmdp.mdp import Features
from optmdp.mdp.costs import Costs

JITTER = 0.7  # a jump's size is drawn within this share of its mean


class Belief:
    """It needs only pairs and their losses, from any policy, and apart from their transitions."""

    def __init__(self, task: Task, history: History, jump_rate: float) -> None:
        self._task, self._history = task, history
        self.forecaster = Forecaster(task, history.states.width)
        self._jumps = Jumps(task, history.states.width, jump_rate)
        self._pooled = per_table(lambda s: s[:1] if task.shared_transitions else as_one_layer(s))
        self._stakes = Stakes(1.0, 1.0, np.zeros(self.forecaster.slow_part.shape))
        self._old: OldForecasts | None = None  # once losses are late
        self._awaited: Awaited | None = None

    @property
    def unit(self) -> float:
        return self._stakes.unit

    def update(self, batch: Batch) -> None:
        task, known = self._task, batch.observed.confirmed
        if task.feedback == "delayed":
            self._old = self._old or OldForecasts(task, self.forecaster, self._jumps)
            self._old.advance(len(batch), batch.ages)
            self._awaited = self._awaited or Awaited(task, self._history.gram.shape)
            self._awaited.add(batch)
        if len(known):
            episodes = len(batch) if task.feedback == "full" else len(known)
            self._learn(known.features, known.losses, episodes)

    def _learn(self, pairs: Features, losses: Floats, episodes: int) -> None:
        """Take in the pairs and losses (H, n) that some episodes showed."""
        task, forecaster = self._task, self.forecaster
        evidence = Evidence.of(pairs, losses, task.shared_losses, singly=bool(task.context))
        if self._old:
            judged, errors = self._old.judge(evidence)
        else:
            judged, errors = self._jumps.familiar(evidence), None
        surprises = forecaster.update(evidence, episodes, judged, self.unit, errors)

        states = self._pooled(self._history.states) if task.shared_losses else self._history.states
        self._stakes = Stakes.of(states, forecaster.slow_part, forecaster.error, task.scale.spread)
        self._jumps.update(evidence, surprises, self._stakes, episodes, forecaster.episodes)

    def forecast(self, optimism: float) -> tuple[Floats, Costs]:
        """theta (H, d), and the optimistic loss phi' theta - optimism |phi|_N - phi' M phi.

        N is for the forecast's error, and M for jumps. M gets a random factor in each layer and
        block, so that tries keep no beat, and no episode tries one pair in all its layers.
        """
        bonus = self._jumps.bonus(self._stakes)
        bonus = self._awaited.without(bonus) if self._awaited else bonus
        parts = *self.forecaster.forecast(optimism), bonus
        theta, errors, jumps = (x.repeat(self._task.horizon // len(x), axis=0) for x in parts)
        horizon, coordinates, width = jumps.shape
        sizes = self._task.rng.uniform(1 - JITTER, 1 + JITTER, (horizon, coordinates // width, 1))
        jumps *= sizes.repeat(width, axis=1)
        if not (context := self._task.context):
            return theta, Costs(vector=theta, matrix=-jumps, bonus=errors)
        lowered = theta.copy()
        lowered[:, context :: context + 1] -= jumps[..., 0]  # off each action's intercept
        return theta, Costs(vector=lowered, bonus=errors)
