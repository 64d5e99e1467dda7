"""Small MDPs that several tests use."""

import numpy as np

from optmdp.adversaries import make_adversary
from optmdp.mdp import from_arrays, make_mdp


def signed_mdp(seed=0, dimension=3, horizon=3, actions=5, states=4):
    """A `random` MDP in rotated coordinates, so that phi, psi and theta have both signs."""
    sizes = f"dimension={dimension},horizon={horizon},actions={actions},states={states}"
    mdp = make_mdp(f"random:{sizes},seed={seed}")
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(dimension, dimension))).Q
    psi = [rotation.T @ mdp.psi.dense(h, dimension, states) for h in range(horizon - 1)]
    return from_arrays(mdp.features.dense() @ rotation, psi or None, mdp.theta @ rotation)


def no_constant_mdp():
    """One layer on which no w has phi'w = 1."""
    return from_arrays([[[[1, 0], [0, 1], [0.3, 0.3]]]], theta=[[1, 0.9]])


def random_policy_table(mdp, rng):
    weights = rng.random(mdp.features.shape) * mdp.features.available
    return weights / weights.sum(axis=-1, keepdims=True)


def loss_tables(adversary, mdp, episodes):
    """A built-in adversary's losses, (K, H, S, A)."""
    sequence = make_adversary(adversary).losses(mdp, episodes, np.random.default_rng(0))
    weights = np.concatenate(list(sequence.blocks))[:, 0]
    return np.einsum("hsam,km->khsa", sequence.features(mdp, mdp.features).dense(), weights)
