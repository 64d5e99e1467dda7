"""Estimates of an epoch's Q function, as vectors q_h with Q(s, a) = phi(s, a)' q_h.

Each is right up to a constant in each layer, which moves no policy.
"""

from collections.abc import Sequence

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Task
from optmdp.learners.parts.epochs import Half, estimate_centred_q, estimate_q
from optmdp.learners.parts.history import History
from optmdp.linalg.feature_map import as_one_layer
from optmdp.linalg.features import per_table
from optmdp.linalg.matrices import pooled, product
from optmdp.mdp import Features, Policy

RECALL = 0.7


@per_table
def fit_constant(states: Features) -> Floats:
    """The u (H, d) for which phi' u is nearest to the constant 1 on a table of states."""
    ones = states.available.astype(float)
    if states.is_sparse:  # tiles add up to a constant, which spares a wide regression a layer
        totals = states.sum(states.dot(np.ones((len(ones), states.dimension))))
        guess = states.sum(ones) / np.where(totals != 0, totals, 1)
        fitted = states.dot(guess)
        if (abs(fitted - ones) < 1e-9)[fitted != 0].all():  # the others pad the table
            return guess
    return states.fit(ones)


@per_table
def _fit_one_constant(states: Features) -> Floats:
    """`fit_constant` with one u for all layers."""
    return fit_constant(as_one_layer(states)).repeat(states.shape[0], axis=0)


def from_returns(halves: Sequence[Half], baseline: bool) -> Floats:
    """The epoch's mean of equation (12), which regresses each episode's loss-to-go."""
    return np.asarray(np.mean([*map(estimate_centred_q if baseline else estimate_q, halves)], 0))


class Backups:
    """Regress each step's own loss, and carry it back through all the transitions ever seen:

        theta_h = prior_h + Sigma^-1 mean(phi (loss_h - phi' prior_h))
        q_h     = theta_h + Lambda_h^-1 sum over D_h of phi V_{h+1}(s')

    Only the losses change between epochs, so this spares (12) the noise of one epoch's
    transitions. The prior is what the ridge shrinks to. With a `baseline` it is

        prior_h = b_h u_h + RECALL (theta_h - b_h u_h of the epoch before)

    with b_h the layer's mean loss and u from `fit_constant`. So a pair that is no longer played
    soon looks as good as those that are. With `pool` all layers have one theta, and the halves must
    have been played with `pool` too.
    """

    def __init__(self, task: Task, history: History, baseline: bool, pool: bool) -> None:
        self._scale = task.scale
        self._history, self._baseline, self._pool = history, baseline, pool
        # One theta needs one prior, which layers with the same features have anyway.
        jointly = pool and task.horizon > 1 and not task.shared_transitions
        self._fit_constant = _fit_one_constant if jointly else fit_constant
        self._excess = np.zeros(history.gram.shape[:2])

    def __call__(self, halves: Sequence[Half], policy: Policy) -> Floats:
        """q for the epoch's `policy`. The history must hold the epoch already."""
        states, batches = self._history.states, [half.episodes for half in halves]
        count, unit = sum(map(len, batches)), self._fit_constant(states)
        level = sum(batch.losses.sum(axis=1, keepdims=True) for batch in batches) / count
        level = self._baseline * np.asarray(np.mean(level) if self._pool else level)
        theta = prior = level * unit + self._baseline * RECALL * self._excess
        for batch, _, sigma_inverse in halves:
            moment = batch.features.sum(batch.losses) - product(batch.gram, prior)
            theta = theta + product(sigma_inverse, pooled(moment) if self._pool else moment) / count
        losses = states.dot(theta) - level[..., None]
        # A spike counts in its own epoch, and is not recalled at its full size in later ones.
        size = max(1, abs(losses).max(where=states.available, initial=0) / self._scale.spread)
        self._excess = (theta - level * unit) / size
        return np.asarray(theta + self._history.backup(losses, policy=policy.table(states)).weights)
