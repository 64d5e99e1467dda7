"""The program of `optmdp.models.estom.step` for one policy, in Pyomo and in CVXPY.

Witnesses are in coordinates where |xi_f - fit_f|^2 is the left side of (9), ridge included, times
sigma^2. `phi` holds some pairs' features in those coordinates, and `mean` is m.

The variable is xi itself. With xi - fit, a clip that nearly binds would have a bound near 0, and
HiGHS takes any value under 1e-4 at its first vertex for 0.
"""

from collections.abc import Callable
from math import ceil, log
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.models.contract import Outcome, Program, SolveProgram
from optmdp.models.estom.optimality import recover
from optmdp.models.estom.step import LayerProgram, Multipliers, Taken

if TYPE_CHECKING:
    import cvxpy as cp

_Point = tuple[Floats, Floats]  # one policy's mu (S,) and z (d, F)


def in_pyomo(states: int, functions: int, pairs: int, dimension: int) -> Any:
    import pyomo.environ as pyo

    model = pyo.ConcreteModel("estom")
    state, function, pair, axis = map(range, (states, functions, pairs, dimension))
    for name, sets in {
        "guess": [state],
        "real": [state],  # 0 for padding
        "value": [state, function],  # f(s')
        "zeta": [function],
        "mean": [axis],
        "phi": [pair, axis],
        "fit": [axis, function],
    }.items():
        model.add_component(name, pyo.Param(*sets, mutable=True, initialize=0.0))
    model.mu = pyo.Var(state, domain=pyo.NonNegativeReals)
    model.xi = pyo.Var(axis, function)
    model.miss = pyo.Var(function, bounds=lambda m, f: (-m.zeta[f], m.zeta[f]))

    def flow(m: Any, f: int) -> Any:
        arriving = sum(m.mu[s] * m.value[s, f] for s in state)
        predicted = sum(m.mean[i] * m.xi[i, f] for i in axis)
        return arriving - predicted == m.miss[f]

    def clip(m: Any, p: int, f: int) -> Any:
        return -1, sum(m.phi[p, i] * m.xi[i, f] for i in axis), 1

    model.distribution_7 = pyo.Constraint(expr=pyo.sum_product(model.real, model.mu) == 1)
    model.flow_8 = pyo.Constraint(function, rule=flow)
    model.clip_8 = pyo.Constraint(pair, function, rule=clip)
    excess_9 = sum((model.xi[i, f] - model.fit[i, f]) ** 2 for i in axis for f in function)
    ridge = sum((model.mu[s] - model.guess[s]) ** 2 for s in state)
    ridge += sum(miss**2 for miss in model.miss.values())
    model.objective = pyo.Objective(expr=excess_9 + ridge)
    return model


def in_cvxpy(states: int, functions: int, pairs: int, dimension: int) -> "cp.Problem":
    import cvxpy as cp

    guess, real = cp.Parameter(states, "guess"), cp.Parameter(states, "real")
    value, zeta = cp.Parameter((states, functions), "value"), cp.Parameter(functions, "zeta")
    mean, fit = cp.Parameter(dimension, "mean"), cp.Parameter((dimension, functions), "fit")
    mu, miss = cp.Variable(states, "mu", nonneg=True), cp.Variable(functions, "miss")
    xi = cp.Variable((dimension, functions), "xi")

    distribution_7 = [real @ mu == 1]
    flow_8 = [mu @ value - mean @ xi == miss, -zeta <= miss, miss <= zeta]
    if pairs:
        phi = cp.Parameter((pairs, dimension), "phi")
        flow_8 += [phi @ xi >= -1, phi @ xi <= 1]  # so that the clip changes nothing
    excess_9 = cp.sum_squares(xi - fit)
    ridge = cp.sum_squares(mu - guess) + cp.sum_squares(miss)
    return cp.Problem(cp.Minimize(excess_9 + ridge), distribution_7 + flow_8)


def solve_step(
    step: LayerProgram, formulate: Callable[..., Any], solve: SolveProgram
) -> Taken | None:
    """Solve each policy's program in turn."""
    mu, z, hints = np.empty(step.guess.shape), np.empty(step.fits.shape), []
    for n in range(len(mu)):
        one = _OnePolicy(step.only(n), formulate)
        if (point := solve.refine(one.program, one.read, one.gap)) is None:
            return None
        (mu[n], z[n]), (nu, y, clips) = point, one.multipliers
        hints.append((nu, y, np.c_[np.full(len(clips), n), clips[:, 1:]]))
    return Taken(mu, z, Multipliers(*map(np.concatenate, zip(*hints, strict=True))))


class _OnePolicy:
    """Constraint generation: few clips bind, so a pair's is stated once a witness has passed it."""

    def __init__(self, step: LayerProgram, formulate: Callable[..., Any]) -> None:
        self.step, self.formulate, allowed = step, formulate, step.allowed[0]
        self.states = np.argsort(~allowed, kind="stable")[: _padded(allowed.sum())]
        self.real, self.watched, self.rounds = allowed[self.states], np.zeros(0, int), 0
        self.multipliers, self.optimum, _ = recover(step)  # for the gap, never for the answer

    def program(self, around: _Point | None) -> Program:
        step, before = self.step, len(self.watched)
        heights = self._heights(step.fits[0] if around is None else around[1])
        heights[self.watched] = np.inf
        self.watched = np.argsort(-heights, kind="stable")[: _padded((heights > 1 + 1e-9).sum())]
        rows, self.basis = step.span(self.watched)
        if self.rounds and len(self.watched) == before:
            # The same program again. HiGHS's active-set method can stop at a vertex that is not
            # optimal, and in another basis it takes another path.
            normal = np.random.default_rng(self.rounds).normal(size=self.basis.shape[1:] * 2)
            self.basis = self.basis @ np.linalg.qr(normal).Q
        self.rounds += 1
        self.fit = np.linalg.pinv(self.basis) @ step.fits[0]
        parameters = {
            "guess": np.where(self.real, step.guess[0, self.states], 1),
            "real": self.real,
            "value": step.values[0, self.states] * self.real[:, None],
            "zeta": step.allowances[0],
            "mean": rows[0] @ self.basis,
            "phi": rows[1:] @ self.basis,
            "fit": self.fit,
        }
        shape = len(self.states), self.fit.shape[1], len(self.watched), len(self.fit)
        return Program(self.formulate, shape, parameters)

    def read(self, outcome: Outcome, around: _Point | None) -> _Point:
        mu = np.zeros(self.step.guess.shape[1])
        mu[self.states] = outcome.values["mu"].clip(0) * self.real
        z = self.step.fits[0] + self.basis @ (outcome.values["xi"] - self.fit)
        return mu / (mu.sum() or 1), z

    def gap(self, point: _Point) -> float:
        """The L1 distance from the optimum, or the violation of (8) if that is more."""
        (mu, z), step = point, self.step
        flow = abs(mu @ step.values[0] - step.mean[0] @ z) - step.allowances[0]
        violation = flow.max(initial=0) + (self._heights(z) - 1).max(initial=0)
        return float(max(abs(mu - self.optimum.occupancy).sum(), violation))

    def _heights(self, z: Floats) -> Floats:
        """max_f |phi' xi_f| for each pair."""
        return np.asarray(abs(self.step.regression.phi.transpose_times(z.T.copy())).max(axis=0))


def _padded(size: int) -> int:
    """The next of 0, 4, 16, 64 and so on, so that few shapes need compiling."""
    return size and int(4 ** max(ceil(log(size, 4) - 1e-9), 1))
