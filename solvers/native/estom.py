"""EstOM by Newton's method on the multipliers of (8), for a whole policy class at once."""

from optmdp.linalg.estom_qp import nearest_matched
from optmdp.models.estom import Estimate, EstOM
from optmdp.models.estom.step import LayerProgram, Multipliers, Taken
from optmdp.solvers.backend import Attempt, Request


def attempt(model: EstOM, request: Request[Estimate]) -> Attempt[Estimate]:
    return Attempt(model.chain(_solve_step))


def _solve_step(step: LayerProgram) -> Taken:
    slabs = step.regression.phi.values, step.regression.phi.offsets
    states = step.guess, step.allowed, step.values
    mu, z, multipliers = nearest_matched(slabs, step.mean, *states, step.fits, step.allowances)
    return Taken(mu, z, Multipliers(*multipliers))
