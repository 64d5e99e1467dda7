"""GLAP, after Kong, Zhang, Wang and Li (2023): exploration, then a linear bandit on policies."""

import math
from typing import ClassVar

import numpy as np

from optmdp.learners.base import Play, Plays, Task
from optmdp.learners.exp_weights.class_learner import ClassLearner
from optmdp.learners.exp_weights.linear_bandit import Arms, Weights
from optmdp.learners.exp_weights.occupancy import estimate_class
from optmdp.learners.optimism.exploration import cover_pooled
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import Constants, by_rule
from optmdp.linalg.distributions import draw
from optmdp.mdp import Mixture
from optmdp.models.estom import TestFunctions, paper_radius
from optmdp.specs import Ranges


class Glap(ClassLearner):
    """Unlike Algorithm 2, it estimates the policies' features once, and each layer's loss apart."""

    name: ClassVar[str] = "glap"
    ranges: ClassVar[Ranges] = dict.fromkeys(["eta", "gamma", "bonus", "budget"], ("0.1x", "10x"))

    gamma: float = by_rule(ge=1e-9, le=1)
    bonus: float = by_rule(ge=0)
    rho: float = by_rule(gt=0)  # the first phase ends when |phi|_{Lambda^-1} <= rho
    budget: float = by_rule(ge=0)  # or after this many episodes
    batch: int = by_rule(ge=1)  # episodes drawn from one distribution
    baseline: bool = by_rule()  # subtract each layer's mean in the batch from its losses

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        return Constants(
            eta=K**-0.2 / (d * H**2),
            gamma=K**-0.2,
            bonus=2 * math.sqrt(H * math.log(1 / 0.05) / (d * K)),
            rho=K**-0.4 / (d**1.5 * H),
            budget=d**1.4 * H**2.4 * K**0.8,
            batch=1,
            baseline=False,
        )

    def practical_rule(self, task: Task) -> Constants:
        policies = len(task.policy_class or ())
        K, rank, complexity = task.episodes, min(task.dimension, policies), math.log(policies + 1)
        return Constants(
            eta=3.2 * math.sqrt(complexity / (rank * task.horizon * K)),
            gamma=min(math.sqrt(rank * complexity / K) / 16, 0.5),
            bonus=0.025 / math.sqrt(K),
            rho=min(20 * K**-0.4, 0.3),
            budget=0.5 * K**0.8,
            batch=math.ceil(math.sqrt(K)),
            baseline=True,
        )

    def learn(self, task: Task) -> Plays:
        policies, c = self.policy_class(task), self.settle(task)
        history, d, K = History(task, self.memory), task.dimension, task.episodes
        if c.budget >= K:
            task.notes.append("the first phase may outlast the run: lower budget, or raise rho")

        yield from cover_pooled(task, history, c.rho, c.rho**2, c.budget)
        functions = TestFunctions.sample(d, history.states.width, 1, task.rng, whitened=c.scale)
        estimate = estimate_class(task, policies, history, functions, paper_radius(d, K), 0)
        layers = [
            Arms(points, task.solvers, constant=c.baseline)
            for points in estimate.features.swapaxes(0, 1)
        ]
        design = np.mean([arms.design for arms in layers], axis=0)

        size = c.step_size(task)
        weights = Weights(len(policies), size)
        for c in self.settled(task):
            played = weights.mixed_with(design, c.gamma)
            count = min(self.batch or size.length(c.batch), task.largest_batch)
            choices, sums = draw(played[None], task.rng.random(count)), np.zeros((2, len(policies)))
            batch = yield Play(Mixture(policies, choices), count)
            means = batch.losses.mean(axis=1, keepdims=True)
            baselines = means if c.baseline and count > 1 else task.scale.least
            for arms, losses in zip(layers, batch.losses - baselines, strict=True):
                sums += arms.estimate(played, choices[: len(batch)], losses)
            costs, leverages = sums
            weights.charge(costs, len(batch) * task.scale.spread * c.bonus * leverages, c.eta)
