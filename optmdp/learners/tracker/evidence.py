"""A batch's losses as a few observations, so that a filter's work does not grow with the batch."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.whitening import as_one_layer
from optmdp.mdp import Features


class Evidence(NamedTuple):
    """N observations, target = row' theta_block + loading * level + noise, sorted by block.

    The level is a loss that all pairs of a layer share, so a single step has the loading 1. These
    are an orthogonal transform of the steps' observations, so the noise keeps its variance. For
    example, n losses of one pair phi become one, with row = sqrt(n) phi and loading = sqrt(n).
    """

    blocks: Ints  # (N,), counted through all layers
    rows: Floats  # (N, k)
    loadings: Floats  # (N,)
    targets: Floats  # (N,)
    scatter: float  # the sum of squares that no theta explains
    steps: int

    @classmethod
    def of(cls, pairs: Features, losses: Floats, shared: bool, singly: bool = False) -> "Evidence":
        """From the pairs and losses (H, n). If the layers have `shared` losses, they are one.

        Taken `singly`, each step stays an observation, so the coordinates' order cannot matter.
        """
        if shared:
            pairs = as_one_layer(pairs)
        (layers, count), width = pairs.shape, pairs.width
        few = count <= pairs.dimension and (width > 1 or pairs.dimension == 1)
        if (few or singly) and pairs.values.any(axis=-1).all():
            blocks = (np.arange(layers)[:, None] * pairs.dimension + pairs.offsets).ravel() // width
            order, ones = blocks.argsort(kind="stable"), np.ones(losses.size)
            rows = pairs.values.reshape(-1, width)[order]
            return cls(blocks[order], rows, ones, losses.ravel()[order], 0.0, len(ones))
        grams = pairs.gram().reshape(-1, width, width)
        totals = pairs.sum(np.ones(losses.shape)).reshape(-1, width)
        moments = pairs.sum(losses).reshape(-1, width)
        rank = min(losses.size, len(grams) * width)  # at most
        blocks, rows, loadings, targets = _factor(grams, totals, moments, rank)
        scatter = max(0.0, float(np.vdot(losses, losses) - targets @ targets))
        return cls(blocks, rows, loadings, targets, scatter, losses.size)


@kernel
def _factor(
    grams: Floats, totals: Floats, moments: Floats, most: int
) -> tuple[Ints, Floats, Floats, Floats]:
    """Cholesky's rows, which have each block's sums of phi phi', phi and phi loss."""
    count, width = 0, grams.shape[1]
    blocks, rows = np.empty(most, np.int64), np.empty((most, width))
    loadings, targets = np.empty(most), np.empty(most)
    for b in range(len(grams)):
        gram, trace = grams[b], 0.0
        for i in range(width):
            trace += gram[i, i]
        for i in range(width):
            if gram[i, i] > 1e-9 * trace and count < most:
                root, row = np.sqrt(gram[i, i]), rows[count]
                blocks[count] = b
                loadings[count], targets[count] = totals[b, i] / root, moments[b, i] / root
                for j in range(width):
                    row[j] = gram[i, j] / root
                for j in range(width):
                    totals[b, j] -= row[j] * loadings[count]
                    moments[b, j] -= row[j] * targets[count]
                    for m in range(width):
                        gram[j, m] -= row[j] * row[m]
                count += 1
    return blocks[:count], rows[:count], loadings[:count], targets[:count]
