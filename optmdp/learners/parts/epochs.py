"""Epochs in two halves, each estimated with the other's covariance: equations (10)-(12)."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Play
from optmdp.linalg.matrices import pooled, product, ridge_inverse
from optmdp.mdp import Mixture, Policy


class Half(NamedTuple):
    episodes: Batch
    other: Batch  # C_{k,h} of equation (10)
    sigma_inverse: Floats  # of equation (11)


def play_epoch(
    policy: Policy | Mixture, tau: int, gamma: float, pool: bool = False
) -> Generator[Play, Batch, tuple[Half, Half]]:
    """Play 2 tau episodes. Sigma = gamma I + the mean of phi phi' over the other half.

    With `pool`, the layers' means are added up, as suits one loss vector for all layers.
    """
    epoch = yield Play(policy, 2 * tau)
    first, second = epoch[:tau], epoch[tau:]
    return half_of(first, second, gamma, pool), half_of(second, first, gamma, pool)


def play_whole_epoch(
    policy: Policy | Mixture, tau: int, gamma: float, pool: bool = False
) -> Generator[Play, Batch, tuple[Half]]:
    """`play_epoch` without the split: all 2 tau episodes are estimated with their own Sigma."""
    epoch = yield Play(policy, 2 * tau)
    return (half_of(epoch, epoch, gamma, pool),)


def half_of(own: Batch, other: Batch, gamma: float, pool: bool) -> Half:
    """`own`, with the Sigma of `other`."""
    gram = pooled(other.gram) if pool else other.gram
    return Half(own, other, ridge_inverse(gram / len(other), gamma))


def estimate_q(half: Half, least: Floats | float = 0) -> Floats:
    """The half's mean of q_{k,h} = Sigma^-1 phi(s_h, a_h) sum_{t >= h} loss_t, equation (12).

    The sums count from their `least` (H, 1), so the ridge makes a rarely played pair look good.
    """
    batch = half.episodes
    return product(half.sigma_inverse, batch.features.sum(batch.losses_to_go - least)) / len(batch)


def estimate_centred_q(half: Half) -> Floats:
    """Equation (12) with a baseline: the features get a constant coordinate, free of the ridge.

    Eliminating that coordinate centres the features on m and the losses-to-go on b, their means
    in the other half. The covariance becomes Sigma - m m', a rank-one change to its inverse.
    """
    batch, other, inverse = half
    mean = other.features.sum(np.full(other.losses.shape, 1 / len(other)))
    excess = (batch.losses_to_go - other.losses_to_go.mean(axis=1, keepdims=True)) / len(batch)
    q = product(inverse, batch.features.sum(excess) - mean * excess.sum(axis=1, keepdims=True))
    direction = product(inverse, mean)
    q += direction * (np.vecdot(mean, q) / (1 - np.vecdot(mean, direction)))[:, None]
    return q
