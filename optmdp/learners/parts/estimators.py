"""Estimates of an epoch's Q function, as vectors q_h with Q(s, a) = phi(s, a)' q_h.

Each is right up to a constant in each layer, which moves no policy.
"""

from optmdp.algebra.features import per_table
from optmdp.algebra.matrices import product
from optmdp.arrays import Floats
from optmdp.learners.parts.epochs import Half, estimate_centred_q, estimate_q
from optmdp.learners.parts.history import History
from optmdp.mdp import Policy

_constant = per_table(lambda states: states.fit(states.available.astype(float)))


def from_returns(halves: tuple[Half, Half], baseline: bool) -> Floats:
    """The epoch's mean of equation (12), which regresses each episode's loss-to-go."""
    first, second = map(estimate_centred_q if baseline else estimate_q, halves)
    return (first + second) / 2


def from_backups(
    halves: tuple[Half, Half], history: History, policy: Policy, baseline: bool
) -> Floats:
    """Regress each step's own loss, and carry it back through all the transitions ever seen:

        theta_h = Sigma^-1 mean(phi loss_h)
        q_h     = theta_h + Lambda_h^-1 sum over D_h of phi V_{h+1}(s')

    Only the losses change between epochs, so this spares (12) the noise of one epoch's
    transitions. The baseline b_h, the layer's mean loss, is what the ridge then shrinks to, so a
    pair that is rarely played looks as good as those that are. It enters as b_h phi' u_h, with u
    the best fit of the constant 1, which keeps it unbiased where that constant is not linear.
    """
    states = history.states
    unit = _constant(states)
    theta, level = 0 * unit, 0 * unit[:, :1]
    for batch, _, sigma_inverse in halves:
        b = baseline * batch.losses.sum(axis=1, keepdims=True) / len(batch)
        moment = batch.features.sum(batch.losses) - product(batch.gram, b * unit)
        theta += (b * unit + product(sigma_inverse, moment) / len(batch)) / 2
        level += b / 2
    losses = states.dot(theta) - level[..., None]
    return theta + history.backup(losses, policy=policy.table(states)).weights
