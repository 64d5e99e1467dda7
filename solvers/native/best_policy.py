"""The best policy by dynamic programming."""

from optmdp.models.best_policy.model import BestPolicy, Plan
from optmdp.solvers.backend import Attempt, Request


def attempt(model: BestPolicy, request: Request[Plan]) -> Attempt[Plan]:
    actions = model.q_values().argmin(axis=-1)
    return Attempt(Plan(actions, model.occupancy(actions)))
