"""The two Pyomo formulations of `BestPolicy`."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyomo.environ as pyo

from optmdp.algebra.factors import Blocks
from optmdp.arrays import Bools, Floats, Ints
from optmdp.models.contract import Program
from optmdp.models.policy_argmin.model import MARGIN, PolicyArgmin, distinct_actions

if TYPE_CHECKING:
    from optmdp.models.best_policy.model import BestPolicy

Pattern = tuple[tuple[int, int, int], ...]  # (layer, coordinate, column) of each nonzero entry


def formulate_occupancy(
    horizon: int, states: int, actions: int, dimension: int, phi: Pattern, psi: Pattern
) -> Any:
    """The occupancy LP. Flows pass through each layer's mean feature, so no row holds P."""
    model = pyo.ConcreteModel("best_policy")
    layer, step, state, action = range(horizon), range(horizon - 1), range(states), range(actions)
    model.start = pyo.Param(state, mutable=True, initialize=0.0)
    model.loss = pyo.Param(layer, state, action, mutable=True, initialize=0.0)
    model.available = pyo.Param(layer, state, action, mutable=True, initialize=1.0)
    model.phi = pyo.Param(range(len(phi)), mutable=True, initialize=0.0)
    model.psi = pyo.Param(range(len(psi)), mutable=True, initialize=0.0)

    model.mu = pyo.Var(layer, state, action, bounds=lambda m, *pair: (0, m.available[pair]))
    model.mean = pyo.Var(step, range(dimension))

    into_mean, into_state = defaultdict(list), defaultdict(list)
    for entry, (h, i, pair) in enumerate(phi):
        into_mean[h, i].append(model.phi[entry] * model.mu[h, *divmod(pair, actions)])
    for entry, (h, i, s) in enumerate(psi):
        into_state[h + 1, s].append(model.psi[entry] * model.mean[h, i])
    into_state.update({(0, s): [model.start[s]] for s in state})

    model.mean_feature = pyo.Constraint(
        step, range(dimension), rule=lambda m, h, i: m.mean[h, i] == sum(into_mean[h, i])
    )
    model.flow = pyo.Constraint(
        layer,
        state,
        rule=lambda m, h, s: sum(m.mu[h, s, a] for a in action) == sum(into_state[h, s]),
    )
    model.objective = pyo.Objective(expr=pyo.sum_product(model.loss, model.mu))
    return model


def formulate_in_class(width: int, *shape: Any) -> Any:
    """The occupancy LP, with flow only through each state's argmin of phi' theta_h."""
    model, axis = formulate_occupancy(*shape), range(width)
    layer, state, action = (range(size) for size in shape[:3])
    pairs = model.mu.index_set()
    model.feature = pyo.Param(layer, state, action, axis, mutable=True, initialize=0.0)
    model.least = pyo.Param(layer, state, action, action, mutable=True, initialize=0.0)
    model.big = pyo.Param(layer, state, action, action, mutable=True, initialize=0.0)
    model.theta = pyo.Var(layer, axis, bounds=(-1, 1))
    model.chosen = pyo.Var(pairs, domain=pyo.Binary)

    def beats(m: Any, h: int, s: int, a: int, rival: int) -> Any:
        if a == rival:
            return m.chosen[h, s, a] <= m.available[h, s, a]
        lead = sum(
            (m.feature[h, s, rival, i] - m.feature[h, s, a, i]) * m.theta[h, i] for i in axis
        )
        return lead + m.big[h, s, a, rival] * (1 - m.chosen[h, s, a]) >= m.least[h, s, a, rival]

    model.argmin_5 = pyo.Constraint(pairs, action, rule=beats)
    model.one_action = pyo.Constraint(
        layer, state, rule=lambda m, h, s: sum(m.chosen[h, s, a] for a in action) == 1
    )
    model.follows = pyo.Constraint(pairs, rule=lambda m, *pair: m.mu[pair] <= m.chosen[pair])
    return model


def program(model: "BestPolicy") -> Program:
    factors, steps = model.factors, range(model.factors.shape[0] - 1)
    phi_pattern, phi = _nonzeros([factors.phi(h) for h in steps])
    psi_pattern, psi = _nonzeros([factors.psi(h) for h in steps])
    shape = (*factors.shape, factors.dimension, phi_pattern, psi_pattern)
    parameters: dict[str, Any] = {"phi": phi, "psi": psi, "available": model.available}
    parameters |= {"start": model.start, "loss": model.losses / model.unit}
    if model.features is None:
        return Program(formulate_occupancy, shape, parameters, unit=model.unit)

    # [h, s, a, rival]: the most that a can lead by. Of equal features only the first is offered.
    reach = np.stack([abs(phi[:, :, None] - phi[:, None]).sum(axis=-1) for phi in model.features])
    offered = distinct_actions(model.features, model.available)
    least = np.where(offered[:, :, None], MARGIN, -reach)
    parameters |= {"feature": model.features, "least": least, "big": reach + least}
    parameters["available"] = offered
    layers = zip(model.features, model.available, model.q_values(), strict=True)
    start = {"chosen": np.eye(factors.shape[2])[[_good_actions(*layer) for layer in layers]]}
    sizes = model.features.shape[-1], *shape
    return Program(formulate_in_class, sizes, parameters, unit=model.unit, start=start)


def _good_actions(phi: Floats, available: Bools, q: Floats) -> Ints:
    """Where branch and bound starts: the best of Q's linear fit and some random thetas."""
    fit = np.linalg.lstsq(phi[available], q[available])[0]
    members = []
    for theta in [fit, *np.random.default_rng(0).standard_normal((64, len(fit)))]:
        argmin = PolicyArgmin(phi, theta / (abs(theta).max() or 1), available=available)
        assert argmin.theta is not None
        members.append(argmin.answer(argmin.theta, argmin.argmin(argmin.theta)))
    states = np.arange(len(q))
    return min(members, key=lambda m: (not m.linear, q[states, m.actions].sum())).actions


def _nonzeros(layers: list[Blocks]) -> tuple[Pattern, Floats]:
    pattern: list[tuple[int, int, int]] = []
    values = [np.zeros(0)]
    for h, blocks in enumerate(layers):
        rows, columns, entries = blocks.entries()
        pattern += [(h, i, j) for i, j in zip(rows.tolist(), columns.tolist(), strict=True)]
        values.append(entries)
    return tuple(pattern), np.concatenate(values)
