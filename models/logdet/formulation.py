"""Line 5 of Algorithm 3, in CVXPY. `conditioning` chooses the variables and gives the numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Problem


class Distribution(Protocol):
    """The unknown: a distribution p over the actions."""

    probabilities: Expression  # (A,)
    available: Expression  # (A,): 1 for a real action, else 0
    in_simplex: list[Constraint]

    def mean(self, name: str, *shape: int) -> Expression:
        """sum_a p_a x_a, for the data x of this name, where each x_a has this shape."""

    def log_det(self, covariance: Expression) -> Expression:
        """On the span of the points."""


def formulate(
    p: Distribution,
    rank: int,
    inequalities: int,
    equations: int,
    regulariser: Callable[[Expression, Expression], Expression],
    constraints: Callable[[Expression, Expression], list[Constraint]],
) -> Problem:
    """minimise  eta <Cov(p), L> - log det Cov(p),  where the regulariser gives the second term."""
    import cvxpy as cp

    loss = p.mean("costs")  # eta <Cov(p), L>, the mean of c_a = eta z_a' L z_a
    covariance = p.mean("outer", rank, rank)  # Cov(p), the mean of z_a z_a'
    limits = [p.mean("excess_ub", inequalities) <= 0] if inequalities else []  # A_ub p - b_ub
    limits += [p.mean("excess_eq", equations) == 0] if equations else []
    return cp.Problem(
        cp.Minimize(loss + regulariser(p.probabilities, p.log_det(covariance))),
        [*p.in_simplex, *limits, *constraints(p.probabilities, p.available)],
    )
