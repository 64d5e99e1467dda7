"""Line 5 of Algorithm 3, in CVXPY. `conditioning` chooses the variables and gives the numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Problem

    from optmdp.models.logdet.variants.variant import Variant


class Distribution(Protocol):
    """The unknown: a distribution p over the actions."""

    probabilities: Expression  # (A,)
    available: Expression  # (A,): 1 for a real action, else 0
    allowed: list[Constraint]  # the simplex, and any linear constraints

    def mean(self, name: str, *shape: int) -> Expression:
        """sum_a p_a x_a, for the data x of this name, where each x_a has this shape."""

    def log_det(self, covariance: Expression) -> Expression:
        """On the span of the points."""


def formulate(p: Distribution, rank: int, variant: Variant | None = None) -> Problem:
    """minimise  eta <Cov(p), L> + F(Cov(p)),  where F = -log det, or else a variant's own."""
    import cvxpy as cp

    covariance = p.mean("outer", rank, rank)  # Cov(p), the mean of z_a z_a'
    loss = p.mean("costs")  # eta <Cov(p), L>, the mean of c_a = eta z_a' L z_a
    log_det = p.log_det(covariance)
    if variant is None:
        return cp.Problem(cp.Minimize(loss - log_det), p.allowed)
    regulariser, constraints = variant.stated(p.probabilities, log_det, p.available)
    return cp.Problem(cp.Minimize(loss + regulariser), [*p.allowed, *constraints])
