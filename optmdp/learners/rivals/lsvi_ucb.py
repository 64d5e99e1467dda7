"""LSVI-UCB (Jin, Yang, Wang and Jordan, 2020), on losses. Its guarantee is for a fixed loss."""

import math
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from optmdp.algebra.matrices import pooled, product, ridge_inverse
from optmdp.learners.base import Play, Plays, Task
from optmdp.learners.optimism.lsvi import optimistic_policy
from optmdp.learners.parts.estimators import fit_constant
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import Constants, PresetLearner, by_rule
from optmdp.learners.parts.visited import MEMORY
from optmdp.mdp.costs import Costs


class LsviUcb(PresetLearner):
    """Greedy in a least-squares Q, less the bonus beta |phi|_{Lambda^-1}."""

    name: ClassVar[str] = "lsvi-ucb"

    beta: float = by_rule(ge=0)
    growth: float = by_rule(ge=0)  # refit when the data has grown by this share
    memory: PositiveInt = MEMORY

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        return Constants(beta=d * H * math.sqrt(math.log(2 * d * H * K / 0.05)), growth=0.0)

    def practical_rule(self, task: Task) -> Constants:
        return Constants(beta=2.0, growth=0.01)

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        c, history = self.settle(task), History(task, self.memory)
        gram, loss_sum = np.zeros_like(history.gram), np.zeros(history.gram.shape[:2])
        # Q is clipped only where the losses are known to lie in [0, 1].
        floor, ceiling = (-np.inf, np.inf) if c.scale else (0.0, np.arange(task.horizon, 0.0, -1))
        while True:
            least, spread = task.scale.least, task.scale.spread
            inverse, prior = ridge_inverse(gram, 1.0), least * fit_constant(history.states)
            theta = prior + product(inverse, loss_sum - product(gram, prior))
            # The bonus covers whichever has less data, the losses or the transitions.
            doubt = history.inverse if task.shared_losses else inverse
            losses = Costs(vector=theta / spread, bonus=c.beta**2 * doubt)
            policy = optimistic_policy(history, losses, 0.0, floor, ceiling, least / spread)

            length = min(c.growth * history.episodes, task.largest_batch)
            batch = yield Play(policy, max(1, int(length)))
            history.add(batch)
            sums = batch.gram, batch.features.sum(batch.losses)
            new_gram, new_sum = map(pooled, sums) if task.shared_losses else sums
            gram, loss_sum = gram + new_gram, loss_sum + new_sum
