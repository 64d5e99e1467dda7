"""FORCE, after Wagenmaker et al. (2022): optimistic value iteration with first-order regret."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Batch, Task
from optmdp.learners.optimism.lsvi import RegretMinimiser
from optmdp.learners.parts.visited import MEMORY, VisitedStates
from optmdp.learners.units.basis import Change
from optmdp.linalg.features import per_table
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Policy, greedy_policy
from optmdp.mdp.costs import Costs
from optmdp.mdp.policies.goal import GoalCosts
from optmdp.mdp.policies.policy import ALL_LAYERS, PairFunction


class Force(RegretMinimiser):
    """Weighs each transition by its inverse variance, and regresses with Catoni's estimator.

    This is the efficient form, for returns in [0, 1]. With S = I + sum phi phi' / variance,

        w_h = sum over the eigenvectors u of S of u catoni(n u' S^-1 phi_t V(s'_t) / variance_t)
        Q   = min(1, reward + phi' w_h + beta |phi|_{S^-1})

    and a new sample's variance is the optimistic phi' w_h + beta |phi|_{S^-1}, which bounds the
    second moment of its next value. Catoni's estimator has no sufficient statistic, so a refit
    reads every sample. EGS refits when its data has grown by 5%: about 20 readings of each.
    """

    beta = 1.0  # the analysis's is in the hundreds, and would saturate every Q

    def __init__(self, task: Task, episodes: int) -> None:
        self._visited = VisitedStates(task, MEMORY)
        self._table = task.states or self._visited.table
        self._finite, self._least_variance = task.states is not None, max(1, episodes) ** -2.0
        self._gram = np.zeros((task.horizon, task.dimension, self._table.width))
        self._inverse = ridge_inverse(self._gram, 1.0)
        self._weights = np.zeros(self._gram.shape[:2])
        nothing = np.zeros((task.horizon - 1, 0), np.int64)
        values = np.zeros((*nothing.shape, self._table.width))
        # For each transition: phi / variance, the offset of its block, and its next state.
        self._samples: list[NDArray[Any]] = [values, nothing, nothing]
        self._layers = per_table(lambda table: [table[h : h + 1] for h in range(task.horizon)])
        task.basis.watch(self)

    def policy(self, rewards: PairFunction) -> Policy:
        table, inverse = self._table, self._inverse
        self._weights = weights = np.zeros_like(self._weights)
        own = rewards(table, ALL_LAYERS)
        # After the last layer with a reward, V is known to be 0 and needs no bonus.
        last = max(np.flatnonzero(own.any(axis=(1, 2))).tolist(), default=len(own) - 1)
        bonus = self.beta * (np.arange(len(own)) < last)[:, None, None]
        optimistic = own + bonus * table.norm(inverse)
        for h in range(last, 0, -1):
            q = optimistic[h] + self._layers(table)[h].dot(weights[h : h + 1])[0]
            values = np.where(table.available[h], q, 0).max(axis=-1).clip(0, 1)
            weights[h - 1] = self._regress(h - 1, values)

        later = Costs(vector=-weights, bonus=bonus**2 * inverse)
        return greedy_policy(GoalCosts(rewards, later))

    def update(self, batch: Batch) -> None:
        phi, states = batch.features, batch.states
        if not self._finite:
            states, self._table = self._visited.locate(batch.action_features), self._visited.table
        bonus = self.beta * phi.norm(self._inverse)
        variance = (phi.dot(self._weights).clip(min=0) + bonus).clip(self._least_variance, 1)
        self._gram = self._gram + phi.gram(1 / variance)
        self._inverse = ridge_inverse(self._gram, 1.0)
        new = (phi.values / variance[..., None])[:-1], phi.offsets[:-1], states[1:]
        pairs = zip(self._samples, new, strict=True)
        self._samples = [np.concatenate(pair, axis=1) for pair in pairs]

    def convert(self, change: Change) -> None:
        self._visited.convert(change)
        self._table, self._weights = self._visited.table, change.weights(self._weights)
        self._gram, self._samples[0] = change.gram(self._gram), change.sum(self._samples[0])
        self._inverse = ridge_inverse(self._gram, 1.0)

    def _regress(self, layer: int, values: Floats) -> Floats:
        weighted, offsets, successors = (part[layer] for part in self._samples)
        return robust_regression(
            self._gram[layer], weighted * values[successors, None], offsets, self.beta
        )


def robust_regression(gram: Floats, terms: Floats, offsets: Ints, beta: float) -> Floats:
    """(I + gram)^-1 times the sum of n terms, with Catoni's mean along each eigenvector.

    `gram` is (d, k), and term t is the block terms[t] from coordinate offsets[t] on. The scale
    alpha is beta over the terms' root sum of squares along the eigenvector, as `gram` bounds it.
    """
    count, width = terms.shape
    spectrum, vectors = np.linalg.eigh(gram.reshape(-1, width, width))
    along = terms @ vectors[0] if len(vectors) == 1 else np.vecmat(terms, vectors[offsets // width])
    spectrum = spectrum.ravel().clip(min=1e-12)
    means = catoni(along, offsets, beta / np.sqrt(spectrum))
    return np.ravel(np.matvec(vectors, (count * means / (1 + spectrum)).reshape(-1, width)))


@kernel
def catoni(samples: Floats, offsets: Ints, alpha: Floats) -> Floats:
    """Each coordinate's root z of sum_t psi(alpha (X_t - z)), psi(y) = sign(y) log(1 + |y| + y^2).

    X_t is samples[t] from coordinate offsets[t] on, and 0 elsewhere. The slope of psi is in
    (0, 1.16) and 1 at 0, so Newton steps that take it for 1 always converge, and quickly while
    most of the alpha (X_t - z) are small.
    """
    (count, width), dimension = samples.shape, len(alpha)
    z, pull, zeros = np.zeros(dimension), np.empty(dimension), np.empty(dimension)
    largest = np.inf if count else 0.0
    while largest > 1e-7:
        pull[:], zeros[:], largest = 0.0, count, 0.0
        for t in range(count):
            for j in range(width):
                i = offsets[t] + j
                if samples[t, j] != 0:
                    pull[i] += _psi(alpha[i] * (samples[t, j] - z[i]))
                    zeros[i] -= 1
        for i in range(dimension):
            total = pull[i] - zeros[i] * _psi(alpha[i] * z[i])
            z[i] += total / (count * alpha[i])
            largest = max(largest, abs(total) / count**0.5)
    return z


@kernel
def _psi(y: float) -> float:
    return math.copysign(math.log1p(abs(y) + y * y), y)
