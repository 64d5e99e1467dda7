"""The change of variables that lets a conic solver reach the logdet program's accuracy.

Costs may spread over many orders, and so may the answer. Given a guess at it, the `scale`, the
solver gets the variable q = p / scale and points whitened so that Cov(scale) = I. Both are then of
order 1. An answer that falls short is the next guess.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.models.contract import Outcome, Program
from optmdp.models.logdet.formulation import formulate
from optmdp.models.logdet.kernels.span import Span
from optmdp.models.logdet.statement import Statement

if TYPE_CHECKING:
    from cvxpy import Expression, Problem

    from optmdp.models.logdet.variants.variant import Variant

_UPDATES = 100  # multiplicative ones, for a new guess where the solver gave none


class Scaled:
    """The distribution p = scale q. Its data come already multiplied by the scale."""

    def __init__(self, actions: int, places: bytes, equations: bytes, bounded: bool) -> None:
        """The linear constraints have entries at these `places` (m, A). Some are `equations`."""
        import cvxpy as cp
        from scipy.sparse import eye_array

        self._q = q = cp.Variable(actions, name="q", nonneg=True)
        self.probabilities = cp.multiply(cp.Parameter(actions, name="scale", nonneg=True), q)
        self.available = cp.Parameter(actions, name="available", nonneg=True)
        self.allowed = [cp.sum(self.probabilities) == 1]
        if len(equal := np.frombuffer(equations, bool)):
            row, action = np.frombuffer(places, bool).reshape(-1, actions).nonzero()
            excess = cp.Parameter(len(equal), name="constants")  # A p - b
            if len(row):
                terms = cp.multiply(cp.Parameter(len(row), name="entries"), q[action])
                excess += eye_array(len(equal), format="csc")[:, row] @ terms
            self.allowed += [excess[~equal] <= 0] if not equal.all() else []
            self.allowed += [excess[equal] == 0] if equal.any() else []
        if bounded:
            floors, shares = (cp.Parameter(actions, name=name) for name in ("floors", "shares"))
            self.allowed += [q >= floors, cp.multiply(shares, q) <= 1 - shares]

    def mean(self, name: str, *shape: int) -> Expression:
        import cvxpy as cp

        data = cp.Parameter((prod(shape), self._q.size), name=name)
        return cp.reshape(data @ self._q, shape, order="C")

    def log_det(self, covariance: Expression) -> Expression:
        import cvxpy as cp

        return cp.log_det(covariance) + cp.Parameter(name="volume")  # what whitening took away


def formulate_scaled(rank: int, variant: Variant | None, *sizes: Any) -> Problem:
    return formulate(Scaled(*sizes), rank, variant)


class Conditioned:
    """Problem s of a batch, as the programs that a conic solver gets."""

    def __init__(
        self, s: int, span: Span, costs: Floats, statement: Statement, accuracy: float
    ) -> None:
        self._s, self._span, self._statement = s, span, statement
        points, self._available = span.coordinates(s), span.available[s]
        self._points = points if len(points) else np.ones((1, len(costs)))  # log det is then 0
        self._costs = costs * (1 - cost_margin(accuracy, len(points)))
        self._least = 1e-3 * accuracy / len(costs)  # a smaller q is the solver's noise
        self._guess = self._available / (costs + len(self._points))  # right for independent points
        self._scale = self._guess / self._guess.sum()
        self._next_guess: Callable[[], Floats] = lambda: self._scale

    def program(self, around: Floats | None) -> Program:
        self._scale = 0.9 * self._next_guess() + 0.1 * self._scale  # a weight near 0 may yet grow
        self._next_guess = self._better_guess  # unless this program gets an answer
        s, scale, limits = self._s, self._scale, self._statement.given_limits
        white, log_det = _whitened(self._points, scale)
        parameters = {
            "scale": scale,
            "costs": np.where(self._available, self._costs * scale, 1.0),  # a missing q goes to 0
            "outer": white.T[:, None] * white.T,
            "volume": log_det + self._span.log_volumes[s],
            "available": self._available,
        }
        sizes = len(scale), b"", b"", False
        if limits:
            commons, places = limits.sparsity
            rows = (limits.excess[s] - commons[s, :, None]) * scale  # as p sums to 1
            units = (abs(rows).sum(axis=1) + abs(commons[s])).clip(1e-300)
            parameters["entries"] = (rows / units[:, None])[places]
            parameters["constants"] = commons[s] / units
            parameters["floors"] = limits.lower[s] / np.where(self._available, scale, 1)
            parameters["shares"] = scale / (scale + limits.upper[s].clip(1e-300))  # p <= upper
            sizes = len(scale), places.tobytes(), limits.equal.tobytes(), limits.bounded
        shape = len(self._points), self._statement.variant, *sizes
        return Program(formulate_scaled, shape, parameters, s, balanced=True)

    def read(self, outcome: Outcome, around: Floats | None) -> Floats:
        p = self._scale * np.maximum(outcome.values["q"], self._least)
        p /= p.sum()
        self._next_guess = lambda: p
        return np.asarray(p)

    def _better_guess(self) -> Floats:
        """Titterington's updates, p_a <- p_a leverage_a / (c_a + r)."""
        p = self._scale
        for _ in range(_UPDATES):
            p = self._guess * (_whitened(self._points, p)[0] ** 2).sum(axis=1) + 1e-12 * self._scale
            p /= p.sum()
        return np.asarray(p)


def _whitened(points: Floats, p: Floats) -> tuple[Floats, float]:
    """The rows sqrt(p_a) z_a in a basis where Cov(p) = I, and log det Cov(p) before the change."""
    white, triangle = np.linalg.qr((points * np.sqrt(p)).T)
    return white, 2 * float(np.log(abs(triangle.diagonal())).sum())


def cost_margin(accuracy: float, rank: int) -> float:
    """The share by which backends understate the costs.

    The gap is absolute, so an action that costs 1e8 would need its leverage right to 1e-8 times
    the accuracy. Aiming a little low leaves that action slack, and adds at most r times the
    margin to the gap.
    """
    return min(accuracy, 1e-2) / (4 * max(rank, 1))
