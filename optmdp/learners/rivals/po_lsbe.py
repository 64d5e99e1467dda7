"""Policy optimisation with least-squares bonus exploration, after Sherman et al. (2023)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from optmdp.arrays import Floats
from optmdp.learners.base import Plays, PresetLearner, Task
from optmdp.learners.epochs import Half
from optmdp.learners.regularisers import EntropyPolicies
from optmdp.learners.rivals import blocks
from optmdp.mdp import Features, Policy
from optmdp.mdp.matrices import ridge_inverse
from optmdp.mdp.policies import PairFunction
from optmdp.mdp.transitions import Backup, Transitions, backup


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
        eta=1e3 * K**-0.25 / H**2,
        gamma=0.5 / tau,
        beta=0.05 * K**-0.25,
        beta_p=0.01,
        tau=tau,
        estimator="centred",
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
        policies, bias, costs = EntropyPolicies(), 1 / task.episodes, _Costs(task, c)
        while True:
            policy = policies(costs.so_far())
            for half in (yield from blocks.play_block(policy, c.tau, c.gamma, c.estimator, bias)):
                inverse = ridge_inverse(half.other.gram, 1.0)
                q, bonus = blocks.estimate(half, c.estimator), olspe(half, inverse, policy, c)
                costs.add(q, bonus, half.sigma_inverse, inverse)


def olspe(half: Half, inverse: Floats, policy: Policy, c: Constants) -> Backup:
    """Optimistic least-squares evaluation of the bonus, on the other half's transitions:

    b(s, a) = beta (|phi|_{Sigma^-1} + its mean under the policy at s)
    B(s, a) = clip(b + beta_p |phi|_{Lambda^-1} + phi' w_h, 0, 2 beta (H - h + 1) / sqrt(gamma))
    """
    data, phi, states = half.other, half.other.features, half.other.table
    pi, norms = policy.table(states), states.norm(half.sigma_inverse)
    immediate = c.beta * (norms + np.vecdot(pi, norms)[..., None]) + c.beta_p * states.norm(inverse)
    sizes = np.full(len(inverse) - 1, len(data))
    seen = Transitions(phi.values[:-1], phi.offsets[:-1], data.states[1:], sizes)
    ceiling = 2 * c.beta / math.sqrt(c.gamma) * np.arange(len(inverse), 0, -1)
    return backup(states, seen, immediate, policy=pi, inverse=inverse, floor=0.0, ceiling=ceiling)


class _Costs:
    """eta times the sum of phi' q - B over the halves so far.

    That is exact on a finite MDP's table. At any other state it would mean replaying every block,
    so there B goes unclipped, and a sum of n norms gives way to its bound sqrt(n) |phi|_{sum M}.
    """

    def __init__(self, task: Task, c: Constants) -> None:
        self._table, self._c, self._halves = task.states, c, 0
        self._vector = np.zeros((task.horizon, task.dimension))
        self._exact = np.zeros(task.states.shape if task.states else ())
        width = task.states.width if task.states else task.dimension
        self._inverses = np.zeros((2, *self._vector.shape, width))

    def add(self, q: Floats, bonus: Backup, sigma_inverse: Floats, inverse: Floats) -> None:
        if self._table:
            self._exact = self._exact + self._table.dot(q) - bonus.q
        self._vector = self._vector + q - bonus.weights
        self._inverses = self._inverses + np.array([sigma_inverse, inverse])
        self._halves += 1

    def so_far(self) -> PairFunction:
        c, exact, vector, inverses = self._c, self._exact, self._vector, self._inverses
        root = math.sqrt(self._halves)

        def costs(states: Features, layers: slice) -> Floats:
            if states is self._table:
                return c.eta * exact
            sigma, gram = (states.norm(matrices[layers]) for matrices in inverses)
            return c.eta * (states.dot(vector[layers]) - root * (c.beta * sigma + c.beta_p * gram))

        return costs
