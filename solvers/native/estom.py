"""EstOM in closed form, for a whole policy class at once."""

from optmdp.models.estom import Estimate, EstOM
from optmdp.solvers.backend import Attempt, Request


def attempt(model: EstOM, request: Request[Estimate]) -> Attempt[Estimate]:
    return Attempt(model.closed_form())
