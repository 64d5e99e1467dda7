"""LSVI-UCB (Jin, Yang, Wang and Jordan, 2020), on losses. Its guarantee is for a fixed loss."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from optmdp.learners.base import Play, Plays, Task
from optmdp.learners.optimism.count_bonus import NEW, CountBonus
from optmdp.learners.optimism.lsvi import optimistic_policy
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import Constants, PresetLearner, by_rule
from optmdp.learners.parts.visited import MEMORY
from optmdp.learners.rivals.regression import LossRegression
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp.costs import Costs
from optmdp.specs import Ranges


class LsviUcb(PresetLearner):
    """Greedy in a least-squares Q, less the bonus beta |phi|_{Lambda^-1}."""

    name: ClassVar[str] = "lsvi-ucb"
    reads_contexts: ClassVar[bool] = True
    ranges: ClassVar[Ranges] = {"beta": ("0.1x", "10x"), "forget": (1e-6, 0.3)}

    beta: float = by_rule(ge=0)
    growth: float = by_rule(ge=0)  # refit when the data has grown by this share
    forget: float = Field(0.0, ge=0, lt=1)  # the share of a loss's weight lost in an episode
    memory: PositiveInt = MEMORY

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        return Constants(beta=d * H * math.sqrt(math.log(2 * d * H * K / 0.05)), growth=0.0)

    def practical_rule(self, task: Task) -> Constants:
        return Constants(beta=1.0, growth=0.01)

    @property
    def learns_from(self) -> tuple[str, ...]:  # type: ignore[override]
        return *super().learns_from, "delayed"

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        c, history = self.settle(task), History(task, self.memory)
        regression = LossRegression(task, history, self.forget)
        # Q is clipped only where the losses are known to lie in [0, 1].
        floor, ceiling = (-np.inf, np.inf) if c.scale else (0.0, np.arange(task.horizon, 0.0, -1))
        for c in self.settled(task):
            least, spread = task.scale.least, task.scale.spread
            theta, inverse = regression.fit(1.0, least)
            # The bonus covers whichever has less data, the losses or the transitions.
            doubt = history.inverse if task.shared_losses and not self.forget else inverse
            losses = Costs(vector=theta / spread, bonus=c.beta**2 * doubt)
            level = least[..., None] / spread
            if c.scale:  # the spread of the losses met says nothing of what is not yet reached
                counts = CountBonus(history, ridge_inverse(history.gram, 0.03))
                # The bonus of an untried pair is large, as each backup can halve it.
                untried = NEW * c.beta * counts.of_untried(regression.tries)
                losses = replace(losses, matrix=-counts.of_pairs() - untried)
                level = level + counts.of_states()
            policy = optimistic_policy(history, losses, 0.0, floor, ceiling, level)

            batch = yield Play(policy, regression.play_length(c.growth))
            history.add(batch.confirmed)
            regression.add(batch)
