"""The steps of a Kalman filter on one block of a loss vector, theta = mu + x.

From one episode to the next, the slow part mu and the passing part x move as

    mu <- mu + N(0, drift I),    x <- rho x + N(0, (1 - rho^2) swing I)

and a loss is phi' theta + N(0, 1). A belief is a mean (2k,) and a covariance (2k, 2k) of (mu, x).
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel


@kernel
def compress(gram: Floats, moment: Floats, rows: Floats, targets: Floats) -> int:
    """Write at most k observations with the same sums of phi phi' and phi loss, by Cholesky."""
    count, width, trace = 0, len(gram), 0.0
    for i in range(width):
        trace += gram[i, i]
    for i in range(width):
        if gram[i, i] > 1e-9 * trace:
            root = np.sqrt(gram[i, i])
            targets[count] = moment[i] / root
            for j in range(width):
                rows[count, j] = gram[i, j] / root
            for j in range(width):
                moment[j] -= rows[count, j] * targets[count]
                for m in range(width):
                    gram[j, m] -= rows[count, j] * rows[count, m]
            count += 1
    return count


@kernel
def advance(mean: Floats, covariance: Floats, motion: Floats, age: float) -> None:
    """Move the belief about (mu, x) on by `age` episodes, under motion = (drift, swing, rho)."""
    drift, swing, width = motion[0], motion[1], len(mean) // 2
    decay = motion[2] ** age if swing else 0.0
    for i in range(width, 2 * width):
        mean[i] *= decay
        for j in range(2 * width):
            covariance[i, j] *= decay
            covariance[j, i] *= decay
    for i in range(width):
        covariance[i, i] += drift * age
        covariance[width + i, width + i] += swing * (1 - decay**2)


@kernel
def predict(mean: Floats, phi: Floats) -> float:
    """phi' (mu + x)."""
    total = 0.0
    for i in range(len(phi)):
        total += phi[i] * (mean[i] + mean[len(phi) + i])
    return total


@kernel
def variance_along(covariance: Floats, phi: Floats, product: Floats) -> float:
    """z' P z, for z = phi repeated to fit P. Leaves P z in `product`."""
    total, size = 0.0, len(covariance)
    for i in range(size):
        product[i] = 0.0
    for start in range(0, size, len(phi)):
        for j in range(len(phi)):
            for i in range(size):
                product[i] += covariance[start + j, i] * phi[j]
    for start in range(0, size, len(phi)):
        for j in range(len(phi)):
            total += product[start + j] * phi[j]
    return total


@kernel
def condition(covariance: Floats, phi: Floats, noise: float, gain: Floats) -> float:
    """P <- P - P z z' P / s, with s = z' P z + noise, which it returns. Leaves P z in `gain`."""
    variance = variance_along(covariance, phi, gain) + noise
    for i in range(len(covariance)):
        share = gain[i] / variance
        for j in range(len(covariance)):
            covariance[i, j] -= share * gain[j]
    return variance


@kernel
def squared_length(phi: Floats) -> float:
    total = 0.0
    for entry in phi:
        total += entry * entry
    return total
