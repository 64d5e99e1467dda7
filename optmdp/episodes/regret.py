"""Exact regret (Definition 1), measured outside the learner."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from optmdp.adversaries import LossSequence
from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.mdp import LinearMDP, Policy, uniform_policy

POINTS = 64  # of a curve, on each of a logarithmic and an even grid


def checkpoints(episodes: int) -> Ints:
    grids = np.geomspace(1, episodes, POINTS), np.linspace(0, episodes, POINTS + 1)[1:]
    return np.array(sorted({max(1, round(k)) for grid in grids for k in grid.tolist()}))


class Ledger:
    """Charges each episode its policy's expected loss, and compares with the best fixed policy.

    A policy's expected loss is <its mean loss feature, theta_k>, so the sum of the theta_k is all
    that the comparison needs.
    """

    def __init__(self, mdp: LinearMDP, sequence: LossSequence) -> None:
        self._mdp = mdp
        self._features = sequence.features(mdp, mdp.features)
        self._means: WeakKeyDictionary[Policy, Floats] = WeakKeyDictionary()
        self._uniform = self._mean(uniform_policy())
        self._total = np.zeros((mdp.horizon, self._features.dimension))
        self._loss = 0.0
        self.regret: list[float] = []
        self.uniform_regret: list[float] = []

    def charge(self, policies: Sequence[Policy], choices: Ints, vectors: Floats) -> None:
        """Episode i followed policies[choices[i]] and met the loss vectors[i]."""
        means = np.array([self._mean(policy) for policy in policies])
        self._loss += _charge(means, choices, vectors, self._total)

    def checkpoint(self) -> None:
        """Add a point to both curves."""
        best = self._best()
        self.regret.append(self._loss - best)
        self.uniform_regret.append(float(np.vdot(self._uniform, self._total)) - best)

    def class_gap(self, policies: Sequence[Policy]) -> float:
        """The regret that even the best of these policies has."""
        losses = self._features.dot(self._total)
        least = min(float(np.vdot(self._mdp.occupancy(policy), losses)) for policy in policies)
        return max(0.0, least - self._best())

    def _best(self) -> float:
        return self._mdp.plan(self._features.dot(self._total))[1]

    def _mean(self, policy: Policy) -> Floats:
        mean = self._means.get(policy)
        if mean is None:
            mean = self._means[policy] = self._features.sum(self._mdp.occupancy(policy))
        return mean


@kernel
def _charge(means: Floats, choices: Ints, vectors: Floats, total: Floats) -> float:
    """The episodes' expected loss. Adds their loss vectors to `total`."""
    sums = np.zeros((len(means), *vectors.shape[1:]))  # of the vectors that each policy met
    for k in range(len(vectors)):
        for layer in range(vectors.shape[1]):
            for i in range(vectors.shape[2]):
                sums[np.uint64(choices[k]), layer, i] += vectors[k, layer, i]
    loss = 0.0
    for policy in range(len(means)):
        for h in range(len(total)):
            layer = min(h, vectors.shape[1] - 1)
            for i in range(total.shape[1]):
                loss += means[policy, h, i] * sums[policy, layer, i]
                total[h, i] += sums[policy, layer, i]
    return loss
