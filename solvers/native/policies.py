"""The argmin of a theta, and the best policy by dynamic programming."""

from optmdp.models.best_policy.model import BestPolicy, Plan
from optmdp.models.policy_argmin.model import Argmin, PolicyArgmin
from optmdp.solvers.backend import Attempt, Request


def argmin(model: PolicyArgmin, request: Request[Argmin]) -> Attempt[Argmin]:
    assert model.theta is not None
    return Attempt(model.answer(model.theta, model.argmin(model.theta)))


def best(model: BestPolicy, request: Request[Plan]) -> Attempt[Plan]:
    actions = model.q_values().argmin(axis=-1)
    return Attempt(Plan(actions, model.occupancy(actions)))
