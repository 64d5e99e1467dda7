"""How models are solved: the backends, and the one `solve` that judges them."""

from optmdp.solvers.backend import ACCURACY, Attempt, Backend, Request, Solution
from optmdp.solvers.pool import Solvers, solve

__all__ = ["ACCURACY", "Attempt", "Backend", "Request", "Solution", "Solvers", "solve"]
