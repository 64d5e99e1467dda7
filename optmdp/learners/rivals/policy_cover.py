"""The policy cover of Luo, Wei and Lee (2021), and the episodes that explore with it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.learners.base import Play, Task
from optmdp.learners.optimism.exploration import Explores
from optmdp.learners.optimism.lsvi import optimistic_policy
from optmdp.learners.parts.history import History
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features, Mixture, Policy
from optmdp.mdp.policies.policy import ALL_LAYERS, PairFunction


class Cover(NamedTuple):
    policies: list[Policy]
    known: Callable[[Features, slice], Bools]  # whether the cover reaches all of a state's actions

    def mixed_with(self, policy: Policy, depths: Ints, rng: np.random.Generator) -> Mixture:
        """Episode i follows a random member up to layer depths[i], or -1, and then `policy`."""
        members = rng.integers(len(self.policies), size=len(depths))
        codes = np.where(depths >= 0, depths * len(self.policies) + members, -1)
        played, choices = np.unique(codes, return_inverse=True)
        pairs = (divmod(code, len(self.policies)) for code in played.tolist())
        return Mixture([_spliced(self.policies[m], depth, policy) for depth, m in pairs], choices)


def policy_cover(
    task: Task, history: History, rounds: int, repeats: int, alpha: float, xi: float
) -> Explores[Cover]:
    """Each round chases the features with |phi|^2_{G^-1} > alpha / rounds for `repeats` episodes.

    G = I + the sum of each round's mean phi phi'. Backups then have the ridge `repeats`.
    """
    policies, inverse = [], history.inverse
    for _ in range(rounds):
        history.inverse = inverse / repeats
        losses = _uncovered_losses(inverse, alpha / rounds, task.episodes)
        policy = optimistic_policy(history, losses, xi * math.sqrt(repeats), -task.horizon, 0.0)
        policies.append(policy)
        for played in range(0, repeats, task.largest_batch):
            history.add((yield Play(policy, min(repeats - played, task.largest_batch))))
        inverse = ridge_inverse(history.gram / repeats, 1.0)
    history.inverse = ridge_inverse(history.gram, 1.0)

    def known(states: Features, layers: slice) -> Bools:
        return np.asarray((states.squared_norm(inverse[layers]) <= alpha / rounds).all(axis=-1))

    return Cover(policies, known)


def _uncovered_losses(inverse: Floats, level: float, slope: float) -> PairFunction:
    def losses(states: Features, layers: slice) -> Floats:
        return -(1 + slope * (states.squared_norm(inverse[layers]) - level)).clip(0, 1)

    return losses


def _spliced(first: Policy, depth: int, then: Policy) -> Policy:
    def probabilities(states: Features, layers: slice) -> Floats:
        switch = max(0, depth + 1 - (layers.start or 0))
        early, late = (
            policy.table(states) if layers == ALL_LAYERS else policy.probabilities(states, layers)
            for policy in (first, then)
        )
        return np.concatenate([early[:switch], late[switch:]])

    return Policy(probabilities) if depth >= 0 else then
