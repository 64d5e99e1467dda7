"""The least expected loss under each of many loss vectors.

This is `backup` without a policy, run on many vectors side by side. The innermost loops go over the
vectors, so they use vector instructions whatever the MDP's sparsity.
"""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features
from optmdp.linalg.layers import layer_of
from optmdp.linalg.transitions import Transitions

_SIDE_BY_SIDE = 128
_WORKSPACE = 2**20  # numbers; a large MDP takes fewer vectors at a time


def least_losses(
    phi: Features, psi: Transitions, start: Floats, g: Features, vectors: Floats
) -> Floats:
    """E V_0(start) for each theta in `vectors`, (n, H, m) or (n, 1, m), where

    V_h(s) = min_a  g(s, a)' theta_h + phi(s, a)' sum_s' psi_h(s') V_{h+1}(s')
    """
    step = min(_SIDE_BY_SIDE, 1 + _WORKSPACE // (phi.dimension + len(start)))
    least = np.empty(len(vectors))
    for first in range(0, len(vectors), step):
        thetas = vectors[first : first + step].transpose(1, 2, 0).copy()
        least[first : first + step] = start @ _first_values(
            phi.stored, psi.stored, g.stored, thetas
        )
    return least


@kernel
def _first_values(
    phi: tuple[Floats, Ints, Bools, int],
    psi: tuple[Floats, Ints, Ints, Ints],
    g: tuple[Floats, Ints, Bools, int],
    thetas: Floats,
) -> Floats:
    """V_0 as (S, n), for thetas (H, m, n) or (1, m, n)."""
    mass, origins, successors, sizes = psi
    (_, size, actions, width), count = phi[0].shape, np.uint64(thetas.shape[2])
    values, weights = np.zeros((size, thetas.shape[2])), np.zeros((phi[3], thetas.shape[2]))
    q = np.empty(count)
    for h in range(len(sizes), -1, -1):
        if h < len(sizes):
            weights[:] = 0.0
            entries, blocks, ends = layer_of(mass, h), layer_of(origins, h), layer_of(successors, h)
            for e in range(sizes[h]):
                for i in range(width):
                    row, end, entry = np.uint64(blocks[e] + i), np.uint64(ends[e]), entries[e, i]
                    for n in range(count):
                        weights[row, n] += entry * values[end, n]
        features, blocks_of_phi, real = (
            layer_of(phi[0], h),
            layer_of(phi[1], h),
            layer_of(phi[2], h),
        )
        losses, blocks_of_g, theta = layer_of(g[0], h), layer_of(g[1], h), layer_of(thetas, h)
        values[:] = np.inf
        for s in range(size):
            for a in range(actions):
                if not real[s, a]:
                    continue
                q[:] = 0.0
                for i in range(width):
                    row, entry = np.uint64(blocks_of_phi[s, a] + i), features[s, a, i]
                    for n in range(count):
                        q[n] += entry * weights[row, n]
                for i in range(losses.shape[2]):
                    row, entry = np.uint64(blocks_of_g[s, a] + i), losses[s, a, i]
                    for n in range(count):
                        q[n] += entry * theta[row, n]
                for n in range(count):
                    values[s, n] = min(values[s, n], q[n])
    return values
