"""Exact regret (Definition 1) and dynamic regret, measured outside the learner."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.episodes.dynamic_regret import DynamicComparator
from optmdp.mdp import Features, LinearMDP, Policy, uniform_policy

POINTS = 64  # of a curve, on each of a logarithmic and an even grid
ROUNDING = 1e-12  # of a sum of losses, relative to the sizes of its terms


def checkpoints(episodes: int) -> Ints:
    grids = np.geomspace(1, episodes, POINTS), np.linspace(0, episodes, POINTS + 1)[1:]
    return np.array(sorted({max(1, round(k)) for grid in grids for k in grid.tolist()}))


class Ledger:
    """Charges each episode its policy's expected loss, and compares with the best policies.

    A policy's expected loss is <its mean loss feature, theta_k>, so the sum of the theta_k is all
    that the comparison with a fixed policy needs.
    """

    def __init__(self, mdp: LinearMDP, g: Features, dynamic: DynamicComparator) -> None:
        self._mdp, self._g, self.dynamic = mdp, g, dynamic
        self._means: WeakKeyDictionary[Policy, Floats] = WeakKeyDictionary()
        self._uniform = self._mean(uniform_policy())
        # The sums of theta up to the last checkpoint, and since.
        self._total, self._recent = np.zeros((2, mdp.horizon, g.dimension))
        self._rounding = 0.0
        # The expected losses of the learner, and up to the last checkpoint, of its comparators.
        self.loss = self.uniform_loss = self.best_loss = self._least_loss = 0.0
        self.regret: list[float] = []
        self.uniform_regret: list[float] = []
        self.dynamic_regret: list[float] = []
        self.uniform_dynamic_regret: list[float] = []

    def charge(self, policies: Sequence[Policy], choices: Ints, vectors: Floats) -> None:
        """Episode i followed policies[choices[i]] and met the loss vectors[i]."""
        means = np.array([self._mean(policy) for policy in policies])
        self.loss += _charge(means, choices, vectors, self._recent)

    def checkpoint(self) -> None:
        """Add a point to each curve."""
        self._total += self._recent
        self._rounding += ROUNDING * float(np.vdot(abs(self._uniform), abs(self._recent)))
        self._least_loss += self.dynamic.stretch(len(self.regret))
        self._recent[:] = 0
        self.uniform_loss = float(np.vdot(self._uniform, self._total))
        self.best_loss = self._mdp.least_loss(self._g.dot(self._total))
        least = min(self._least_loss, self.best_loss)
        self.regret.append(self.loss - self.best_loss)
        # An estimate of the least loss, or its rounding, must not take this below 0.
        self.dynamic_regret.append(max(0.0, self.loss - least))
        self.uniform_regret.append(self._uniform_excess(self.best_loss))
        self.uniform_dynamic_regret.append(self._uniform_excess(least))

    def class_gap(self, policies: Sequence[Policy]) -> float:
        """The regret that even the best of these policies has."""
        losses = self._g.dot(self._total)
        least = min(float(np.vdot(self._mdp.occupancy(policy), losses)) for policy in policies)
        return max(0.0, least - self.best_loss)

    def _uniform_excess(self, loss: float) -> float:
        """Ratios divide by this, so what is only rounding is exactly 0, in any units."""
        excess = self.uniform_loss - loss
        return excess if excess > self._rounding else 0.0

    def _mean(self, policy: Policy) -> Floats:
        mean = self._means.get(policy)
        if mean is None:
            mean = self._means[policy] = self._g.sum(self._mdp.occupancy(policy))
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
