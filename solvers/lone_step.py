"""The logdet step at one state, as an agent needs it for each action that it takes."""

from time import perf_counter

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.models import LogdetStep, is_built_in
from optmdp.models.logdet.certificate.lone_state import independent_gap, state_gap
from optmdp.models.logdet.conditioning import cost_margin
from optmdp.models.logdet.kernels.span import COMPUTED
from optmdp.solvers.native.logdet.one_by_one import solve_independent, solve_state
from optmdp.solvers.pool import LISTENERS, Solvers


class LoneStep:
    """The function (features, costs, available) -> p that solves and certifies one step.

    It is `solvers.solve(model.from_costs(...)).x` for finite float64 features. On `native` it is
    two compiled calls, which spares most of the time of a small step. With None for the features,
    each action has a coordinate of its own.
    """

    def __init__(self, solvers: Solvers, model: type[LogdetStep]) -> None:
        self._solvers, self._model, self._accuracy = solvers, model, solvers.accuracy(model)
        self._margin = cost_margin(self._accuracy, 1)
        self._direct = solvers.backend(model).name == "native" and is_built_in(model)

    def __call__(self, features: Floats | None, costs: Floats, available: Bools) -> Floats:
        fits = len(costs) == len(available) and (features is None or len(features) == len(costs))
        if self._direct and fits and not LISTENERS.get():
            started, p = perf_counter(), np.zeros(len(costs))
            if features is None:
                solve_independent(costs, available, p)
                gap = independent_gap(costs, available, p)
            else:
                state = np.ascontiguousarray(features), costs, np.ascontiguousarray(available)
                gap = state_gap(*state, solve_state(self._accuracy, self._margin, *state, p), p)
            if gap <= self._accuracy:
                usage = self._solvers.usage_of(self._model.name, "native")
                usage.problems += 1
                usage.solve_seconds += perf_counter() - started
                usage.max_gap = max(usage.max_gap, gap)
                return p
        features = np.eye(len(costs)) if features is None else features
        return self._solvers.solve(self._model.from_costs(features, costs, available, COMPUTED)).x
