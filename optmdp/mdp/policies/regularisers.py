"""Two other regularisers for the step that `LogdetPolicies` takes, with its interface."""

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.linalg.features import per_table
from optmdp.mdp import Features
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.policy import Rule
from optmdp.solvers import Solvers


class EntropyPolicies(Rule):
    """pi(. | s) = argmin_p <p, costs(s, .)> + sum_a p(a) log p(a): exponential weights."""

    name = "entropy"

    def apply(self, states: Features, costs: Floats) -> Floats:
        costs = np.where(states.available, costs, np.inf)
        weights = np.exp(costs.min(axis=-1, keepdims=True) - costs)
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


class LogBarrierPolicies(Rule):
    """pi(. | s) = argmin_p <p, costs(s, .)> - sum_a log p(a).

    It is the logdet step on identity features, which forgets how a state's actions are related.
    """

    name = "log-barrier"

    def __init__(self, solvers: Solvers) -> None:
        self._logdet, self._identity = LogdetPolicies(solvers), per_table(_identity)
        self.accuracy = self._logdet.accuracy

    def apply(self, states: Features, costs: Floats) -> Floats:
        return self._logdet.apply(self._identity(states), costs)

    def at_state(self, features: Floats, costs: Floats, available: Bools) -> Floats:
        return self._logdet.apart(costs, available)


def _identity(states: Features) -> Features:
    actions = states.shape[-1]
    return Features.one_hot(np.where(states.available, np.arange(actions), -1), actions)
