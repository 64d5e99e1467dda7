"""The program of `LayerProgram` for one policy, in Pyomo and in CVXPY.

A witness is its fit plus a move, in units of sigma Lambda^(1/2), so the program's scale is the same
for any number of samples. Row 0 of `fit` and `slope` gives m' xi, and the others phi(s, a)' xi.
"""

from collections.abc import Callable
from math import ceil, log
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.models.contract import Program, SolveProgram
from optmdp.models.estom.step import LayerProgram, Taken

if TYPE_CHECKING:
    import cvxpy as cp


def in_pyomo(states: int, functions: int, pairs: int, dimension: int) -> Any:
    import pyomo.environ as pyo

    model = pyo.ConcreteModel("estom")
    state, function, axis, row = range(states), range(functions), range(dimension), range(pairs + 1)
    for name, sets in {
        "guess": [state],
        "real": [state],  # 0 for padding
        "value": [state, function],  # f(s')
        "zeta": [function],
        "fit": [row, function],
        "slope": [row, axis],
    }.items():
        model.add_component(name, pyo.Param(*sets, mutable=True, initialize=0.0))
    model.mu = pyo.Var(state, domain=pyo.NonNegativeReals)
    model.move = pyo.Var(axis, function)
    model.miss = pyo.Var(function, bounds=lambda m, f: (-m.zeta[f], m.zeta[f]))

    def moved(m: Any, p: int, f: int) -> Any:
        return sum(m.slope[p, i] * m.move[i, f] for i in axis)

    def flow(m: Any, f: int) -> Any:
        arriving = sum(m.value[s, f] * m.mu[s] for s in state)
        return arriving - moved(m, 0, f) - m.miss[f] == m.fit[0, f]

    def clip(m: Any, p: int, f: int) -> Any:
        return -1 - m.fit[p, f], moved(m, p, f), 1 - m.fit[p, f]

    model.distribution_7 = pyo.Constraint(expr=pyo.sum_product(model.real, model.mu) == 1)
    model.flow_8 = pyo.Constraint(function, rule=flow)
    model.clip = pyo.Constraint(row[1:], function, rule=clip)
    excess_9 = sum(move**2 for move in model.move.values())
    ridge = sum((model.mu[s] - model.guess[s]) ** 2 for s in state)
    ridge += sum(miss**2 for miss in model.miss.values())
    model.objective = pyo.Objective(expr=excess_9 + ridge)
    return model


def in_cvxpy(states: int, functions: int, pairs: int, dimension: int) -> "cp.Problem":
    import cvxpy as cp

    guess, real = cp.Parameter(states, name="guess"), cp.Parameter(states, name="real")
    value, zeta = cp.Parameter((states, functions), "value"), cp.Parameter(functions, "zeta")
    fit = cp.Parameter((pairs + 1, functions), name="fit")
    slope = cp.Parameter((pairs + 1, dimension), name="slope")
    mu, miss = cp.Variable(states, nonneg=True, name="mu"), cp.Variable(functions, name="miss")
    move = cp.Variable((dimension, functions), name="move")

    predicted = fit + slope @ move
    distribution_7 = [real @ mu == 1]
    flow_8 = [mu @ value - predicted[0] == miss, -zeta <= miss, miss <= zeta]
    clip = [predicted[1:] >= -1, predicted[1:] <= 1] if pairs else []
    excess_9 = cp.sum_squares(move)
    ridge = cp.sum_squares(mu - guess) + cp.sum_squares(miss)
    return cp.Problem(cp.Minimize(excess_9 + ridge), distribution_7 + flow_8 + clip)


def take(
    step: LayerProgram, formulate: Callable[..., Any], solve: SolveProgram, accuracy: float
) -> Taken | None:
    """Solve each policy's step. A pair's clip is stated only once a witness has passed it."""
    mu, z, phi = np.zeros(step.guess.shape), step.fits.copy(), step.regression.phi
    for n in range(len(mu)):
        watched, solved = np.zeros(0, np.int64), False
        while True:
            heights = abs(phi.transpose_times(z[n].T.copy())).max(axis=0)
            heights[watched] = np.inf
            needed = int(np.count_nonzero(heights > 1 + accuracy / 100))
            if solved and needed == len(watched):
                break
            watched = np.argsort(-heights, kind="stable")[: _padded(needed)]
            tries = (_solve_one(step, n, watched, formulate, solve, turn) for turn in range(6))
            if (found := next(filter(None, tries), None)) is None:
                return None
            (mu[n], z[n]), solved = found, True
    return Taken(mu, z, np.zeros(step.allowances.shape))


def _solve_one(
    step: LayerProgram,
    n: int,
    watched: Ints,
    formulate: Callable[..., Any],
    solve: SolveProgram,
    turn: int,
) -> tuple[Floats, Floats] | None:
    """A witness moves only within the span of m and the watched features, however large d is.

    Each `turn` lists the states in another order and rotates that span's basis. HiGHS's active-set
    method now and then gives up on a program that it solves in other coordinates. Every other
    turn also spares the solver its own rescaling, on which Clarabel sometimes stalls.
    """
    rows = np.vstack([step.mean[n], step.regression.phi.dense(watched)])
    basis = np.linalg.qr(rows.T).Q / (np.linalg.norm(step.mean[n]) or 1)
    allowed = step.allowed[n]
    states = np.argsort(~allowed, kind="stable")[: _padded(allowed.sum())]
    if turn:
        rng = np.random.default_rng(turn)
        rotation = np.linalg.qr(rng.standard_normal(basis.shape[1:] * 2)).Q
        states, basis = rng.permutation(states), basis @ rotation
    real = allowed[states]
    parameters = {
        "guess": np.where(real, step.guess[n, states], 1),
        "real": real,
        "value": step.values[n, states] * real[:, None],
        "zeta": step.allowances[n],
        "fit": rows @ step.fits[n],
        "slope": rows @ basis,
    }
    shape = len(states), step.values.shape[2], len(watched), basis.shape[1]
    values = solve(Program(formulate, shape, parameters, balanced=turn % 2 == 1)).values
    if not values:
        return None
    mu = np.zeros(len(allowed))
    mu[states] = values["mu"].clip(0) * real
    return mu / (mu.sum() or 1), step.fits[n] + basis @ values["move"]


def _padded(size: int) -> int:
    """The next of 0, 4, 16, 64 and so on, so that few shapes need compiling."""
    return size and int(4 ** max(ceil(log(size, 4) - 1e-9), 1))
