"""Optimistic least-squares value iteration (Jin, Yang, Wang and Jordan, 2020), on losses."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.history import History
from optmdp.mdp import Features, Policy, greedy_policy
from optmdp.mdp.costs import Costs
from optmdp.mdp.policies.policy import ALL_LAYERS, PairFunction, greedy


def optimistic_policy(
    history: History,
    losses: PairFunction,
    bonus: float,
    floor: float,
    ceiling: float | Floats,
    level: float | Floats = 0.0,
) -> Policy:
    """Greedy in Q = clip(losses - bonus |phi|_{Lambda^-1} + phi' w), with w by least squares.

    The regression shrinks the value of what is unknown to `level` a step, which should be a low
    loss. If `losses` are `Costs` with their own bonus, the policy is data.
    """
    table, ceilings = history.states, np.zeros(len(history.inverse)) + ceiling
    inverse = history.inverse

    def immediate(states: Features, layers: slice) -> Floats:
        own = losses(states, layers)
        return own - bonus * states.norm(inverse[layers]) if bonus else own

    weights, on_table, _ = history.backup(
        immediate(table, ALL_LAYERS) - level, floor=floor, ceiling=ceiling
    )

    def clipped(states: Features, layers: slice) -> Floats:
        unclipped = immediate(states, layers) + states.dot(weights[layers])
        return unclipped.clip(floor, ceilings[layers, None, None])

    q: PairFunction = clipped
    if isinstance(losses, Costs) and not bonus:
        q = replace(losses, vector=losses.vector + weights, floor=floor, ceiling=ceilings)
    policy = greedy_policy(q)
    policy.remember(table, greedy(on_table, table.available))
    return policy


class RegretMinimiser(ABC):
    """What EGS plays with: it is told each reward, in [0, 1] an episode, before it acts.

    In an agent, it must convert its state when `task.basis` changes, as a `History` does.
    """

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
