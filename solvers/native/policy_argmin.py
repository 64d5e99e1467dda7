"""The actions of a theta, by comparing them in turn."""

from optmdp.linalg.argmin_margins import least_actions
from optmdp.models.policy_argmin.model import Argmin, PolicyArgmin
from optmdp.solvers.backend import Attempt, Request


def attempt(model: PolicyArgmin, request: Request[Argmin]) -> Attempt[Argmin]:
    assert model.theta is not None
    actions = least_actions(model.features, model.stacked(model.theta))
    return Attempt(model.answer(model.theta, actions))
