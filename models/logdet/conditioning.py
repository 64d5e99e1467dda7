"""The change of variables that lets a conic solver reach the logdet program's accuracy.

Costs may spread over many orders, and so may the answer. Given a guess at it, the `scale`, the
solver gets the variable q = p / scale and points whitened so that Cov(scale) = I. Both are then of
order 1. An answer that falls short is the next guess.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.models.contract import Program, SolveProgram

if TYPE_CHECKING:
    from cvxpy import Expression

_ROUNDS = 4
_UPDATES = 100  # multiplicative ones, for a new guess where the solver gave none


class Scaled:
    """The distribution p = scale q. Its data come already multiplied by the scale."""

    def __init__(self, actions: int) -> None:
        import cvxpy as cp

        self._q = cp.Variable(actions, name="q")
        self.probabilities = cp.multiply(cp.Parameter(actions, name="scale", nonneg=True), self._q)
        self.available = cp.Parameter(actions, name="available", nonneg=True)
        self.in_simplex = [self._q >= 0, cp.sum(self.probabilities) == 1]

    def mean(self, name: str, *shape: int) -> Expression:
        import cvxpy as cp

        data = cp.Parameter((prod(shape), self._q.size), name=name)
        return cp.reshape(data @ self._q, shape, order="C")

    def log_det(self, covariance: Expression) -> Expression:
        import cvxpy as cp

        return cp.log_det(covariance) + cp.Parameter(name="volume")  # what whitening took away


@dataclass(frozen=True)
class Numbers:
    """One problem of a batch, before conditioning."""

    place: int
    points: Floats  # (r, A), in an orthonormal basis of their span
    log_volume: float  # what that basis takes from the log-determinant
    costs: Floats  # (A,)
    available: Bools  # (A,)
    excess_ub: Floats  # (m, A): A_ub - b_ub, so that the constraints are excess_ub p <= 0
    excess_eq: Floats


def solve_conditioned(
    formulate: Callable[..., Any],
    numbers: Numbers,
    solve: SolveProgram,
    gap_of: Callable[[Floats], float],
    impossible: Callable[[], object],
    accuracy: float,
) -> Floats | None:
    """The best answer from a few rounds of solving and rescaling, unless none is possible."""
    guess = numbers.available / (numbers.costs + max(len(numbers.points), 1))
    scale, best, least = guess / guess.sum(), None, inf
    for turn in range(_ROUNDS):
        outcome = solve(_program(formulate, numbers, scale, accuracy, turn))
        q = outcome.values.get("q")
        if q is not None and np.isfinite(q).all():
            p = scale * np.maximum(q, 1e-3 * accuracy / len(q))
            p /= p.sum()
            if (gap := gap_of(p)) <= least:
                best, least = p, gap
        else:
            p = scale
            for _ in range(_UPDATES):
                p = guess * (_whitened(numbers.points, p)[0] ** 2).sum(axis=1) + 1e-12 * scale
                p /= p.sum()
        if least <= accuracy or outcome.out_of_time or (not turn and impossible()):
            break
        scale = 0.9 * p + 0.1 * scale
    return best


def _program(
    formulate: Callable[..., Any], numbers: Numbers, scale: Floats, accuracy: float, turn: int
) -> Program:
    points = numbers.points if len(numbers.points) else np.ones((1, len(scale)))  # log det is 0
    (white, log_det), rank = _whitened(points, scale), len(points)
    costs = numbers.costs * (1 - cost_margin(accuracy, rank))
    parameters = {
        "scale": scale,
        "costs": np.where(numbers.available, costs * scale, 1.0),  # an unavailable q settles at 0
        "outer": np.einsum("ai,aj->ija", white, white),
        "volume": log_det + numbers.log_volume,
        "available": numbers.available.astype(float),
        "excess_ub": _unit_rows(numbers.excess_ub * scale),
        "excess_eq": _unit_rows(numbers.excess_eq * scale),
    }
    shape = len(scale), rank, len(numbers.excess_ub), len(numbers.excess_eq)
    # The last rounds leave the solver its own safeguards, which a balanced program goes without.
    return Program(formulate, shape, parameters, (numbers.place, turn), balanced=turn < 2)


def _whitened(points: Floats, p: Floats) -> tuple[Floats, float]:
    """The rows sqrt(p_a) z_a in a basis where Cov(p) = I, and log det Cov(p) before the change."""
    white, triangle = np.linalg.qr((points * np.sqrt(p)).T)
    return white, 2 * float(np.log(abs(triangle.diagonal())).sum())


def _unit_rows(rows: Floats) -> Floats:
    """The same constraints, each with absolute values that sum to 1."""
    return np.asarray(rows / abs(rows).sum(axis=1, keepdims=True).clip(1e-300))


def cost_margin(accuracy: float, rank: int) -> float:
    """The share by which backends understate the costs.

    The gap is absolute, so an action that costs 1e8 would need its leverage right to 1e-8 times
    the accuracy. Aiming a little low leaves that action slack, and adds at most r times the
    margin to the gap.
    """
    return min(accuracy, 1e-2) / (4 * max(rank, 1))
