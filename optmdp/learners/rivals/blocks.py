"""What the policy-optimisation rivals share: a block of two halves, and matrix resampling."""

import math
from collections.abc import Generator
from typing import Literal, TypeAlias

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Batch, Play, Task
from optmdp.learners.parts.epochs import Half, play_epoch
from optmdp.mdp import Features, Mixture, Policy

# Equation (12) with Sigma inverted by resampling or directly; with a baseline; or `Backups`.
Estimator: TypeAlias = Literal["resampled", "plain", "centred", "backups"]

MAX_TAU = 10**6


def play_block(
    policy: Policy | Mixture,
    tau: int,
    gamma: float,
    estimator: str,
    bias: float,
    pool: bool = False,
) -> Generator[Play, Batch, tuple[Half, Half]]:
    """`play_epoch`, with resampled inverses of at most this bias if the estimator has them."""
    halves = yield from play_epoch(policy, tau, gamma, pool)
    if estimator != "resampled":
        return halves
    steps = min(tau, resampling_steps(gamma, bias))
    first, second = (
        half._replace(sigma_inverse=resampled_inverse(half.other.features, gamma, steps))
        for half in halves
    )
    return first, second


def runnable_tau(task: Task, tau: float) -> int:
    """A source's half-block, or one that ends with the run, and so changes nothing, if longer."""
    return min(math.ceil(tau), task.episodes, MAX_TAU)


def resampling_steps(gamma: float, bias: float) -> int:
    return max(1, math.ceil(2 / gamma * math.log(1 / (bias * gamma))))


def resampled_inverse(features: Features, gamma: float, steps: int) -> Floats:
    """Matrix geometric resampling (Neu and Olkhovskaya): (gamma I + E[phi phi'])^-1 as the mean of

        (I + Z_1 + ... + Z_N) / 2,    Z_n = Z_{n-1} (I - (gamma I + phi_n phi_n') / 2)

    over chains of N = `steps` of the features (H, n). The mean is symmetrised.
    """
    mean = _resample(features.values, features.offsets, features.dimension, gamma, steps)
    blocks = mean.reshape(-1, features.width, features.width)
    return np.asarray((blocks + blocks.mT) / 2).reshape(mean.shape)


@kernel
def _resample(values: Floats, offsets: Ints, dimension: int, gamma: float, steps: int) -> Floats:
    layers, count, width = values.shape
    chains, mean = count // steps, np.zeros((layers, dimension, width))
    z = np.empty((dimension, width))
    for h in range(layers):
        for n in range(chains * steps):
            for i in range(dimension):
                if n % steps == 0:
                    for j in range(width):
                        z[i, j] = 1.0 if j == i % width else 0.0
                        mean[h, i, j] += z[i, j] / (2 * chains)
                along = 0.0
                if offsets[h, n] <= i < offsets[h, n] + width:
                    for j in range(width):
                        along += z[i, j] * values[h, n, j]
                for j in range(width):
                    z[i, j] -= (gamma * z[i, j] + along * values[h, n, j]) / 2
                    mean[h, i, j] += z[i, j] / (2 * chains)
    return mean
