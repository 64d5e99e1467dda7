"""Policy optimisation with dilated bonuses, after Luo, Wei and Lee (2021)."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Batch, Plays, Task
from optmdp.learners.parts.epochs import Half, half_of
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import EPOCH_RANGES, WIDE, Constants, SteppingLearner, by_rule
from optmdp.learners.rivals import blocks
from optmdp.learners.rivals.policy_cover import Cover, converted_cover, policy_cover
from optmdp.learners.units.basis import Change
from optmdp.mdp import Features, Policy
from optmdp.mdp.policies.policy import ALL_LAYERS, PairFunction
from optmdp.mdp.policies.regularisers import EntropyPolicies
from optmdp.specs import Ranges

_WITH_BASELINE = ("centred", "backups")


class DilatedBonus(SteppingLearner):
    """Exponential weights at each state, on sampled Q less sampled dilated bonuses."""

    name: ClassVar[str] = "dilated-bonus"
    ranges: ClassVar[Ranges] = {**EPOCH_RANGES, "beta": WIDE}

    gamma: float = by_rule(gt=0, le=1)
    beta: float = by_rule(ge=0)
    explore: float = by_rule(ge=0, le=1)  # the share of episodes that use the cover
    tau: int = by_rule(ge=1, le=blocks.MAX_TAU)
    estimator: blocks.Estimator = by_rule()
    rounds: int = by_rule(ge=1)  # M0, the policies of the cover
    repeats: int = by_rule(ge=1)  # N0, the episodes of each
    alpha: float = by_rule(gt=0)
    xi: float = by_rule(ge=0)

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
            eta=20 / math.sqrt(H),
            gamma=0.5 / tau,
            beta=0.05 / math.sqrt(K),
            explore=0.8 * K**-0.25,
            tau=tau,
            estimator="backups",
            rounds=rounds,
            repeats=math.ceil(K**0.25 / 4),
            alpha=rounds,
            xi=0.06,
        )

    def policies(self, task: Task) -> Callable[[PairFunction], Policy]:
        """The regulariser's step."""
        return EntropyPolicies()

    def learn(self, task: Task) -> Plays:
        c, history = self.settle(task), History(task)
        if c.rounds * c.repeats >= task.episodes:
            task.notes.append("the policy cover outlasts the run: lower rounds and repeats")
        first = yield from policy_cover(task, history, c.rounds, c.repeats, c.alpha, c.xi)

        policies, rng, keep = self.policies(task), task.rng, task.basis.keep
        size, backups = c.step_size(task), Backups(task, history, True, task.shared_losses)
        baseline, cover = c.estimator in _WITH_BASELINE, keep(first, converted_cover)
        linear = keep(np.zeros(history.gram.shape[:2]), Change.weights)  # Q less the later bonuses
        own_bonuses = keep(np.zeros_like(history.gram), Change.bonus)

        def to_go(batch: Batch) -> Floats:
            return batch.losses_to_go - task.scale.least_to_go(task.horizon)

        for c in self.settled(task):
            rate = size.rate(c.eta / (2 * c.tau))
            played = policies(_costs(rate * linear.value, rate * own_bonuses.value, cover.value))
            if task.states:  # so that its steps count as the learner's time, not the mixture's
                played.table(task.states)
            tau = self.tau or size.half_length(c.tau)
            explores, gamma = rng.random(2 * tau) < c.explore, min(1, c.gamma * c.tau / tau)
            depths = np.where(explores, rng.integers(task.horizon, size=2 * tau), -1)
            mixture, kept = cover.value.mixed_with(played, depths, rng), keep(played, Change.policy)
            bias = task.episodes ** (-1 / 15)
            halves = yield from blocks.play_block(mixture, tau, gamma, c.estimator, bias)
            policy, spread = kept.value, task.scale.spread

            # Returns and sampled bonuses are regressed apart, as only the returns have a unit.
            returns, bonuses = [], []
            for half, depth in zip(halves, depths.reshape(2, -1), strict=True):
                history.add(half.episodes)
                bonus = partial(dilated_sum, c.beta * _bonus(half, policy, cover.value))
                bonuses.append(weighted(half, bonus, depth, baseline))
                own_bonuses.value = own_bonuses.value + tau * spread * c.beta * half.sigma_inverse
                if c.estimator == "backups":
                    returns.append(half_of(half.episodes, half.other, gamma, task.shared_losses))
                else:
                    returns.append(weighted(half, to_go, depth, baseline))
            by_backups = c.estimator == "backups"
            q = backups(returns, policy) if by_backups else from_returns(returns, baseline)
            linear.value = linear.value + 2 * tau * (q - spread * from_returns(bonuses, baseline))
            size.follow(history, policy, q, 2 * tau)


def dilated_sum(bonus: Floats, batch: Batch) -> Floats:
    """sum_{i > h} (1 + 1/H)^(i - h) b(s_i, a_i) along each episode, (H, n)."""
    layers = np.arange(len(bonus))[:, None]
    dilation = np.triu((1 + 1 / len(bonus)) ** (layers.T - layers), 1)
    return np.asarray(dilation @ bonus[layers, batch.states, batch.actions])


def weighted(half: Half, to_go: Callable[[Batch], Floats], depths: Ints, baseline: bool) -> Half:
    """The half, with `to_go` for its losses-to-go, weighted to make up for the cover's episodes.

    An episode that leaves the cover after layer h stands for the H - h + 1 that leave it there or
    later, and those later ones, whose returns are not the policy's, count for nothing.
    """
    own, other = to_go(half.episodes), to_go(half.other)
    layers = np.arange(len(own))[:, None]
    weights = (layers > depths) + (layers == depths) * (len(own) - layers)
    level = baseline * other.mean(axis=1, keepdims=True)
    own = level + weights * (own - level)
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
