"""The occupancy LP restricted to the class (5), pi(s) = argmin_a phi(s, a)' theta_h, as a MILP.

The class depends only on the signs of (phi(s, b) - phi(s, a))' theta. So the program holds these
differences, in which a state's offset cancels, with each column divided by its typical size and
then each difference by its 1-norm. Its numbers are the same in any units.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Bools, Floats, Ints
from optmdp.linalg.argmin_margins import difference, distinct_actions
from optmdp.models.best_policy.programs import formulate_occupancy
from optmdp.models.contract import Program
from optmdp.models.policy_argmin.certificate import MARGIN


def formulate_in_class(width: int, *shape: Any) -> Any:
    """Flow passes only through chosen actions, and theta must rank each ahead of its rivals."""
    model, axis = formulate_occupancy(*shape), range(width)
    layer, state, action = (range(size) for size in shape[:3])
    pairs = model.mu.index_set()
    model.difference = pyo.Param(pairs, action, axis, mutable=True, initialize=0.0)
    model.margin = pyo.Param(pairs, action, mutable=True, initialize=0.0)  # 0 if b is no rival
    model.offset = pyo.Param(mutable=True, initialize=0.0)
    model.theta = pyo.Var(layer, axis, bounds=(-1, 1))
    model.chosen = pyo.Var(pairs, domain=pyo.Binary)

    def argmin_5(m: Any, h: int, s: int, a: int, b: int) -> Any:
        """(phi(s, b) - phi(s, a))' theta_h >= margin if a is chosen, and otherwise >= -1."""
        if a == b:
            return m.chosen[h, s, a] <= m.available[h, s, a]
        lead = sum(m.difference[h, s, a, b, i] * m.theta[h, i] for i in axis)
        return lead >= (m.margin[h, s, a, b] + 1) * m.chosen[h, s, a] - 1

    model.argmin_5 = pyo.Constraint(pairs, action, rule=argmin_5)
    model.one_action = pyo.Constraint(
        layer, state, rule=lambda m, h, s: sum(m.chosen[h, s, a] for a in action) == 1
    )
    model.follows = pyo.Constraint(pairs, rule=lambda m, *pair: m.mu[pair] <= m.chosen[pair])
    model.objective.expr += model.offset
    return model


def class_program(
    flows: Program, offset: float, features: Floats, regrets: Floats
) -> tuple[Program, Floats]:
    """`flows` plus `offset` in the class, and the (H, d) units that its theta is to be divided by.

    `regrets` is Q* - V*, (H, S, A), and suggests a first member.
    """
    offered = distinct_actions(features, np.asarray(flows.parameters["available"]))
    rows = difference(features[:, :, None], features[:, :, :, None])  # [h, s, a, b, i]
    rows *= (offered[:, :, None] & offered[..., None])[..., None]
    units = np.array([_column_sizes(layer.reshape(-1, rows.shape[-1])) for layer in rows])
    rows /= units[:, None, None, None]
    first = np.array(list(map(_good_actions, rows, offered, regrets)))
    lengths = abs(rows).sum(axis=-1)
    rows /= np.where(lengths > 0, lengths, 1)[..., None]
    more = {"difference": rows, "margin": MARGIN * (lengths > 0), "available": offered}
    program = replace(
        flows,
        formulate=formulate_in_class,
        shape=(features.shape[-1], *flows.shape),
        parameters={**flows.parameters, **more, "offset": offset / flows.unit},
        start={"chosen": np.eye(features.shape[2])[first]},
    )
    return program, units


def _column_sizes(rows: Floats) -> Floats:
    """The c of the least-squares fit log|x_ri| = b_r + log c_i to the nonzero entries.

    It is infinite for a column of zeros, whose theta is then 0.
    """
    used = (rows != 0) * 1.0
    logs = np.log(np.where(used, abs(rows), 1))
    means = used / used.sum(axis=1, keepdims=True).clip(1)  # over a row, which eliminates b
    normal = np.diag(used.sum(axis=0)) - means.T @ used
    fit = np.linalg.lstsq(normal, logs.sum(axis=0) - logs.sum(axis=1) @ means, rcond=1e-10)[0]
    return np.where(used.any(axis=0), np.exp(fit), np.inf)


def _good_actions(rows: Floats, offered: Bools, regrets: Floats) -> Ints:
    """Where branch and bound starts in a layer: the best of Q's fit and some random thetas."""
    width, targets = rows.shape[-1], regrets[:, None] - regrets[..., None]
    fit = np.linalg.lstsq(rows.reshape(-1, width), targets.ravel())[0]
    thetas = np.array([fit, *np.random.default_rng(0).standard_normal((64, width))])
    thetas /= abs(thetas).max(axis=-1, keepdims=True) + 1e-300
    wins = (rows @ thetas.T >= MARGIN * abs(rows).sum(axis=-1, keepdims=True)).all(axis=2)
    costs = np.where(wins & offered[..., None], regrets[..., None], np.inf)  # (S, A, thetas)
    return np.asarray(costs[..., costs.min(axis=1).sum(axis=0).argmin()].argmin(axis=1))
