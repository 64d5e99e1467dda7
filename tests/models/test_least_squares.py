from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optmdp.errors import InputError, SolveError
from optmdp.models import BallLeastSquares
from optmdp.models.estom import EstOM, Experience, TestFunctions
from optmdp.models.least_squares import model as module
from optmdp.models.least_squares import spectrum
from optmdp.solvers import solve
from tests.models.rational import exact


@pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])
def test_known_answers_inside_and_on_the_ball(solver):
    model = BallLeastSquares.of(np.eye(2), [[0.3, 0.4], [3, 4], [0, 0]], radius=1)
    expected = np.array([[0.3, 0.4], [0.6, 0.8], [0, 0]])
    assert solve(model, solver).x == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 6), st.sampled_from([1e-4, 1, 1e4]))
def test_the_kernel_equals_the_formulation(seed, samples, dimension, scale):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(samples, dimension)) * rng.choice([1e-2, 1], dimension)
    model = BallLeastSquares.of(scale * features, scale * rng.normal(size=samples))
    native, conic = solve(model, "native"), solve(model, "clarabel")
    assert native.objective == pytest.approx(conic.objective, abs=1e-5 * scale**2)


def ridge(gram, moments, shift):
    """(G + shift)^-1 b in exact arithmetic, or None if G + shift is not positive definite."""
    table = np.c_[gram + shift * exact(np.eye(len(gram))), moments]
    for i in range(len(gram)):
        if table[i, i] <= 0:
            return None
        table[i] /= table[i, i]
        others = np.arange(len(gram)) != i
        table[others] -= np.outer(table[others, i], table[i])
    return table[:, -1]


def exact_excess(gram, moments, radius, xi):
    """An upper bound on xi's objective less the least, by duality, and tight up to a bisection."""
    xi, square = exact(xi), Fraction(radius) ** 2
    low, high = 1e-60, 1e60
    for _ in range(62):
        shift = low * (high / low) ** 0.5
        best = ridge(gram, moments, Fraction(shift))
        low, high = (shift, high) if best is None or best @ best > square else (low, shift)
    bound = -moments @ ridge(gram, moments, Fraction(high)) - Fraction(high) * square
    return float(xi @ gram @ xi - 2 * moments @ xi - bound)


def sums(features, targets):
    return exact(features).T @ exact(features), exact(targets) @ exact(features)


@pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])
@pytest.mark.parametrize("large", ["time", "income"])
def test_a_flag_is_found_beside_a_large_column(solver, large):
    rng = np.random.default_rng(0)
    flag = rng.integers(0, 2, 40)
    columns = {
        "time": np.c_[1.7e9 + 60 * np.arange(40), flag, np.ones(40)],
        "income": np.c_[rng.normal(5e4, 2e4, 40), flag, rng.uniform(20, 70, 40)],
    }[large]
    from_gram = BallLeastSquares(columns.T @ columns, 0.8 * flag @ columns)
    for model in [BallLeastSquares.of(columns, 0.8 * flag), from_gram]:
        assert ((columns @ solve(model, solver).x - 0.8 * flag) ** 2).sum() < 1e-4
        assert model.certify(np.zeros(3)).gap == pytest.approx(0.64 * flag.sum())


@pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])
def test_incomes_are_fitted_on_every_backend(solver):
    rng = np.random.default_rng(0)
    for radius in [None, 1e2, 1e3, 1e4, 1e6] * 4:
        age, flag, time = rng.integers([20, 0, 1.7e9], [70, 2, 1.73e9], (1000, 3)).T
        incomes = 10 * rng.normal(3e4 + 800 * age + 5000 * flag, 9000)
        model = BallLeastSquares.of(np.c_[np.ones(1000), time, age, 1 - flag], incomes, radius)
        assert solve(model, solver).status == "optimal"


@pytest.mark.parametrize("seed", range(4))
def test_a_constant_beside_all_its_dummies_adds_no_direction(seed):
    rng = np.random.default_rng(seed)
    dummies, targets = np.eye(2)[rng.integers(2, size=20_000)], rng.normal(5e4, 1e4, 20_000)
    features = np.c_[np.ones(20_000), dummies]
    shortest = np.linalg.lstsq(features, targets, rcond=1e-10)[0]
    assert solve(BallLeastSquares.of(features, targets, 1e9), "native").x == pytest.approx(shortest)


def awkward(seed):
    """Mixed units, with near-dependence, duplicates, a narrow type or a penalty of 1e10."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rng.integers(3, 12), rng.integers(2, 5)))
    targets = rng.normal(size=len(features)) * rng.choice([1e-6, 1, 1e3])
    if seed % 6 == 0:
        features[:, 0] = features[:, 1] + 10.0 ** -rng.integers(3, 10) * features[:, 0]
    features *= 10.0 ** rng.integers(-6, 7, features.shape[1])
    if seed % 6 == 1:
        features = np.c_[features, features[:, 0]]
    if seed % 6 == 2:
        features = features.astype(np.float32)
    if seed % 6 == 3:
        features = rng.integers(-5, 6, features.shape) + rng.choice([0, 10**9], features.shape[1])
    if seed % 6 == 4:
        targets[0] = 1e10
    return features, targets, rng.choice([0.1, 1, 100])


@pytest.mark.parametrize(("solver", "seeds"), [("native", 90), ("clarabel", 18), ("scs", 6)])
def test_no_optimal_answer_is_wrong_and_native_finds_them_all(solver, seeds):
    for features, targets, radius in map(awkward, range(seeds)):
        model = BallLeastSquares.of(features, targets, radius)
        answer = solve(model, solver, throw=solver == "native")
        if answer.status == "optimal":
            allowed = answer.gap + 1e-9 + 2 * answer.certificate.details["rounding"][0]
            assert exact_excess(*sums(features, targets), radius, answer.x) <= allowed
            assert np.linalg.norm(answer.x) <= radius * (1 + 1e-9)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_a_gram_matrix_that_hides_a_direction_is_not_called_solved(solver):
    features, targets = np.c_[1.7e9 + np.arange(40.0), np.ones(40)], np.arange(40.0)
    model = BallLeastSquares(features.T @ features, targets @ features, 1e12)
    answer = solve(model, solver, throw=False)
    excess = exact_excess(exact(model.gram), exact(model.moments), 1e12, answer.x)
    assert answer.gap == pytest.approx(excess)
    with pytest.raises(SolveError, match="nearly dependent columns"):
        solve(model, solver)


@pytest.mark.parametrize("digits", range(0, 11))
def test_the_gap_holds_for_the_very_gram_matrix_given(digits):
    """Two columns agree to so many digits. Past eight, rounding makes G singular or indefinite."""
    rng = np.random.default_rng(digits)
    for radius in 0.1, 100, 1e6, 1e12:
        features, targets = rng.normal(size=(8, 3)), rng.normal(size=8) * 10
        features[:, 0] = features[:, 1] + 10.0**-digits * features[:, 0]
        features *= 10.0 ** rng.integers(-3, 4, 3)
        model = BallLeastSquares(features.T @ features, targets @ features, radius)
        answer = solve(model, "native", throw=False)
        excess = exact_excess(exact(model.gram), exact(model.moments), radius, answer.x)
        assert excess <= 1.001 * answer.gap + 2 * answer.certificate.details["rounding"][0]
        assert answer.status == "optimal" or (digits > 4 and excess > 1e-10)


def test_a_long_answer_earns_no_allowance_for_rounding():
    model = BallLeastSquares.of(np.full((1, 2), 1e4), [1], radius=1e12)
    assert model.certify(np.array([1e11, -1e11])).gap == pytest.approx(1)


def scaled(position, factor):
    """A fault that multiplies one of a function's results."""
    return lambda found: tuple(x * (factor if i == position else 1) for i, x in enumerate(found))


FAULTS = {
    "the answer is short": (spectrum, "in_ball", scaled(0, 0.99)),
    "a singular value is lost": (module, "graded_svd", scaled(1, np.array([1, 1, 0]))),
    "the left vectors are short": (module, "graded_svd", scaled(0, 0.9)),
    "a right vector is negated": (module, "graded_svd", scaled(2, np.array([1, -1, 1]))),
    "the root of G is off": (module, "root_of", scaled(0, np.array([1, 1.1, 1]))),
    "the triangle of QR is off": (module, "_triangular", scaled(0, np.array([1, 1.1, 1]))),
}


@pytest.mark.parametrize("radius", [0.5, 100])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught_and_spares_right_answers(monkeypatch, fault, radius):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(9, 3)), 10 * rng.normal(size=9)

    def build():
        if "root" in fault:
            return BallLeastSquares(features.T @ features, targets @ features, radius)
        return BallLeastSquares.of(features, targets, radius)

    right, (owner, name, spoil) = solve(build()).x, FAULTS[fault]
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: spoil(original(*arguments)))
    assert solve(build(), "native", "medium", throw=False).status == "inaccurate"
    assert build().certify(right).gap < 1e-9
    conic = solve(build(), "clarabel", throw=False)
    assert conic.status == ("optimal" if name == "in_ball" else "inaccurate")


@pytest.mark.parametrize("size", [0.05, 1])
def test_it_is_the_minimum_in_9(size):
    """Small features put the minimum on the sphere."""
    rng = np.random.default_rng(0)
    phi, rows = rng.dirichlet([1] * 3, (2, 4, 2)), rng.integers([1, 4, 2, 4], size=(30, 4))
    phi[0] *= size
    estom = EstOM(Experience.of(phi, rows), np.full((2, 4, 2), 0.5), TestFunctions.sample(3, 3, 2))
    f = estom.function_values(1)[0, rows[:, 3]].T
    least = solve(BallLeastSquares.of(phi[0, rows[:, 1], rows[:, 2]], f)).objective
    at_zero = estom.check(estom.estimate(np.full((2, 4), 0.25), np.zeros((1, 3, 4))))
    assert at_zero.excess[0, 0] == pytest.approx(-least)


def test_wrong_answers_fail():
    model = BallLeastSquares.of(np.eye(2), [3, 4], radius=1)
    for answer in [[0.8, 0.6], [3, 4], [np.nan, 0], [0.6]]:
        assert model.certify(np.array(answer)).gap > 1e-2


def test_a_radius_whose_square_overflows_is_refused():
    with pytest.raises(InputError, match="at most 1e100"):
        BallLeastSquares.of(np.eye(2), [3, 4], radius=1e200)


def test_statistics_of_no_data_set_are_refused():
    with pytest.raises(InputError, match="positive semidefinite"):
        BallLeastSquares([[1, 0], [0, -1]], [0, 0])
    with pytest.raises(InputError, match="leave the span"):
        BallLeastSquares([[1, 0], [0, 0]], [0, 1])
