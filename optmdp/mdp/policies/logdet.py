"""Lines 5 and 6 of Algorithm 3: the logdet step at every state that is asked about."""

from dataclasses import dataclass
from functools import cached_property

from optmdp.arrays import Bools, Floats
from optmdp.linalg.features import per_table
from optmdp.mdp import Features
from optmdp.mdp.policies.policy import Rule
from optmdp.models import LogdetStep
from optmdp.models.logdet.kernels.span import COMPUTED
from optmdp.solvers import Solvers
from optmdp.solvers.lone_step import LoneStep


@dataclass
class _LastSolve:
    step: LogdetStep | None = None
    answer: Floats | None = None


class LogdetPolicies(Rule):
    """pi(. | s) = argmin_p <p, costs(s, .)> - logdet Cov(s, p).

    A table of states keeps its span and warm start from one policy to the next.
    """

    def __init__(self, solvers: Solvers, model: type[LogdetStep] = LogdetStep) -> None:
        self._solvers, self._model = solvers, model
        self.name = "logdet" if model is LogdetStep else None
        self.accuracy = solvers.accuracy(model)
        self._last = per_table(lambda _: _LastSolve())

    def apply(self, states: Features, costs: Floats) -> Floats:
        last, costs = self._last(states), costs.reshape(-1, states.shape[-1])
        if last.step is None:
            features = states.local().reshape(*costs.shape, -1)
            available = states.available.reshape(costs.shape)
            last.step = self._model.from_costs(features, costs, available, COMPUTED)
        else:
            last.step = last.step.with_costs(costs)
        last.answer = answer = self._solvers.solve(last.step, warm_start=last.answer).x
        return answer.reshape(states.shape)

    def at_state(self, features: Floats, costs: Floats, available: Bools) -> Floats:
        return self._lone(features, costs, available)

    def apart(self, costs: Floats, available: Bools) -> Floats:
        return self._lone(None, costs, available)

    @cached_property
    def _lone(self) -> LoneStep:
        return LoneStep(self._solvers, self._model)
