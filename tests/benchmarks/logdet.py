"""The logdet step and the optimal design, beside the scripts that one would write without them.

Our times include building the model and certifying the answer.
"""

import os
import time
import warnings
from importlib.util import find_spec
from unittest import mock

import cvxpy as cp
import numba
import numpy as np

from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import solve
from tests.benchmarks.harness import Row, seconds

SIZES = [(4, 8), (8, 16), (16, 64)]
BATCH = 1000


def states(dimension, actions, size, rng):
    """Simplex features, and a loss less a bonus, with eta set so that costs spread by about 10."""
    features = rng.dirichlet(np.ones(dimension), (size, actions))
    bonus = rng.normal(size=(dimension, dimension))
    loss = np.zeros((dimension + 1, dimension + 1))
    loss[:-1, :-1] = -bonus @ bonus.T / dimension
    loss[-1, :-1] = loss[:-1, -1] = rng.normal(size=dimension) / 2
    return features, loss, 10 / np.ptp(costs_of(features, loss), axis=-1).mean()


def lift(features):
    return np.concatenate([features, np.ones((*features.shape[:-1], 1))], axis=-1)


def costs_of(features, loss):
    z = lift(features)
    return np.vecdot(z @ loss, z)


def on_span(points):
    basis, singular, _ = np.linalg.svd(points, full_matrices=False)
    return basis[:, singular > 1e-10 * singular[0]] * np.sqrt(len(points))


def plain_cvxpy(points, costs, A_ub=None, b_ub=None, regulariser=LogdetStep.regulariser):
    """Span-reduced, built for each solve, on Clarabel at its defaults, and not certified."""
    z = on_span(points)
    p = cp.Variable(len(z), nonneg=True)
    outer = np.einsum("ai,aj->ija", z, z).reshape(-1, len(z))
    covariance = cp.reshape(outer @ p, (z.shape[1],) * 2, order="C")
    objective = (costs - costs.min()) @ p + regulariser(p, cp.log_det(covariance))
    limits = [] if A_ub is None else [A_ub @ p <= b_ub]
    cp.Problem(cp.Minimize(objective), [cp.sum(p) == 1, *limits]).solve("CLARABEL")
    return p.value


def conditioned_cvxpy(points, costs, solver):
    """The same script with our conditioning, solver settings and certificate."""
    z, c = on_span(points), costs - costs.min()
    rank = z.shape[1]
    scale = 1 / (c + rank) / np.sum(1 / (c + rank))
    white = np.linalg.qr(z * np.sqrt(scale)[:, None])[0]
    q = cp.Variable(len(z), nonneg=True)
    outer = np.einsum("ai,aj->ija", white, white).reshape(-1, len(z))
    log_det = cp.log_det(cp.reshape(outer @ q, (rank, rank), order="C"))
    objective = (c * scale * (1 - 1e-4 / (4 * rank))) @ q - log_det
    tolerances = {
        "scs": dict.fromkeys(["eps_abs", "eps_rel"], 1e-7) | {"scale": 1.0, "alpha": 1.8},
        "clarabel": dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
        | {"equilibrate_enable": False, "iterative_refinement_enable": False},
    }
    cp.Problem(cp.Minimize(objective), [scale @ q == 1]).solve(solver.upper(), **tolerances[solver])
    p = scale * q.value / (scale @ q.value)
    leverages = np.vecdot(z @ np.linalg.inv((z.T * p) @ z), z)
    return p, (leverages - c).max() - (rank - c @ p)


def picos_design(points):
    """PICOS on CVXOPT. It cannot state the step: that needs an exponential cone as well."""
    import picos

    weights, root = picos.RealVariable("w", len(points), lower=0), picos.RealVariable("root")
    outer = picos.Constant(np.einsum("ai,aj->ija", points, points).reshape(-1, len(points)))
    information = (outer * weights).reshaped((points.shape[1],) * 2)
    problem = picos.Problem()
    problem.add_list_of_constraints([picos.sum(weights) == 1, picos.DetRootN(information) >= root])
    problem.maximize = root
    problem.solve(solver="cvxopt")
    return np.ravel(weights.value)


def wolfe_atwood(points, tolerance=1e-9):
    """Frank-Wolfe with away steps, rank-one updates, a greedy start and screening."""
    x, rank = np.linalg.qr(points)[0], points.shape[1]
    weights, residuals = np.zeros(len(x)), x.copy()
    for _ in range(rank):
        pick = np.vecdot(residuals, residuals).argmax()
        weights[pick] = 1 / rank
        unit = residuals[pick] / np.linalg.norm(residuals[pick])
        residuals -= np.outer(residuals @ unit, unit)
    while True:
        inverse = np.linalg.inv((x[weights > 0].T * weights[weights > 0]) @ x[weights > 0])
        leverages = np.vecdot(x @ inverse, x)
        if (gap := leverages.max() - rank) <= tolerance:
            return weights[weights > 0]
        useless = rank * (1 + gap / 2 - np.sqrt(gap * (4 + gap - 4 / rank)) / 2)
        keep = (leverages >= useless) | (weights > 0)
        x, weights, leverages = x[keep], weights[keep], leverages[keep]
        for _ in range(100):
            best, worst = leverages.argmax(), np.where(weights > 0, leverages, np.inf).argmin()
            i = best if leverages[best] - rank >= rank - leverages[worst] else worst
            step = (leverages[i] - rank) / ((rank - 1) * leverages[i])
            step = max(step, -weights[i])
            direction = inverse @ x[i]
            shrink = step / (1 + step * leverages[i])
            inverse = (1 + step) * (inverse - shrink * direction[:, None] * direction)
            leverages = (1 + step) * (leverages - shrink * (x @ direction) ** 2)
            weights[i] += step
            weights /= 1 + step


def each(script, points, costs, *arguments):
    """A script's mean time over some states, after one call that loads what it needs."""
    script(points[0], costs[0], *arguments)
    pairs = list(zip(points, costs, strict=True))
    return seconds(lambda: [script(*pair, *arguments) for pair in pairs], 2) / len(pairs)


def step_rows(dimension, actions, rng):
    size = f"(d, A) = ({dimension}, {actions})"
    features, loss, eta = states(dimension, actions, BATCH, rng)
    points, costs = lift(features), eta * costs_of(features, loss)
    plain = each(plain_cvxpy, points[:8], costs[:8])

    step = LogdetStep(features, loss, eta)
    last = solve(step).x
    cold = seconds(lambda: solve(LogdetStep(features, loss, eta)), 7) / BATCH
    yield Row(f"native step, cold, {size}", "CVXPY on Clarabel", cold, plain, 300)
    drift = features @ rng.normal(size=dimension)
    moved = costs + 0.1 * drift / np.ptp(drift, axis=-1, keepdims=True)
    warm = seconds(lambda: solve(step.with_costs(moved), warm_start=last), 7) / BATCH
    yield Row(f"native step, warm, {size}", "CVXPY on Clarabel", warm, plain, 1000)
    if actions > 16:
        return
    alone = seconds(lambda: [solve(LogdetStep(one, loss, eta)) for one in features[:100]]) / 100
    yield Row(f"native step, one state a call, {size}", "CVXPY on Clarabel", alone, plain)
    for solver in ("scs", "clarabel"):
        ours = theirs = np.inf
        for _ in range(4):  # in turns, so that a slow spell of the machine falls on both
            mine = seconds(lambda s=solver: solve(LogdetStep(features[:20], loss, eta), s), 2) / 20
            script = each(conditioned_cvxpy, points[:20], costs[:20], solver)
            ours, theirs = min(ours, mine), min(theirs, script)
        yield Row(f"{solver} step, {size}", "the same, built for each solve", ours, theirs, 1.5)


def design_rows(size, dimension, rng):
    job, points = f"design, {size:,} points in {dimension}-d", rng.normal(size=(size, dimension))
    ours = seconds(lambda: solve(OptimalDesign(points)), 7)
    yield Row(job, "NumPy Wolfe-Atwood", ours, seconds(lambda: wolfe_atwood(points)), 10)
    if size < 5000:
        theirs = seconds(lambda: plain_cvxpy(points, np.zeros(size)), 1)
        yield Row(job, "CVXPY on Clarabel", ours, theirs, 300)


def picos_row(rng):
    points = rng.normal(size=(500, 8))
    ours, theirs = (
        seconds(lambda: solve(OptimalDesign(points))),
        seconds(lambda: picos_design(points), 2),
    )
    return Row("design, 500 points in 8-d", "PICOS on CVXOPT", ours, theirs, 2)


def thread_row(rng):
    step = LogdetStep(*states(8, 16, 20_000, rng))
    two = seconds(lambda: solve(step), 5, time.perf_counter)
    with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        one = seconds(lambda: solve(step), 5, time.perf_counter)
    return Row("20,000 steps on two threads", "one thread", two, one, 1.7)


def rows():
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(), mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        warnings.simplefilter("ignore")  # the scripts' "solution may be inaccurate"
        for dimension, actions in SIZES:
            yield from step_rows(dimension, actions, rng)
        yield from design_rows(4096, 12, rng)
        yield from design_rows(10_000, 30, rng)
        if find_spec("picos"):
            yield picos_row(rng)
    if (os.cpu_count() or 1) > 1:
        with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 2):
            yield thread_row(rng)
