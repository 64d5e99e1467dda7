"""Faults in what solves best-policy, policy-argmin and the projection never pass a certificate."""

import sys

import numpy as np
import pytest

from optmdp.linalg import argmin_margins, transitions
from optmdp.models import BestPolicy, PolicyArgmin
from optmdp.models.projection import flows
from optmdp.solvers import solve
from optmdp.solvers.native import projection
from tests.models.test_best_policy import exact_loss
from tests.models.test_projection import divergence, random_projection


@pytest.fixture
def plant(monkeypatch):
    """Replace a kernel by `fault(kernel, *arguments)` for all callers, which run uncompiled."""

    def planted(home, name, fault):
        target = getattr(home, name)
        original = getattr(target, "py_func", target)
        for module in [m for path, m in sys.modules.items() if path.startswith("optmdp.")]:
            for key, value in list(vars(module).items()):
                if value is target:
                    monkeypatch.setattr(module, key, lambda *given: fault(original, *given))
                elif type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
                    monkeypatch.setattr(module, key, value.py_func)

    with np.errstate(all="ignore"):
        yield planted


def mdp_arrays(seed):
    """Later losses are the larger, so that the future decides the best action."""
    rng = np.random.default_rng(seed)
    phi, psi = (
        np.eye(3)[rng.integers(3, size=(3, 4, 3))],
        rng.multinomial(2, [0.25] * 4, (2, 3)) / 2,
    )
    return phi, psi, np.full(4, 0.25), rng.random((3, 4, 3)) * [[[1]], [[4]], [[16]]]


@pytest.mark.parametrize(
    ("name", "fault", "kernel_alone"),
    [
        ("_backward", lambda f, *x: f(*x[:-1], 0 * x[-1]), True),  # ignores the future
        ("_pull", lambda f, mass, at, ends, v, total: f(mass, at, ends, v[::-1], total), True),
        ("_forward", lambda f, *x: f(*x)[:, ::-1], False),
        ("layer_of", lambda f, layers, h: layers[0], False),
    ],
)
def test_best_policy(plant, name, fault, kernel_alone):
    problems = [mdp_arrays(seed) for seed in range(8)]
    right = [solve(BestPolicy(*data), "highs").x for data in problems]
    plant(transitions, name, fault)
    caught = 0
    for data, plan in zip(problems, right, strict=True):
        least = float(exact_loss(*data))
        assert BestPolicy(*data).certify(plan).gap < 1e-12
        for solver in ["native", "highs"]:
            found = solve(BestPolicy(*data), solver, throw=kernel_alone and solver == "highs")
            caught += found.status != "optimal"
            if found.status == "optimal":
                assert exact_loss(*data, found.x.actions) == pytest.approx(least)
                assert found.objective == pytest.approx(least)
                assert found.x.occupancy == pytest.approx(plan.occupancy)
    assert caught >= 4


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("_least", lambda f, phi, at, real, thetas: f(phi, at, real | True, thetas)),
        ("_least", lambda f, phi, *x: 3 - f(phi[:, :, ::-1], x[0], x[1][..., ::-1], x[2])),
        ("_compare", lambda f, phi, *x: f(phi[..., :-1], *x)),
        ("_compare", lambda f, *x: (f(*x)[0], 0.5, f(*x)[2])),
        ("_compare", lambda f, *x: (*f(*x)[:2], False)),
    ],
    ids=["missing actions", "last tie", "a column short", "wide ties", "all equal"],
)
def test_policy_argmin(plant, name, fault):
    rng = np.random.default_rng(0)
    features, theta = rng.normal(size=(30, 4, 3)), rng.normal(size=3)
    features[:, 2], available = features[:, 1], np.arange(4) != rng.integers(4, size=(30, 1))
    features[~available] = 0
    right = np.where(available, (features * theta).sum(axis=-1), np.inf).argmin(axis=1)
    model = PolicyArgmin(features, theta, available=available)
    plant(argmin_margins, name, fault)
    found = solve(model, "native", throw=False)
    assert not np.array_equal(found.x.actions, right)
    assert found.status == "inaccurate"
    assert np.array_equal(solve(model, "highs").x.actions, right)


@pytest.mark.parametrize(
    ("home", "name", "fault"),
    [
        (projection, "_tilt", lambda f, weights, *x: f(weights**0.9, *x)),
        (projection, "_tilt", lambda f, *x: f(*x) + np.array([0, 0.2])),
        (projection, "_tilt", lambda f, w, lower, *x: f(w, 0 * lower, *x)),
        (projection, "_evaluate", lambda f, *x: f(*x[:-1], 0 * x[-1])),
        (projection, "_jacobian", lambda f, *x: 1e3 * f(*x)),
        (flows, "flow", lambda f, policy, *x: f(policy**2, *x)),
        (flows, "flow", lambda f, *x: 1.001 * f(*x)),
        (flows, "normalise", lambda f, *x: 1.1 * f(*x)),
        (flows, "normalise", lambda f, z, lower, upper: f(z, 0 * lower, upper)),
        (flows, "normalise", lambda f, *x: np.nan * f(*x)),
    ],
)
def test_the_projection(plant, monkeypatch, home, name, fault):
    model = random_projection(0)
    right = solve(model, "clarabel", 1e-7).x
    monkeypatch.setattr(projection, "_STEPS", 6)  # enough without a fault
    assert solve(model, "native", 1e-7).status == "optimal"
    plant(home, name, fault)
    assert solve(model, "native", 1e-7, throw=False).status == "inaccurate"
    if home is projection:
        assert solve(model, "clarabel").x == pytest.approx(right, abs=1e-3)


@pytest.mark.parametrize("factor", [0.5, 0.99, 1.01, 2, 1e9])
def test_wrong_multipliers_only_widen_the_projection_s_gap(plant, factor):
    model, other = random_projection(0), random_projection(0)
    other.weights *= np.random.default_rng(0).uniform(0.5, 2, other.weights.shape)
    best, feasible = solve(model, "clarabel", 1e-7).x, solve(other, "clarabel").x
    plant(flows, "normalise", lambda f, *x: factor * f(*x))
    for share in np.geomspace(1e-3, 1, 10):
        q = share * feasible + (1 - share) * best
        assert model.certify(q).gap >= divergence(q, model.weights) - divergence(
            best, model.weights
        )
