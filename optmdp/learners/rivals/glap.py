"""GLAP, after Kong, Zhang, Wang and Li (2023): exploration, then a linear bandit on policies."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from optmdp.learners.base import Play, Plays, Task
from optmdp.learners.exp_weights.class_learner import ClassLearner
from optmdp.learners.exp_weights.linear_bandit import Arms, Weights, draw
from optmdp.learners.exp_weights.occupancy import estimate_class
from optmdp.learners.optimism.exploration import cover_pooled
from optmdp.learners.parts.history import History
from optmdp.mdp import Mixture
from optmdp.models.estom import TestFunctions, paper_radius


@dataclass(frozen=True)
class Constants:
    eta: float
    gamma: float
    bonus: float
    rho: float
    budget: float
    batch: int
    baseline: bool


def paper_rule(task: Task) -> Constants:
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


def practical_rule(task: Task, policies: int) -> Constants:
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


class Glap(ClassLearner):
    """Unlike Algorithm 2, it estimates the policies' features once, and each layer's loss apart."""

    name: ClassVar[str] = "glap"

    eta: PositiveFloat | None = None
    gamma: float | None = Field(None, ge=1e-9, le=1)
    bonus: NonNegativeFloat | None = None
    rho: PositiveFloat | None = None  # the first phase ends when |phi|_{Lambda^-1} <= rho
    budget: NonNegativeFloat | None = None  # or after this many episodes
    batch: PositiveInt | None = None  # episodes drawn from one distribution
    baseline: bool | None = None  # subtract each layer's mean in the batch from its losses

    def learn(self, task: Task) -> Plays:
        policies, history = self.policy_class(task), History(task, self.memory)
        paper, d, K = self.preset == "paper", task.dimension, task.episodes
        c = self.settle(task, paper_rule(task) if paper else practical_rule(task, len(policies)))
        if c.budget >= K:
            task.notes.append("the first phase may outlast the run: lower budget, or raise rho")

        yield from cover_pooled(task, history, c.rho, c.rho**2, c.budget)
        functions = TestFunctions.sample(d, history.states.width, 1, task.rng)
        estimate = estimate_class(task, policies, history, functions, paper_radius(d, K), 0)
        layers = [
            Arms(points, task.solvers, constant=c.baseline)
            for points in estimate.features.swapaxes(0, 1)
        ]
        design = np.mean([arms.design for arms in layers], axis=0)

        weights, size = Weights(len(policies), c.eta, c.gamma), min(c.batch, task.largest_batch)
        while True:
            played = weights.mixed_with(design)
            choices = draw(played, task.rng.random(size))
            batch = yield Play(Mixture(policies, choices), size)
            for arms, losses in zip(layers, batch.losses, strict=True):
                baseline = losses.mean() if c.baseline and size > 1 else 0.0
                estimates, leverages = arms.estimate(played, choices, losses - baseline)
                weights.totals += estimates - size * c.bonus * leverages
