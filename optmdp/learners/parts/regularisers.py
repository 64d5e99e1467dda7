"""Two other regularisers for the step that `LogdetPolicies` takes, with its interface."""

import numpy as np

from optmdp.algebra.features import per_table
from optmdp.arrays import Bools, Floats
from optmdp.learners.parts.logdet_policy import LogdetPolicies
from optmdp.mdp import Features, Policy
from optmdp.mdp.policies import PairFunction
from optmdp.solvers import Solvers


class EntropyPolicies:
    """Exponential weights at every state. The step has a closed form, so it needs no solver."""

    def __call__(self, costs: PairFunction) -> Policy:
        """pi(. | s) = argmin_p <p, costs(s, .)> + sum_a p(a) log p(a)."""
        return Policy(lambda states, layers: _softmin(costs(states, layers), states.available))


class LogBarrierPolicies:
    """The logdet step on identity features, which forgets how a state's actions are related."""

    def __init__(self, solvers: Solvers) -> None:
        self._logdet, self._identity = LogdetPolicies(solvers), per_table(_identity)

    def __call__(self, costs: PairFunction) -> Policy:
        """pi(. | s) = argmin_p <p, costs(s, .)> - sum_a log p(a)."""

        def probabilities(states: Features, layers: slice) -> Floats:
            policy = self._logdet(lambda *_: costs(states, layers))
            return policy.probabilities(self._identity(states), layers)

        return Policy(probabilities)


def _softmin(costs: Floats, available: Bools) -> Floats:
    costs = np.where(available, costs, np.inf)
    weights = np.exp(costs.min(axis=-1, keepdims=True) - costs)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _identity(states: Features) -> Features:
    actions = states.shape[-1]
    return Features.one_hot(np.where(states.available, np.arange(actions), -1), actions)
