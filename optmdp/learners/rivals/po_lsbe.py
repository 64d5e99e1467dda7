"""Policy optimisation with least-squares bonus exploration, after Sherman et al. (2023)."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from optmdp.algebra.matrices import ridge_inverse
from optmdp.algebra.transitions import Backup, Transitions, backup
from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Plays, PresetLearner, Task
from optmdp.learners.parts.estimators import from_backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.regularisers import EntropyPolicies
from optmdp.learners.rivals import blocks
from optmdp.mdp import Features, Policy
from optmdp.mdp.policies import PairFunction


@dataclass(frozen=True)
class Constants:
    eta: float
    gamma: float
    beta: float
    beta_p: float
    tau: int
    estimator: str


def paper_rule(task: Task) -> Constants:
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


def practical_rule(task: Task) -> Constants:
    H, K = task.horizon, task.episodes
    tau = math.ceil(math.sqrt(K) / 2)
    return Constants(
        eta=6 / math.sqrt(H),
        gamma=0.5 / tau,
        beta=0.05 * K**-0.25,
        beta_p=0.01,
        tau=tau,
        estimator="backups",
    )


class PoLsbe(PresetLearner):
    """Exponential weights at each state, on Q estimates less a backed-up bonus."""

    name: ClassVar[str] = "po-lsbe"

    eta: PositiveFloat | None = None
    gamma: float | None = Field(None, gt=0, le=1)
    beta: NonNegativeFloat | None = None
    beta_p: NonNegativeFloat | None = None  # the bonus for not knowing the transitions
    tau: int | None = Field(None, ge=1, le=blocks.MAX_TAU)
    estimator: blocks.Estimator | None = None

    def learn(self, task: Task) -> Plays:
        c = self.settle(task, paper_rule(task) if self.preset == "paper" else practical_rule(task))
        policies, history = EntropyPolicies(), History(task)
        costs, bias = _Costs(task, history, c), 1 / task.episodes
        while True:
            policy = policies(costs.so_far())
            halves = yield from blocks.play_block(policy, c.tau, c.gamma, c.estimator, bias)
            for half in halves:
                if c.estimator == "backups":
                    history.add(half.episodes)
                    data = Data(history.states, history.transitions, history.inverse)
                else:
                    data = Data.of(half.other)
                costs.subtract(olspe(data, half.sigma_inverse, policy, c), data, half.sigma_inverse)
            if c.estimator == "backups":
                costs.add(2 * from_backups(halves, history, policy, baseline=True))
            else:
                costs.add(2 * from_returns(halves, baseline=c.estimator == "centred"))


class Data(NamedTuple):
    """The transitions that the bonus is backed up through."""

    states: Features
    transitions: Transitions
    inverse: Floats  # Lambda^-1

    @classmethod
    def of(cls, batch: Batch) -> "Data":
        phi, sizes = batch.features, np.full(len(batch.states) - 1, len(batch))
        transitions = Transitions(phi.values[:-1], phi.offsets[:-1], batch.states[1:], sizes)
        return cls(batch.table, transitions, ridge_inverse(batch.gram, 1.0))


def olspe(data: Data, sigma_inverse: Floats, policy: Policy, c: Constants) -> Backup:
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
    """eta times the sum of phi' q - B over the halves so far.

    That is exact on a finite MDP's table. At any other state it would mean replaying every block,
    so there B goes unclipped, and a sum of n norms gives way to its bound sqrt(n) |phi|_{sum M}.
    """

    def __init__(self, task: Task, history: History, c: Constants) -> None:
        self._table = history.states if history.states is task.states else None
        self._c, self._halves = c, 0
        self._q = self._weights = np.zeros(history.gram.shape[:2])
        self._bonuses = np.zeros(self._table.shape if self._table else ())
        self._inverses = np.zeros((2, *history.gram.shape))

    def add(self, q: Floats) -> None:
        self._q = self._q + q

    def subtract(self, bonus: Backup, data: Data, sigma_inverse: Floats) -> None:
        if self._table:
            self._bonuses = self._bonuses + bonus.q
        self._weights = self._weights + bonus.weights
        self._inverses = self._inverses + np.array([sigma_inverse, data.inverse])
        self._halves += 1

    def so_far(self) -> PairFunction:
        c, q, bonuses, inverses = self._c, self._q, self._bonuses, self._inverses
        vector, root = q - self._weights, math.sqrt(self._halves)

        def costs(states: Features, layers: slice) -> Floats:
            if states is self._table:
                return c.eta * (states.dot(q) - bonuses)
            sigma, gram = (states.norm(matrices[layers]) for matrices in inverses)
            return c.eta * (states.dot(vector[layers]) - root * (c.beta * sigma + c.beta_p * gram))

        return costs
