"""Algorithm 2, exponential weights over policies whose mean features are learnt on the way."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from optmdp.arrays import Floats
from optmdp.learners.base import Play, Plays, Task
from optmdp.learners.exp_weights.class_learner import MAX_POLICIES, ClassLearner
from optmdp.learners.exp_weights.linear_bandit import SUPPORT, Arms, Weights, draw
from optmdp.learners.exp_weights.occupancy import ClassEstimate, estimate_class
from optmdp.learners.parts.history import History
from optmdp.mdp import Mixture
from optmdp.models.estom import TestFunctions, paper_radius

WINDOW = 6  # episodes in the baseline: few, so that it follows a jump in the losses at once


@dataclass(frozen=True)
class Constants:
    """Lines 1 and 9 of Algorithm 2, EstOM's, and the departures from them."""

    eta: float
    gamma: float
    bonus: float  # C_bonus
    optimism: float  # the weight of the bonus's second term
    radius: float
    zeta: float
    functions: int
    growth: float
    batch: int
    baseline: bool
    support: int


def paper_rule(task: Task) -> Constants:
    d, H, K = task.dimension, task.horizon, task.episodes
    gamma = min(d**2 * math.sqrt(H / K), 0.5)
    return Constants(
        eta=gamma / (2 * d * H),
        gamma=gamma,
        bonus=10 * d**1.25 * H * math.sqrt(math.log(18 * d**1.5 * K**4)),
        optimism=1.0,
        radius=paper_radius(d, K, delta=K**-3.0),
        zeta=d / K,
        functions=16,
        growth=1.0,
        batch=1,
        baseline=False,
        support=MAX_POLICIES,
    )


def practical_rule(task: Task, policies: int) -> Constants:
    d, H, K = task.dimension, task.horizon, task.episodes
    rank, complexity = min(d * H, policies), math.log(policies + 1)
    return Constants(
        eta=5 * math.sqrt(complexity / (rank * K)),
        gamma=min(math.sqrt(rank * complexity / K) / 4, 0.5),
        bonus=0.5,
        optimism=0.02,
        radius=paper_radius(d, K),
        zeta=0.0,
        functions=4,
        growth=1.5,
        batch=math.ceil(math.sqrt(K) / 2),
        baseline=True,
        support=SUPPORT,
    )


class Round(NamedTuple):
    """What `Task.observer` is shown before each play. `history` goes on changing."""

    constants: Constants
    history: History
    estimate: ClassEstimate
    design: Floats  # J
    played: Floats  # q'


class ExpWeights(ClassLearner):
    """Algorithm 2: a linear bandit whose arms are the policies' estimated mean features."""

    name: ClassVar[str] = "exp-weights"

    eta: PositiveFloat | None = None
    gamma: float | None = Field(None, ge=1e-9, le=1)
    bonus: NonNegativeFloat | None = None
    optimism: NonNegativeFloat | None = None
    radius: NonNegativeFloat | None = None
    zeta: NonNegativeFloat | None = None
    functions: int | None = Field(None, ge=1, le=1024)  # sampled from each of F1 and F2
    growth: float | None = Field(None, ge=1)  # EstOM runs when the data has grown by this factor
    batch: PositiveInt | None = None  # episodes drawn from one distribution
    baseline: bool | None = None  # subtract the recent mean from each episode's loss
    support: PositiveInt | None = None  # the most arms in a design that is solved exactly

    def learn(self, task: Task) -> Plays:
        policies, history = self.policy_class(task), History(task, self.memory)
        paper = self.preset == "paper"
        c = self.settle(task, paper_rule(task) if paper else practical_rule(task, len(policies)))
        if paper and task.episodes < (needed := float(task.dimension) ** 7 * task.horizon**5):
            task.notes.append(f"Theorem 7's bound exceeds the trivial HK until K = {needed:.1e}")
        width = history.states.width
        functions = TestFunctions.sample(task.dimension, width, c.functions, task.rng)
        weights, size = Weights(len(policies), c.eta, c.gamma), min(c.batch, task.largest_batch)
        design, recent = None, np.zeros(0)

        while True:
            estimate = estimate_class(task, policies, history, functions, c.radius, c.zeta)
            arms = Arms(estimate.points, task.solvers, design, c.baseline, c.support)
            design, due = arms.design, max(c.growth * history.episodes, history.episodes + 1)

            while history.episodes < due:
                played = weights.mixed_with(design)
                if task.observer:
                    task.observer(Round(c, history, estimate, design, played))
                choices = draw(played, task.rng.random(size))
                batch = yield Play(Mixture(policies, choices), size)

                losses = batch.losses.sum(axis=0)
                if c.baseline:
                    losses, recent = _less_baseline(losses, recent)
                costs, leverages = arms.estimate(played, choices[: len(batch)], losses)
                bonuses = c.bonus * estimate.widths + c.optimism * c.eta * leverages
                weights.totals += costs - len(batch) * bonuses
                history.add(batch)
            del estimate, arms  # a large class has no room for two of them


def _less_baseline(losses: Floats, recent: Floats) -> tuple[Floats, Floats]:
    """Each loss less the mean of those just before it, and the latest losses for next time."""
    series = np.concatenate([recent if len(recent) else np.full(WINDOW, losses[0]), losses])
    return losses - np.convolve(series[:-1], np.ones(WINDOW) / WINDOW, "valid"), series[-WINDOW:]
