"""Compiled variants and linear constraints, beside the built-in step, CVXPY and JAX.

Our times include stating the model and certifying the answer, to a gap of 1e-9.
"""

import warnings
from unittest import mock

import cvxpy as cp
import numba
import numpy as np
from scipy.sparse import eye_array

import optmdp
from optmdp.learners.logdet_ftrl import LogdetFTRL
from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import solve
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.logdet import BATCH, SIZES, each, lift, plain_cvxpy
from tests.benchmarks.logdet_jax import JAX

# Each is added to -log det, and has its twin in jax_newton.py.
TERMS = {
    "Tsallis 2/3": lambda p: -3 * cp.sum(p ** (2 / 3)),
    "entropy to a prior": lambda p: 4 * cp.sum(cp.rel_entr(p, 1 / np.arange(1, p.size + 1))),
    "cubes and a barrier": lambda p: cp.sum(20 * p**3 - cp.log(p + 0.01) / 2),
}
RUNS = {
    "Tsallis": lambda p, log_det: -2 * cp.sum(cp.sqrt(p)),
    "hybrid": lambda p, log_det: -log_det - cp.sum(cp.entr(p)),
}


def variant(**hooks):
    return type("Variant", (LogdetStep,), {key: staticmethod(hook) for key, hook in hooks.items()})


def per_state(kind, features, costs):
    return seconds(lambda: solve(kind.from_costs(features, costs), "native"), 7) / len(costs)


def step_rows(dimension, actions, rng):
    features, costs = (
        rng.normal(size=(BATCH, actions, dimension)),
        10 * rng.random((BATCH, actions)),
    )
    size, built_in = f"({dimension}, {actions})", per_state(LogdetStep, features, costs)
    for name, term in TERMS.items():
        kind = variant(regulariser=lambda p, log_det, term=term: term(p) - log_det)
        job, ours = f"log det and {name}, {size}", per_state(kind, features, costs)
        yield Row(job, "the built-in step", ours, built_in, 1 / 30)
        script = each(plain_cvxpy, lift(features[:4]), costs[:4], None, None, kind.regulariser)
        yield Row(job, "CVXPY on Clarabel", ours, script)
        data = {"features": features, "costs": costs, "accuracy": 1e-9, "chunks": [8, 50, BATCH]}
        theirs = JAX.call("jax_newton.py", term=name, **data)
        assert kind.from_costs(features, costs).certify(theirs["p"]).gap < 1.01e-9
        yield Row(job, "JAX", ours, theirs["seconds"] / BATCH, 2)

    floors = {"constraints": lambda p, available: [p >= 0.2 / actions * available]}
    floored = per_state(variant(**floors, regulariser=kind.regulariser), features, costs)
    yield Row(f"the last with floors, {size}", "without them", floored, ours, 1)
    floored = per_state(variant(**floors), features, costs)
    yield Row(f"the built-in step with floors, {size}", "without them", floored, built_in, 1)


def run_rows():
    def run(step):
        return seconds(
            lambda: optmdp.run("random", learner=LogdetFTRL(step=step), episodes=100_000)
        )

    for name, regulariser in RUNS.items():
        job = f"1e5 episodes of `random` with a {name} step"
        yield Row(
            job, "the built-in step", run(variant(regulariser=regulariser)), run(LogdetStep), 0.2
        )


def constrained_row(size, dimension, rng):
    """A budget and a quota, both of which bind."""
    points = rng.normal(size=(size, dimension))
    limits = {"A_ub": np.array([10 * rng.random(size), points[:, 0] > 0.5]), "b_ub": [3, 0.2]}
    ours = seconds(lambda: solve(OptimalDesign(points, **limits), "native"), 20)
    theirs = seconds(lambda: plain_cvxpy(points, np.zeros(size), **limits), 3 if size < 1000 else 1)
    job = f"design with two constraints, {size:,} points in {dimension}-d"
    return Row(job, "CVXPY on Clarabel", ours, theirs, 50)


def capped_row(dimension, cap, rng):
    points = rng.normal(size=(12_000, dimension))
    limits = {"A_ub": eye_array(12_000), "b_ub": np.full(12_000, cap)}
    ours = seconds(lambda: solve(OptimalDesign(points, **limits), "native"))
    return Row(f"12,000 weights in {dimension}-d, each at most {cap:g}", "2 s", ours, 2, 1)


def rows():
    rng = np.random.default_rng(1)
    with warnings.catch_warnings(), mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        warnings.simplefilter("ignore")  # the script's "solution may be inaccurate"
        for dimension, actions in SIZES:
            yield from step_rows(dimension, actions, rng)
        yield from run_rows()
        for size, dimension in (200, 5), (200, 10), (600, 9), (2000, 15), (10_000, 10):
            yield constrained_row(size, dimension, rng)
        for dimension, cap in (10, 0.01), (10, 0.0005), (30, 0.0005):
            yield capped_row(dimension, cap, rng)
