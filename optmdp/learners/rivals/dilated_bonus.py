"""Policy optimisation with dilated bonuses, after Luo, Wei and Lee (2021)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Batch, Plays, PresetLearner, Task
from optmdp.learners.parts.epochs import Half
from optmdp.learners.parts.estimators import from_backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.regularisers import EntropyPolicies
from optmdp.learners.rivals import blocks
from optmdp.learners.rivals.policy_cover import Cover, policy_cover
from optmdp.mdp import Features, Policy
from optmdp.mdp.policies import ALL_LAYERS, PairFunction

_WITH_BASELINE = ("centred", "backups")


@dataclass(frozen=True)
class Constants:
    eta: float
    gamma: float
    beta: float
    explore: float
    tau: int
    estimator: str
    rounds: int
    repeats: int
    alpha: float
    xi: float


class DilatedBonus(PresetLearner):
    """Exponential weights at each state, on sampled Q less sampled dilated bonuses."""

    name: ClassVar[str] = "dilated-bonus"

    eta: PositiveFloat | None = None
    gamma: float | None = Field(None, gt=0, le=1)
    beta: NonNegativeFloat | None = None
    explore: float | None = Field(None, ge=0, le=1)  # the share of episodes that use the cover
    tau: int | None = Field(None, ge=1, le=blocks.MAX_TAU)
    estimator: blocks.Estimator | None = None
    rounds: PositiveInt | None = None  # M0, the policies of the cover
    repeats: PositiveInt | None = None  # N0, the episodes of each
    alpha: PositiveFloat | None = None
    xi: NonNegativeFloat | None = None

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        explore, beta, gamma = K ** (-1 / 15), K ** (-2 / 15), K ** (-1 / 5)
        alpha, small, iota = explore / (6 * beta), explore * gamma, math.log(K / 0.05)
        rounds = math.ceil(alpha**2 * d * H**2)
        chains = max(1, 96 * math.log(d * H * K) * (math.log(small) / small) ** 2)
        return Constants(
            eta=gamma / H,
            gamma=gamma,
            beta=beta,
            explore=explore,
            tau=blocks.runnable_tau(task, chains * blocks.resampling_steps(gamma, explore)),
            estimator="resampled",
            rounds=rounds,
            repeats=math.ceil(100 * rounds**4 * iota / alpha**2),
            alpha=alpha,
            xi=60 * d * H * math.sqrt(iota),
        )

    def practical_rule(self, task: Task) -> Constants:
        H, K = task.horizon, task.episodes
        tau, rounds = math.ceil(math.sqrt(K) / 2), min(64, math.ceil(math.sqrt(K) / 4))
        return Constants(
            eta=10 / math.sqrt(H),
            gamma=0.5 / tau,
            beta=0.05 / math.sqrt(K),
            explore=0.05 * K**-0.25,
            tau=tau,
            estimator="backups",
            rounds=rounds,
            repeats=math.ceil(K**0.25 / 4),
            alpha=rounds,
            xi=1.0,
        )

    def policies(self, task: Task) -> Callable[[PairFunction], Policy]:
        """The regulariser's step."""
        return EntropyPolicies()

    def learn(self, task: Task) -> Plays:
        rule = self.paper_rule if self.preset == "paper" else self.practical_rule
        c, history = self.settle(task, rule(task)), History(task)
        if c.rounds * c.repeats >= task.episodes:
            task.notes.append("the policy cover outlasts the run: lower rounds and repeats")
        cover = yield from policy_cover(task, history, c.rounds, c.repeats, c.alpha, c.xi)

        policies, rng, bias = self.policies(task), task.rng, task.episodes ** (-1 / 15)
        matrix, vector = np.zeros_like(history.gram), np.zeros(history.gram.shape[:2])
        while True:
            policy = policies(_costs(c.eta * vector, c.eta * c.beta * matrix, cover))
            explores = rng.random(2 * c.tau) < c.explore
            depths = np.where(explores, rng.integers(task.horizon, size=2 * c.tau), -1)
            mixture = cover.mixed_with(policy, depths, rng)
            halves = yield from blocks.play_block(mixture, c.tau, c.gamma, c.estimator, bias)
            if c.estimator == "backups":  # the losses need no returns: only the bonuses are sampled
                for half in halves:
                    history.add(half.episodes)
                vector = vector + from_backups(halves, history, policy, baseline=True)
            first, second = (
                less_bonuses(half, c.beta * _bonus(half, policy, cover), depth, c.estimator)
                for half, depth in zip(halves, depths.reshape(2, -1), strict=True)
            )
            vector = vector + from_returns((first, second), c.estimator in _WITH_BASELINE)
            matrix = matrix + (first.sigma_inverse + second.sigma_inverse) / 2


def less_bonuses(half: Half, bonus: Floats, depths: Ints, estimator: str) -> Half:
    """The half, with weight_h (L_h - sum_{i > h} (1 + 1/H)^(i - h) b(s_i, a_i)) for loss-to-go.

    An episode that leaves the cover after layer h stands for the H - h + 1 that leave it there or
    later, and those later ones, whose returns are not the policy's, count for nothing.
    """
    horizon = len(bonus)
    layers = np.arange(horizon)[:, None]
    dilation = np.triu((1 + 1 / horizon) ** (layers.T - layers), 1)
    own, other = (
        (estimator != "backups") * batch.losses_to_go
        - dilation @ bonus[layers, batch.states, batch.actions]
        for batch in (half.episodes, half.other)
    )
    weights = (layers > depths) + (layers == depths) * (horizon - layers)
    baseline = (estimator in _WITH_BASELINE) * other.mean(axis=1, keepdims=True)
    own = baseline + weights * (own - baseline)
    return half._replace(episodes=_to_go(half.episodes, own), other=_to_go(half.other, other))


def _to_go(batch: Batch, losses_to_go: Floats) -> Batch:
    losses = losses_to_go.copy()
    losses[:-1] -= losses_to_go[1:]
    return replace(batch, losses=losses)


def _bonus(half: Half, policy: Policy, cover: Cover) -> Floats:
    """b / beta = known(s) (|phi|^2_{Sigma^-1} + its mean under the policy at s), as (H, S, A)."""
    states = half.episodes.table
    norms = states.squared_norm(half.sigma_inverse)
    both = norms + np.vecdot(policy.table(states), norms)[..., None]
    return np.asarray(cover.known(states, ALL_LAYERS)[..., None] * both)


def _costs(vector: Floats, matrix: Floats, cover: Cover) -> PairFunction:
    """phi' v - known(s) |phi|^2_M. The bonus's other term is equal for all actions of a state."""

    def costs(states: Features, layers: slice) -> Floats:
        known = cover.known(states, layers)[..., None]
        return states.dot(vector[layers]) - known * states.squared_norm(matrix[layers])

    return costs
