"""EstOM by Newton's method on the prices of (8), for a whole policy class at once."""

from optmdp.models.estom import Estimate, EstOM
from optmdp.solvers.backend import Attempt, Request


def attempt(model: EstOM, request: Request[Estimate]) -> Attempt[Estimate]:
    return Attempt(model.chain(lambda step: step.optimum()[0]))
