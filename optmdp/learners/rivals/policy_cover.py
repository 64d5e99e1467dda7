"""The policy cover of Luo, Wei and Lee (2021), and the episodes that explore with it."""

import math
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.learners.base import Play, Task
from optmdp.learners.optimism.exploration import Explores
from optmdp.learners.optimism.lsvi import optimistic_policy
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features, Mixture, Policy
from optmdp.mdp.policies.policy import ALL_LAYERS, PairFunction


class Cover(NamedTuple):
    policies: list[Policy]
    inverse: Floats  # G^-1 of `policy_cover`
    level: float

    def known(self, states: Features, layers: slice) -> Bools:
        """Whether the cover reaches all of a state's actions."""
        return np.asarray((states.squared_norm(self.inverse[layers]) <= self.level).all(axis=-1))

    def mixed_with(self, policy: Policy, depths: Ints, rng: np.random.Generator) -> Mixture:
        """Episode i follows a random member up to layer depths[i], or -1, and then `policy`."""
        members = rng.integers(len(self.policies), size=len(depths))
        codes = np.where(depths >= 0, depths * len(self.policies) + members, -1)
        played, choices = np.unique(codes, return_inverse=True)
        pairs = (divmod(code, len(self.policies)) for code in played.tolist())
        return Mixture([_spliced(self.policies[m], depth, policy) for depth, m in pairs], choices)


def converted_cover(change: Change, cover: Cover) -> Cover:
    return Cover([*map(change.policy, cover.policies)], change.form(cover.inverse), cover.level)


def policy_cover(
    task: Task, history: History, rounds: int, repeats: int, alpha: float, xi: float
) -> Explores[Cover]:
    """Each round chases the features with |phi|^2_{G^-1} > alpha / rounds for `repeats` episodes.

    G = I + the sum of each round's mean phi phi'. Backups then have the ridge `repeats`.
    """
    cover = task.basis.keep(Cover([], history.inverse, alpha / rounds), converted_cover)
    for _ in range(rounds):
        history.inverse = cover.value.inverse / repeats
        losses = _uncovered_losses(cover.value.inverse, alpha / rounds, task.episodes)
        policy = optimistic_policy(history, losses, xi * math.sqrt(repeats), -task.horizon, 0.0)
        cover.value.policies.append(policy)
        for played in range(0, repeats, task.largest_batch):
            length = min(repeats - played, task.largest_batch)
            history.add((yield Play(cover.value.policies[-1], length)).confirmed)
        cover.value = cover.value._replace(inverse=ridge_inverse(history.gram / repeats, 1.0))
    history.inverse = ridge_inverse(history.gram, 1.0)
    return cover.value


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
