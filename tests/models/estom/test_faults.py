"""Faults planted in EstOM's kernel, and in the linear algebra that all backends share."""

import numpy as np
import pytest

from optmdp.linalg import columns, estom_qp
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.features import Features
from optmdp.models.estom import EstOM, Experience, TestFunctions, experience, model, step
from optmdp.models.least_squares import spectrum
from optmdp.solvers import solve
from optmdp.solvers.native import estom as native


def build(whitened=True, radius=None):
    """Data from a few pairs, and test functions at their clip, make the constraints bind."""
    rng, (S, A, d, F) = np.random.default_rng(1), (6, 2, 3, 4)
    phi = rng.dirichlet([0.5] * d, (2, S, A))
    rows = np.repeat(rng.integers([1, 2, A, S], size=(7, 4)), 20, axis=0)
    policies, start = rng.dirichlet([1] * A, (3, 2, S)), rng.dirichlet([1] * S)
    functions = TestFunctions(rng.choice([-1.0, 1.0], (F, d)), np.zeros((0, d, d)), whitened)
    return EstOM(Experience.of(phi, rows, start=start), policies, functions, radius)


def plant(monkeypatch, owner, name, wrap):
    """Call `wrap` in the place of an attribute, with that as its first argument."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **options: wrap(original, *args, **options))


def changed_input(position, change):
    """The kernel solves another program exactly, and gives that program's multipliers."""
    return lambda kernel, *xs: kernel(*xs[:position], change(xs[position]), *xs[position + 1 :])


def shrink_largest(array):
    array = np.array(array)
    array[abs(array) == abs(array).max(initial=0)] *= 0.99
    return array


def result(change=shrink_largest):
    return lambda function, *args, **options: change(function(*args, **options))


KERNEL = {
    "the clip is ignored": changed_input(0, lambda slabs: (0 * slabs[0], slabs[1])),
    "the clip is too tight": changed_input(0, lambda slabs: (1.01 * slabs[0], slabs[1])),
    "the mean is off": changed_input(1, shrink_largest),
    "the guess is off": changed_input(2, shrink_largest),
    "mass may go anywhere": changed_input(3, np.ones_like),
    "a value is off": changed_input(4, lambda values: values * [0.99, 1, 1, 1]),
    "the fits are shrunk": changed_input(5, lambda fits: 0.9 * fits),
    "(8) is loose": changed_input(6, lambda zeta: zeta + 0.01),
    "the states are shifted": result(lambda x: (np.roll(x[0], 1, axis=1), *x[1:])),
    "the witnesses are shrunk": result(lambda x: (x[0], 0.9 * x[1], x[2])),
}


@pytest.mark.parametrize("fault", KERNEL)
def test_a_fault_in_the_kernel_is_caught_by_its_size(monkeypatch, fault):
    right = solve(build(), "highs", 1e-6).x.occupancy
    plant(monkeypatch, native, "nearest_matched", KERNEL[fault])
    wrong = solve(build(), "native", 1e-6, throw=False)
    assert wrong.status == "inaccurate"
    distance = abs(wrong.x.occupancy - right).sum(axis=-1).max()
    assert wrong.certificate.details["distance"] == pytest.approx(distance, abs=1e-6)


@pytest.mark.parametrize("solver", ["highs", "clarabel", "scs", "scip"])
def test_other_backends_and_the_certificate_never_call_the_kernel(monkeypatch, solver):
    for owner in native, step, estom_qp:
        monkeypatch.setattr(owner, "nearest_matched", None)
    assert solve(build(), solver).status == "optimal"
    tiny = build().take(np.array([0]))  # which has the joint form too
    uniform = tiny.estimate(np.full((1, 2, 6), 1 / 6), np.zeros((1, 1, 3, 4)))
    assert tiny.certify(uniform).gap > 0.1


def _lose_a_direction(whitened):
    matrices = whitened.matrices * [1, 1, 0]
    features = FeatureMap(np.eye(3)[None] * [1, 1, 0])(whitened.features)
    return whitened._replace(features=features, matrices=matrices)


def _spoil_the_sum(add, vectors, column, rows):
    add(vectors, 0.99 * column, rows)


SHARED = {
    "whitening loses a direction": (experience, "_whiten", result(_lose_a_direction)),
    "the whitened features": (
        FeatureMap,
        "_image",
        lambda f, m, *xs: f(FeatureMap(0.99 * m.matrices), *xs),
    ),
    "a Gram matrix": (Features, "gram", result()),
    "the fit of a constant": (Features, "fit", result()),
    "the root of Lambda": (experience, "block_power", result()),
    "the layers' block products": (experience, "block_product", result()),
    "the steps' block products": (step, "block_product", result()),
    "mapped columns": (
        columns.Columns,
        "mapped",
        result(lambda c: c._replace(values=shrink_largest(c.values))),
    ),
    "the mean features": (columns, "_times", result()),
    "the regression's fits": (columns, "_times_each", result()),
    "the regression's weights": (columns, "_transpose_times", result()),
    "the ridge": (step, "add_outer", _spoil_the_sum),
    "the test functions' values": (model, "averaged", result()),
    "the means in (8)": (step.LayerProgram, "means", result()),
    "the clipped means in (8)": (step, "clipped_means", result()),
    "the eigenvalues of G": (
        spectrum.Spectrum,
        "of",
        result(lambda s: s._replace(values=shrink_largest(s.values))),
    ),
}


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("fault", SHARED)
def test_a_fault_in_shared_linear_algebra_is_caught(monkeypatch, fault, solver):
    plant(monkeypatch, *SHARED[fault])
    assert solve(build(), solver, throw=False).status == "inaccurate"


@pytest.mark.parametrize("shift", [0, 0.5, 100])
def test_a_fault_in_the_minimum_of_9_cannot_hide_an_excess(monkeypatch, shift):
    answer = solve(build(whitened=False), "native").x
    excess = answer.model.check(answer).excess
    plant(monkeypatch, spectrum, "in_ball", result(lambda x: (0 * x[0], 0 * x[1] + shift)))
    assert (answer.model.check(answer).excess >= excess - 1e-12).all()
