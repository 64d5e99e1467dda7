"""LSVI-UCB (Jin, Yang, Wang and Jordan, 2020), on losses. Its guarantee is for a fixed loss."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from optmdp.algebra.matrices import product
from optmdp.arrays import Floats
from optmdp.learners.base import Play, Plays, PresetLearner, Task
from optmdp.learners.optimism.lsvi import optimistic_policy
from optmdp.learners.parts.history import History
from optmdp.learners.parts.visited import MEMORY
from optmdp.mdp.policies import PairFunction


@dataclass(frozen=True)
class Constants:
    beta: float
    growth: float


def paper_rule(task: Task) -> Constants:
    d, H, K = task.dimension, task.horizon, task.episodes
    return Constants(beta=d * H * math.sqrt(math.log(2 * d * H * K / 0.05)), growth=0.0)


def practical_rule(task: Task) -> Constants:
    return Constants(beta=2.0, growth=0.01)


class LsviUcb(PresetLearner):
    """Greedy in a least-squares Q, less the bonus beta |phi|_{Lambda^-1}."""

    name: ClassVar[str] = "lsvi-ucb"

    beta: NonNegativeFloat | None = None
    growth: NonNegativeFloat | None = None  # refit when the data has grown by this share
    memory: PositiveInt = MEMORY

    def learn(self, task: Task) -> Plays:
        c = self.settle(task, paper_rule(task) if self.preset == "paper" else practical_rule(task))
        history = History(task, self.memory)
        loss_sum = np.zeros((task.horizon, task.dimension))
        steps_left = np.arange(task.horizon, 0.0, -1)
        while True:
            losses = _linear(product(history.inverse, loss_sum))
            policy = optimistic_policy(history, losses, c.beta, floor=0.0, ceiling=steps_left)
            length = min(c.growth * history.episodes, task.largest_batch)
            batch = yield Play(policy, max(1, int(length)))
            history.add(batch)
            loss_sum += batch.features.sum(batch.losses)


def _linear(theta: Floats) -> PairFunction:
    return lambda states, layers: states.dot(theta[layers])
