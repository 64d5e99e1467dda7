"""A regulariser of smooth elementwise atoms, as a list of scalar operations (a Wengert list).

    x_a = p_a                                       for each action a
    x_{A+i} = atom_i(offset_i + sum_j entry_ij x_j)   for each node i, from earlier x alone
    R(p) = output.x + constant - log_det_weight log det M(p)

`variants` reads a tape off a CVXPY expression. The certificate evaluates it here, and the solver
has its own derivatives.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel

POWER, LOG, ENTROPY, EXP, XEXP, LOGISTIC, HUBER = range(7)


class Tape(NamedTuple):
    """The entries are a sparse matrix by rows: node i's lie from starts[i] to starts[i + 1]."""

    kinds: Ints  # (N,): each node's atom
    parameters: Floats  # (N,): a power's exponent, or Huber's threshold
    offsets: Floats  # (N,)
    starts: Ints  # (N + 1,)
    columns: Ints
    entries: Floats
    owners: Ints  # (N,): the one action that a node depends on, or -1 if there are several
    output: Floats  # (A + N,)
    constant: float
    log_det_weight: float


@cache
def plain_tape(actions: int) -> Tape:
    """The paper's own regulariser, -log det M(p)."""
    indices, numbers, starts = np.zeros(0, np.int64), np.zeros(0), np.zeros(1, np.int64)
    nodes = indices, numbers, numbers, starts, indices, numbers, indices
    return Tape(*nodes, np.zeros(actions), 0.0, 1.0)


@kernel
def inside(p: Any, lower: Any, upper: Any) -> Any:
    """p, a rounding error away from any bound that it touches, where a slope may be infinite."""
    return np.maximum(np.minimum(p, upper * (1 - 2e-16)), lower * (1 + 2e-16) + 1e-300)


@kernel
def tangents(tape: Tape, p: Floats, available: Bools) -> tuple[Floats, Floats]:
    """The values (n,) and gradients (n, A) of R without its log-determinant, in reverse mode.

    An unavailable action has the weight 0. Its terms are left out if they are then infinite.
    """
    (size, actions), nodes = p.shape, len(tape.kinds)
    values, gradients = np.full(size, tape.constant), np.empty(p.shape)
    x, adjoints, slopes = np.empty(actions + nodes), np.empty(actions + nodes), np.empty(nodes)
    for s in range(size):
        for a in range(actions):
            x[a] = p[s, a]
        for i in range(nodes):
            argument = tape.offsets[i]
            for k in range(tape.starts[i], tape.starts[i + 1]):
                argument += tape.entries[k] * x[tape.columns[k]]
            value, slopes[i] = _atom(tape.kinds[i], tape.parameters[i], argument)
            missing = tape.owners[i] >= 0 and not available[s, tape.owners[i]]
            x[actions + i] = 0.0 if missing and not math.isfinite(value) else value
        for j in range(actions + nodes):
            values[s] += tape.output[j] * x[j]
            adjoints[j] = tape.output[j]
        for i in range(nodes - 1, -1, -1):
            for k in range(tape.starts[i], tape.starts[i + 1]):
                adjoints[tape.columns[k]] += adjoints[actions + i] * slopes[i] * tape.entries[k]
        for a in range(actions):
            gradients[s, a] = adjoints[a] if available[s, a] else 0.0
    return values, gradients


@kernel
def _atom(kind: int, parameter: float, x: float) -> tuple[float, float]:
    """The value and the slope, as CVXPY defines the atom."""
    if kind == POWER:
        value = x**parameter
        return value, parameter * (value / x if value else x ** (parameter - 1))
    if kind == LOG:
        return np.log(x), 1 / x
    if kind == ENTROPY:
        return -x * np.log(x) if x else 0.0, -1 - np.log(x)
    if kind == EXP:
        return np.exp(x), np.exp(x)
    if kind == XEXP:
        return x * np.exp(x), (1 + x) * np.exp(x)
    if kind == LOGISTIC:
        return np.logaddexp(0.0, x), 1 / (1 + np.exp(-x))
    inside = max(-parameter, min(x, parameter))
    return inside * (2 * x - inside), 2 * inside
