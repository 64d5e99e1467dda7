"""Estimates of an epoch's Q function, as vectors q_h with Q(s, a) = phi(s, a)' q_h.

Each is right up to a constant in each layer, which moves no policy.
"""

from collections.abc import Sequence

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Task
from optmdp.learners.parts.epochs import Half, estimate_centred_q, estimate_q
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.linalg.features import per_table
from optmdp.linalg.matrices import pooled, product
from optmdp.linalg.whitening import as_one_layer
from optmdp.mdp import Features, Policy


@per_table
def _joint_constant_fit(states: Features) -> Floats:
    """`constant_fit` with one u for all layers."""
    return as_one_layer(states).constant_fit.repeat(states.shape[0], axis=0)


def from_returns(halves: Sequence[Half], baseline: bool, least: Floats | float = 0) -> Floats:
    """The epoch's mean of equation (12), which regresses each loss-to-go less its `least`."""
    each = [estimate_centred_q(half) if baseline else estimate_q(half, least) for half in halves]
    return np.asarray(np.mean(each, axis=0))


class Backups:
    """Regress each step's own loss, and carry it back through all the transitions ever seen:

        theta_h = prior_h + Sigma^-1 mean(phi (loss_h - phi' prior_h))
        q_h     = theta_h + Lambda_h^-1 sum over D_h of phi V_{h+1}(s')

    Only the losses change between epochs, so this spares (12) the noise of one epoch's
    transitions. The prior is what the ridge shrinks to:

        prior_h = b_h u_h + recall (theta_h - b_h u_h of the epoch before)

    with u the `constant_fit`. b_h is the least loss, the paper's 0, so a pair that is no longer
    played soon looks as good as any can be. With a `baseline` it is the layer's mean loss. With
    `pool` all layers have one theta, and the halves must have been played with `pool` too.
    """

    def __init__(self, task: Task, history: History, baseline: bool, pool: bool) -> None:
        self._history, self._baseline, self._pool = history, baseline, pool
        self._scale = task.scale
        # One theta needs one prior, which layers with the same features have anyway.
        self._jointly = pool and task.horizon > 1 and not task.shared_transitions
        self._excess = task.basis.keep(np.zeros(history.gram.shape[:2]), Change.weights)

    def __call__(self, halves: Sequence[Half], policy: Policy, recall: float = 0.7) -> Floats:
        """q for the epoch's `policy`. The history must hold the epoch already."""
        states, batches = self._history.states, [half.episodes for half in halves]
        count = sum(map(len, batches))
        unit = _joint_constant_fit(states) if self._jointly else states.constant_fit
        means = sum(batch.losses.sum(axis=1, keepdims=True) for batch in batches) / count
        level = means if self._baseline else self._scale.least
        level = np.asarray(np.mean(level) if self._pool else level)
        theta = prior = level * unit + recall * self._excess.value
        for batch, _, sigma_inverse in halves:
            moment = batch.features.sum(batch.losses) - product(batch.gram, prior)
            theta = theta + product(sigma_inverse, pooled(moment) if self._pool else moment) / count
        losses = states.dot(theta) - level[..., None]
        self._excess.value = theta - level * unit
        return np.asarray(theta + self._history.backup(losses, policy=policy.table(states)).weights)
