"""The native backend of the logdet step and the optimal design."""

from functools import partial

import numpy as np

from optmdp.algebra.batches import over_batch
from optmdp.algebra.simd import padded
from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.models.logdet.program import LogdetProgram, cost_margin
from optmdp.solvers.backend import Attempt, Request
from optmdp.solvers.native.active_set import minimise
from optmdp.solvers.native.barrier import log_barrier, log_barriers


def attempt(model: LogdetProgram, request: Request[Floats]) -> Attempt[Floats]:
    span, warm = model.span, request.warm_start
    if warm is not None and np.shape(warm) != model.shape:
        raise InputError(f"warm_start has shape {np.shape(warm)}: give {model.shape}")
    if span.independent:
        p = np.empty(model.costs.shape)
        over_batch(log_barriers, model.effort, model.costs, span.available, p)
    else:
        p = np.zeros(model.shape) if warm is None else np.array(warm, float, order="C")
        p = p.reshape(model.costs.shape)
        margin = cost_margin(request.accuracy, span.basis.shape[1])
        data = span.basis, span.ranks, span.twins, span.available, model.costs
        over_batch(partial(_solve_all, request.accuracy, margin), model.effort, *data, p)
    return Attempt(p.reshape(model.shape))


@kernel
def _solve_all(
    accuracy: float,
    margin: float,
    basis: Floats,
    ranks: Ints,
    twins: Ints,
    available: Bools,
    costs: Floats,
    p: Floats,
) -> None:
    """Replace each start in `p` with the minimiser. Equal points are solved for as one."""
    actions = costs.shape[1]
    group, leader = np.empty(actions, np.int64), np.empty(actions, np.int64)
    least, mass, ties = np.empty(actions), np.empty(actions), np.empty(actions)
    every = np.ones(actions, np.bool_)
    for s in range(len(costs)):
        size, rank = 0, ranks[s]
        for a in range(actions):
            if not available[s, a]:
                continue
            if twins[s, a] == a:
                group[a], leader[size], least[size], mass[size] = size, a, np.inf, 0.0
                size += 1
            g = group[a] = group[twins[s, a]]
            mass[g] += p[s, a]
            if costs[s, a] < least[g]:
                least[g], ties[g] = costs[s, a], 0.0
            ties[g] += costs[s, a] == least[g]

        if size == rank or rank == 0:
            log_barrier(least[:size], every, mass)
        else:
            points = padded(rank, size)
            for i in range(rank):
                for g in range(size):
                    points[i, g] = basis[s, i, np.uintp(leader[g])]
            minimise(points, least[:size], mass[:size], accuracy, margin)

        for a in range(actions):  # the cheapest of equal points share their mass evenly
            cheapest = available[s, a] and costs[s, a] == least[group[a]]
            p[s, a] = mass[group[a]] / ties[group[a]] if cheapest else 0.0
