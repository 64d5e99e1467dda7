"""One variant or constrained program as the interior-point method sees it, and its derivatives."""

import math
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.tape import Tape, inside
from optmdp.solvers.native.logdet.derivatives import SCRATCH, differentiate
from optmdp.solvers.native.logdet.newton_system import System, new_system
from optmdp.solvers.native.logdet.padded_rows import padded, subtract_rows
from optmdp.solvers.native.logdet.whitening import squared_lengths, whiten

_RIDGE = 1e-12  # the Hessian is singular wherever the optimal weights are not unique


class Problem(NamedTuple):
    """minimise  c.p + R(p)  within the limits, on W of the actions."""

    tape: Tape  # R
    actions: Ints  # (W,)
    points: Floats  # (r, W), padded; r = 0 if they are independent, or log det has no weight
    barrier: float  # the weight of -sum log p, which is the log det of independent points
    costs: Floats  # (W,)
    lower: Floats  # (W,)
    upper: Floats  # (W,)
    excess: Floats  # (m, W)
    equal: Bools  # (m,)


class Derivatives(NamedTuple):
    """Of the objective at some weights. The Hessian is kept as the matrix of a Newton system."""

    p: Floats  # (W,)
    gradient: Floats  # with a 0 for each further variable
    leverages: Floats  # (W,)
    system: System  # whose first 1 + m rows are left for the simplex and the constraints
    every: Ints  # 0 to W - 1
    scratch: Floats


@kernel
def restricted(whole: Problem, actions: Ints) -> Problem:
    """A copy of a problem on all actions, with only these."""
    points, excess = (
        padded(len(whole.points), len(actions)),
        np.empty((len(whole.equal), len(actions))),
    )
    for k, a in enumerate(actions):
        for i in range(len(points)):
            points[i, k] = whole.points[i, a]
        for i in range(len(excess)):
            excess[i, k] = whole.excess[i, a]
    data = whole.costs[actions], whole.lower[actions], whole.upper[actions], excess
    return Problem(whole.tape, actions, points, whole.barrier, *data, whole.equal)


@kernel
def new_derivatives(problem: Problem, variables: int) -> Derivatives:
    """The Hessian of log det has rank r (r + 1) / 2. For a large W it is kept as those rows."""
    size, rank, rows = len(problem.costs), len(problem.points), 1 + len(problem.equal)
    for owner in problem.tape.owners:
        rows += owner < 0
    if rank * (rank + 1) < size:
        system = new_system(0, variables, rows + rank * (rank + 1) // 2)
    else:
        system = new_system(size, variables, rows)
    scratch = np.zeros((SCRATCH, len(problem.tape.output)))
    vectors = np.empty(size), np.zeros(variables), np.zeros(size)
    return Derivatives(*vectors, system, np.arange(size), scratch)


@inner_kernel
def evaluate(problem: Problem, above: Floats, found: Derivatives) -> None:
    """At p = lower + above: the gradient, and the Hessian but for log det's. Whitens the points."""
    p, gradient, leverages, system, every, scratch = found
    tape, coupled = problem.tape, system.rows[1 + len(problem.equal) :]
    for j in range(len(system.diagonal)):
        system.diagonal[j] = 0.0
    for a in range(len(p)):
        p[a] = inside(problem.lower[a] + above[a], problem.lower[a], problem.upper[a])
    differentiate(tape, problem.actions, p, scratch, gradient, system.diagonal, coupled)
    if len(problem.points):
        log_det = whiten(problem.points, every, p)
        squared_lengths(problem.points, leverages)
        leverages[0] = leverages[0] if math.isfinite(log_det) else math.nan
    for a in range(len(p)):
        pull = problem.barrier / p[a]
        gradient[a] += problem.costs[a] - tape.log_det_weight * leverages[a] - pull
        system.diagonal[a] += pull / p[a]


@inner_kernel
def add_log_det_hessian(problem: Problem, found: Derivatives) -> None:
    """For whitened points it is (z_a.z_b)^2, which is the Gram matrix of the matrices z_a z_a'."""
    dense, diagonal, rows, _, _ = found.system
    points, weight, size = problem.points, problem.tape.log_det_weight, len(problem.costs)
    for a in range(size):
        diagonal[a] += _RIDGE * weight * found.leverages[a] ** 2
    for a in range(len(dense)):
        for b in range(dense.shape[1]):
            dense[a, b] = 0.0
        subtract_rows(dense, a, points, a, points, (0, len(points)), (a, size), 1.0)
        for b in range(dense.shape[1]):
            dense[a, b] *= weight * dense[a, b]
    row = len(rows)
    for i in range(0 if len(dense) else len(points)):
        for j in range(i + 1):
            row, scale = row - 1, math.sqrt(weight if i == j else 2 * weight)
            for a in range(size):
                rows[row, a] = scale * points[i, a] * points[j, a]
