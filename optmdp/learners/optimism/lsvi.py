"""Optimistic least-squares value iteration (Jin, Yang, Wang and Jordan, 2020), on losses."""

from abc import ABC, abstractmethod

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.history import History
from optmdp.mdp import Features, Policy, greedy_policy
from optmdp.mdp.policies import ALL_LAYERS, PairFunction


def optimistic_policy(
    history: History, losses: PairFunction, bonus: float, floor: float, ceiling: float | Floats
) -> Policy:
    """Greedy in Q = clip(losses - bonus |phi|_{Lambda^-1} + phi' w), with w by least squares."""
    inverse = history.inverse
    ceilings = np.zeros(len(inverse)) + ceiling

    def immediate(states: Features, layers: slice) -> Floats:
        return losses(states, layers) - bonus * states.norm(inverse[layers])

    table = history.states
    weights, on_table, _ = history.backup(
        immediate(table, ALL_LAYERS), floor=floor, ceiling=ceiling
    )

    def q(states: Features, layers: slice) -> Floats:
        if states is table:
            return on_table
        unclipped = immediate(states, layers) + states.dot(weights[layers])
        return unclipped.clip(floor, ceilings[layers, None, None])

    return greedy_policy(q)


class RegretMinimiser(ABC):
    """What EGS plays with: it is told each reward, in [0, 1] an episode, before it acts."""

    @abstractmethod
    def __init__(self, task: Task, episodes: int) -> None:
        """Start afresh, for a run of this many episodes."""

    @abstractmethod
    def policy(self, rewards: PairFunction) -> Policy: ...

    @abstractmethod
    def update(self, batch: Batch) -> None:
        """Learn from episodes of the last policy."""


class LsviMinimiser(RegretMinimiser):
    def __init__(self, task: Task, episodes: int) -> None:
        self._history = History(task)

    def policy(self, rewards: PairFunction) -> Policy:
        # The bonus is of the order of the rewards' range; the theory's would saturate every Q.
        return optimistic_policy(self._history, lambda *at: -rewards(*at), 0.5, -1.0, 0.0)

    def update(self, batch: Batch) -> None:
        self._history.add(batch)
