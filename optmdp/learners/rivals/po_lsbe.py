"""Policy optimisation with least-squares bonus exploration, after Sherman et al. (2023)."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Plays, Task
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import EPOCH_RANGES, WIDE, Constants, SteppingLearner, by_rule
from optmdp.learners.rivals import blocks
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import ridge_inverse
from optmdp.linalg.transitions import Backup, Transitions, backup
from optmdp.mdp import Features, Policy
from optmdp.mdp.policies.policy import PairFunction
from optmdp.mdp.policies.regularisers import EntropyPolicies
from optmdp.specs import Ranges


class PoLsbe(SteppingLearner):
    """Exponential weights at each state, on Q estimates less a backed-up bonus."""

    name: ClassVar[str] = "po-lsbe"
    ranges: ClassVar[Ranges] = {**EPOCH_RANGES, "beta": WIDE}

    gamma: float = by_rule(gt=0, le=1)
    beta: float = by_rule(ge=0)
    beta_p: float = by_rule(ge=0)  # the bonus for not knowing the transitions
    tau: int = by_rule(ge=1, le=blocks.MAX_TAU)
    estimator: blocks.Estimator = by_rule()

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        gamma = K ** (-2 / 7)
        chains, steps = math.ceil(d / gamma), blocks.resampling_steps(gamma, 1 / K)
        return Constants(
            eta=gamma / (2 * H),
            gamma=gamma,
            beta=2 * H * math.sqrt(gamma * d),
            beta_p=H**2 * d**1.5,
            tau=blocks.runnable_tau(task, chains * steps),
            estimator="resampled",
        )

    def practical_rule(self, task: Task) -> Constants:
        H, K = task.horizon, task.episodes
        tau = math.ceil(math.sqrt(K) / 2)
        return Constants(
            eta=6 / math.sqrt(H),
            gamma=0.5 / tau,
            beta=0.05 * K**-0.25,
            beta_p=0.16,
            tau=tau,
            estimator="backups",
        )

    def learn(self, task: Task) -> Plays:
        c, policies, history = self.settle(task), EntropyPolicies(), History(task)
        costs, size = _Costs(task, history), c.step_size(task)
        pool = task.shared_losses and c.estimator == "backups"
        backups = Backups(task, history, True, pool)
        for c in self.settled(task):
            played: Policy = policies(costs.so_far(size.rate(c.eta / c.tau), c))
            kept = task.basis.keep(played, Change.policy)
            tau = self.tau or size.half_length(c.tau)
            gamma, bias = min(1, c.gamma * c.tau / tau), 1 / task.episodes
            halves = yield from blocks.play_block(played, tau, gamma, c.estimator, bias, pool)
            policy = kept.value
            for episodes, other, sigma_inverse in halves:
                history.add(episodes)
                data = Dataset(history.states, history.transitions, history.inverse)
                data = data if c.estimator == "backups" else Dataset.of(other)
                bonus = olspe(data, sigma_inverse, policy, c)
                costs.subtract(bonus, data, sigma_inverse, tau * task.scale.spread)
            if c.estimator == "backups":
                q = backups(halves, policy)
            else:
                least = task.scale.least_to_go(task.horizon)
                q = from_returns(halves, c.estimator == "centred", least)
            costs.add(2 * tau * q)
            size.follow(history, policy, q, 2 * tau)


class Dataset(NamedTuple):
    """The transitions that the bonus is backed up through."""

    states: Features
    transitions: Transitions
    inverse: Floats  # Lambda^-1

    @classmethod
    def of(cls, batch: Batch) -> "Dataset":
        phi, sizes = batch.features, np.full(len(batch.states) - 1, len(batch))
        transitions = Transitions(phi.values[:-1], phi.offsets[:-1], batch.states[1:], sizes)
        return cls(batch.table, transitions, ridge_inverse(batch.gram, 1.0))


def olspe(data: Dataset, sigma_inverse: Floats, policy: Policy, c: PoLsbe) -> Backup:
    """Optimistic least-squares evaluation of the bonus under the policy:

    b(s, a) = beta (|phi|_{Sigma^-1} + its mean under the policy at s)
    B(s, a) = clip(b + beta_p |phi|_{Lambda^-1} + phi' w_h, 0, 2 beta (H - h + 1) / sqrt(gamma))
    """
    states, seen, inverse = data
    pi, norms = policy.table(states), states.norm(sigma_inverse)
    immediate = c.beta * (norms + np.vecdot(pi, norms)[..., None]) + c.beta_p * states.norm(inverse)
    ceiling = 2 * c.beta / math.sqrt(c.gamma) * np.arange(len(inverse), 0, -1, dtype=float)
    return backup(states, seen, immediate, policy=pi, inverse=inverse, floor=0.0, ceiling=ceiling)


class _Costs:
    """The sum of phi' q - B over the episodes so far.

    That is exact on a finite MDP's table. At any other state it would mean replaying every block,
    so there B goes unclipped, and a sum of n norms gives way to its bound sqrt(n) |phi|_{sum M}.
    """

    def __init__(self, task: Task, history: History) -> None:
        self._table = history.states if history.states is task.states else None
        self._q = self._weights = np.zeros(history.gram.shape[:2])
        self._bonuses = np.zeros(self._table.shape if self._table else ())
        self._inverses, self._total = np.zeros((2, *history.gram.shape)), 0.0
        task.basis.watch(self)

    def add(self, q: Floats) -> None:
        self._q = self._q + q

    def subtract(self, bonus: Backup, data: Dataset, sigma_inverse: Floats, weight: float) -> None:
        if self._table:
            self._bonuses = self._bonuses + weight * bonus.q
        self._weights = self._weights + weight * bonus.weights
        self._inverses = self._inverses + weight * np.array([sigma_inverse, data.inverse])
        self._total += weight

    def convert(self, change: Change) -> None:
        self._q, self._weights = change.weights(self._q), change.weights(self._weights)
        self._inverses = change.bonus(self._inverses)

    def so_far(self, rate: float, c: PoLsbe) -> PairFunction:
        """The sum times `rate`."""
        q, bonuses, inverses = self._q, self._bonuses, self._inverses
        vector, root = q - self._weights, math.sqrt(self._total)

        def costs(states: Features, layers: slice) -> Floats:
            if states is self._table:
                return rate * (states.dot(q) - bonuses)
            sigma, gram = (states.norm(matrices[layers]) for matrices in inverses)
            return rate * (states.dot(vector[layers]) - root * (c.beta * sigma + c.beta_p * gram))

        return costs
