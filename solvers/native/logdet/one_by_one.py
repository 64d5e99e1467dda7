"""Logdet programs one at a time: those of a batch, and a lone state from start to finish."""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.logdet.kernels.span import COMPUTED, THIN, find_spans, find_twins
from optmdp.models.logdet.step import MAX_COST, shift_costs
from optmdp.solvers.native.logdet.active_set import minimise
from optmdp.solvers.native.logdet.barrier import log_barrier
from optmdp.solvers.native.logdet.padded_rows import padded


@kernel
def minimise_each(
    accuracy: float,
    margin: float,
    twins: Ints,
    basis: Floats,
    ranks: Ints,
    available: Bools,
    costs: Floats,
    p: Floats,
    solved: Bools,
) -> None:
    """Replace each start in `p` with the minimiser. Equal points are solved for as one."""
    actions = costs.shape[1]
    group, leader = np.empty(actions, np.int64), np.empty(actions, np.int64)
    least, mass, ties = np.empty(actions), np.empty(actions), np.empty(actions)
    every = np.ones(actions, np.bool_)
    for s in range(len(costs)):
        if solved[s]:
            continue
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


@kernel
def solve_state(
    accuracy: float, margin: float, features: Floats, given: Floats, real: Bools, answer: Floats
) -> Floats:
    """Find one step's span, and solve it into `answer`. Returns the span's basis, (r, A).

    `margin` is the cost margin at rank 1. `answer` is left alone if the step needs the full model.
    """
    actions, dimension = features.shape
    points, available = features.reshape(1, actions, dimension), real.reshape(1, actions)
    costs, p = given.copy().reshape(1, actions), answer.reshape(1, actions)
    ranks, twins = np.full(1, -1), np.empty((1, actions), np.int64)
    basis, number = np.zeros((1, min(actions, dimension + 1), actions)), np.empty(1)
    if not (real.any() and shift_costs(costs, available, number, MAX_COST)):
        return basis[0, :0]
    find_spans(True, COMPUTED, False, points, available, ranks, basis, number, number)
    if ranks[0] == real.sum():
        log_barrier(costs[0], real, answer)
    elif number[0] >= min(THIN, 1e-14 * (ranks[0] + costs.max()) / accuracy):
        # The basis is right to 1e-16 over the thinnest direction, and costs magnify that error.
        find_twins(points, available, twins)
        solved, margin = np.zeros(1, np.bool_), margin / basis.shape[1]
        minimise_each(accuracy, margin, twins, basis, ranks, available, costs, p, solved)
    return basis[0, : ranks[0]]


@kernel
def solve_independent(given: Floats, real: Bools, answer: Floats) -> None:
    """`solve_state` for points that are known to be independent."""
    costs, available = given.copy().reshape(1, len(given)), real.reshape(1, len(real))
    if real.any() and shift_costs(costs, available, np.empty(1), MAX_COST):
        log_barrier(costs[0], real, answer)
