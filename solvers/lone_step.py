"""The logdet step at one state, as an agent needs it for each action that it takes."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.models import LogdetStep, is_built_in
from optmdp.models.logdet.certificate.lone_state import state_gap
from optmdp.models.logdet.conditioning import cost_margin
from optmdp.models.logdet.kernels.span import COMPUTED
from optmdp.solvers.native.logdet.one_by_one import solve_state
from optmdp.solvers.pool import LISTENERS, Solvers


def lone_step(
    solvers: Solvers, model: type[LogdetStep]
) -> Callable[[Floats, Floats, Bools], Floats]:
    """The function (features, costs, available) -> p that solves and certifies one step.

    It is `solvers.solve(model.from_costs(...)).x` for finite float64 features. On `native` it is
    two compiled calls, which spares most of the time of a small step.
    """
    accuracy, whole = solvers.accuracy(model), np.ascontiguousarray
    margin = cost_margin(accuracy, 1)
    direct = solvers.backend(model).name == "native" and is_built_in(model)

    def step(features: Floats, costs: Floats, available: Bools) -> Floats:
        if direct and not LISTENERS.get() and len(features) == len(costs) == len(available):
            started, p = perf_counter(), np.zeros(len(features))
            state = whole(features), costs, whole(available)
            basis = solve_state(accuracy, margin, *state, p)
            if (gap := state_gap(*state, basis, p)) <= accuracy:
                usage = solvers.usage_of(model.name, "native")
                usage.problems += 1
                usage.solve_seconds += perf_counter() - started
                usage.max_gap = max(usage.max_gap, gap)
                return p
        return solvers.solve(model.from_costs(features, costs, available, COMPUTED)).x

    return step
