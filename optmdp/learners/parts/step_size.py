"""A step size, and an epoch's length, that fall when the losses make the policy swing."""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Task
from optmdp.learners.parts.history import History
from optmdp.mdp import Policy

CALM = 0.02  # epochs keep their length until the swings reach this share of H K^(3/4)


class StepSize:
    """The rate at which FTRL follows losses that are summed over the episodes:

        1 / rate = spread / eta + damping * (the sum of the swings) / (H sqrt(min(A, d)))

    A step's swing is <old policy - new policy, the losses that caused the step>. The swings add up
    to the stability term of FTRL's regret, and 1 / rate multiplies its penalty term, so the rule
    keeps the two in balance. While one policy stays best they add up to little. When the best keeps
    changing, the rate falls like one over the root of the steps taken. With no damping it is eta,
    in units of the losses' spread, and epochs keep their length.
    """

    def __init__(self, task: Task, damping: float) -> None:
        self._task = task
        self._weight = damping / (task.horizon * math.sqrt(min(task.actions, task.dimension)))
        self._swings = 0.0
        self._last: tuple[Ints, Floats, Floats] | None = None

    def rate(self, eta: float) -> float:
        """The present rate, of a step whose first one is eta."""
        return 1 / (self._task.scale.spread / eta + self._weight * self._swings)

    def length(self, usual: int) -> int:
        """The episodes until the next step.

        An opponent gains from each episode that the policy lags, so epochs shorten as the swings
        add up. Their lengths are random, so that no wave can be timed to them. Below the delay of
        the losses, a shorter epoch would hardly cut the lag.
        """
        if not self._weight:
            return usual
        task = self._task
        strain = self._swings / (CALM * task.scale.spread * task.horizon * task.episodes**0.75)
        mean = min(usual, max(usual / max(strain, 1), 4 * task.dimension, task.longest_delay))
        return math.ceil(mean * (2 + 2 * task.rng.random()) / 3)

    def half_length(self, tau: int) -> int:
        """Half of `length`, for an epoch that usually has 2 tau episodes."""
        return math.ceil(self.length(2 * tau) / 2)

    def record(self, swing: float) -> None:
        self._swings += max(swing, 0)

    def follow(self, history: History, policy: Policy, q: Floats, episodes: float) -> Floats:
        """After an epoch of `policy`, whose mean Q function is estimated as phi' q.

        Returns each state's swing (H, S) from the epoch before, and counts those visited then.
        """
        swings = np.zeros(history.states.shape[:2])
        if self._weight:
            table = policy.table(history.states)
            if self._last:
                visited, old, values = self._last
                swings[:, : old.shape[1]] = np.vecdot(old - table[:, : old.shape[1]], values)
                self.record(float(np.take_along_axis(swings, visited, 1).mean(axis=1).sum()))
            episodes += self._task.longest_delay / 2  # the policy lags by that much more
            self._last = history.latest, table, episodes * history.states.dot(q)
        return swings
