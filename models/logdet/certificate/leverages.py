"""Leverages z_a' M(p)^-1 z_a, the gradient of log det M(p), and the plain program's gap.

Take the points' coordinates as rows over the actions, and make them orthogonal under the weights p.
M(p) is then diagonal, with their squared lengths on the diagonal.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.kernels.gram_schmidt import extend_product, load_basis, orthogonalise
from optmdp.models.logdet.kernels.simd import LANES, workspace
from optmdp.models.logdet.kernels.span import Span
from optmdp.models.logdet.kernels.threads import over_batch, worth_batching

_STEADY = 1e-4  # a squared length that shrinks by more has lost over two digits
_SWEEPS = 8  # each recovers 16 digits of a length, and weights may be as small as 1e-100


class Measures(NamedTuple):
    """Of n distributions under the plain program."""

    gaps: Floats  # (n,); infinite for a p that is invalid, or whose M(p) is singular
    log_dets: Floats  # (n,), on the span; minus infinity for such a p
    leverages: Floats  # (n, A)


def measure(span: Span, costs: Floats, p: Floats, which: slice = slice(None)) -> Measures:
    """The gaps max_a(leverage_a - c_a) - (r - c.p) of the problems `which`, given their p."""
    basis, ranks, available = span.basis[which], span.ranks[which], span.available[which]
    size, rank, actions = basis.shape
    gaps, log_dets, leverages = np.empty(size), np.empty(size), np.zeros(p.shape)
    log_dets.fill(math.nan)
    if not span.independent:
        lanes = LANES if worth_batching(size, actions, rank) else None
        data = basis, ranks, available, p, leverages, log_dets
        over_batch(partial(find_leverages, lanes), 2 * actions * rank, *data)
    found = leverages, log_dets, gaps
    over_batch(frank_wolfe_gaps, 5 * actions, ranks, available, costs[which], p, *found)
    return Measures(gaps, log_dets + span.log_volumes[which], leverages)


@kernel
def find_leverages(
    lanes: int | None,
    basis: Floats,
    ranks: Ints,
    available: Bools,
    p: Floats,
    leverages: Floats,
    log_dets: Floats,
) -> None:
    """Fill in the leverages and log det M(p), in the basis, `lanes` problems at a time."""
    size, rank, actions = basis.shape
    (points, rows), (shares, weights) = (
        workspace(lanes, rank, actions),
        workspace(lanes, 2, actions),
    )
    lengths, squares = workspace(lanes, 2, rank)
    width = points.shape[2]
    steady = np.empty(width, np.bool_)
    for start in range(0, size, width):
        for lane in range(width):
            s = min(start + lane, size - 1)
            load_basis(points, lane, basis[s], ranks[s], available[s])
            for a in range(actions):
                shares[0, a, lane], shares[1, a, lane] = p[s, a], 0.0
        for _ in range(_SWEEPS):
            orthogonalise(rows, weights, squares)
            for lane in range(width):
                steady[lane] = True
                for i in range(ranks[min(start + lane, size - 1)]):
                    steady[lane] &= lengths[1, i, lane] > _STEADY * lengths[0, i, lane]
            if steady.all():
                break
        for i in range(rank):  # the leverages add up in the second row of the weights
            inverse = 1.0 / (squares[1, i] + 1e-300)
            for a in range(actions):
                weights[1, a] = weights[1, a] + rows[i, a] * rows[i, a] * inverse
        for lane in range(min(width, size - start)):
            s, logarithm, product = start + lane, 0.0, 1.0
            for i in range(ranks[s] if steady[lane] else 0):
                logarithm, product = extend_product(logarithm, product, lengths[1, i, lane])
            log_dets[s] = logarithm + math.log(product) if steady[lane] else -math.inf
            for a in range(actions):
                leverages[s, a] = shares[1, a, lane]


@inner_kernel
def is_distribution(p: Floats, available: Bools) -> bool:
    """On the available actions, and up to 1e-9 in its sum."""
    total, valid = 0.0, True
    for a in range(len(p)):
        valid &= (p[a] == 0) | ((p[a] > 0) & available[a])
        total += p[a]
    return valid and abs(total - 1) <= 1e-9


@inner_kernel
def frank_wolfe_gaps(
    ranks: Ints,
    available: Bools,
    costs: Floats,
    p: Floats,
    leverages: Floats,
    log_dets: Floats,
    gaps: Floats,
) -> None:
    """Fill in the gaps, and for independent points the leverages 1 / p and log det M(p) too."""
    actions = costs.shape[1]
    for s in range(len(costs)):
        support, count, total, spent = 0, 0, 0.0, 0.0
        for a in range(actions):
            support += p[s, a] > 0
            count += available[s, a]
            total += p[s, a]
            spent += p[s, a] * costs[s, a]
        if not (is_distribution(p[s], available[s]) and support >= ranks[s]):
            log_dets[s] = -math.inf
        elif ranks[s] == count:
            logarithm, product = 0.0, 1.0
            for a in range(actions):
                if available[s, a]:
                    leverages[s, a] = 1 / p[s, a]
                    logarithm, product = extend_product(logarithm, product, p[s, a])
            log_dets[s] = logarithm + math.log(product)
        best = -math.inf
        for a in range(actions):
            if available[s, a]:
                gain = leverages[s, a] * total - costs[s, a]
                best = max(best, gain) if gain == gain else math.inf
        gap = max(best - (ranks[s] - spent / total), 0.0)
        gaps[s] = gap if math.isfinite(log_dets[s]) else math.inf
