"""Linear constraints on the step and the design."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse import eye_array

from optmdp import InputError, SolveError
from optmdp.comparison import Recording
from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import solve
from tests.models import rational

LINE = np.vander(np.linspace(-1, 1, 5), 2)
every_backend = pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])


@every_backend
@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_a_cap_and_a_quota_have_their_closed_form_and_prices(solver, unit):
    """-log p0 - log p1 - log p2, with p0 <= 0.1 and p1 = 0.6, over eta = 2."""
    limits = {"A_ub": [[unit, 0, 0], [0, 0, 1]], "b_ub": [0.1 * unit, 0.9]}
    step = LogdetStep(np.eye(3), np.zeros((4, 4)), 2, **limits, A_eq=[[0, 1, 0]], b_eq=[0.6])
    answer = solve(step, solver)
    details = answer.certificate.details
    assert answer.x == pytest.approx([0.1, 0.6, 0.3], abs=1e-5)
    assert details["prices_ub"] * [unit, 1] == pytest.approx([(10 - 1 / 0.3) / 2, 0], abs=1e-3)
    assert details["prices_eq"] == pytest.approx([(1 / 0.6 - 1 / 0.3) / 2], abs=1e-3)


def random_limits(rng, size):
    """Constraints that some distribution of full support meets, in awkward forms and units."""
    inside = rng.dirichlet(np.ones(size))
    upper = rng.normal(size=(rng.integers(1, 5), size)) * (rng.random((1, size)) < 0.8)
    upper = [upper, np.eye(size), -np.eye(size), np.vstack([upper, upper])][rng.integers(4)]
    equal = rng.integers(0, 2, (rng.integers(3), size)) * 1.0
    units = 10.0 ** rng.integers(-6, 7, (len(upper), 1))
    room = rng.choice([1e-3, 0.05], len(upper)) / size
    limits = {"A_ub": units * upper, "b_ub": units[:, 0] * (upper @ inside + room)}
    return limits | {"A_eq": equal, "b_eq": equal @ inside}


@pytest.mark.parametrize("seed", range(30))
def test_native_answers_and_prices_hold_in_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    size, dimension = rng.integers(3, 14), rng.integers(1, 5)
    features = rng.integers(-3, 4, (size, dimension)) * 10.0 ** rng.integers(-6, 7, dimension)
    costs, limits = rng.choice([0, 1, 100]) * rng.random(size), random_limits(rng, size)
    answer = solve(LogdetStep.from_costs(features, costs, **limits), "native")
    upper, equal = (answer.certificate.details[key] for key in ("prices_ub", "prices_eq"))
    over = limits["A_ub"] @ answer.x - limits["b_ub"]
    assert (over <= 1e-10 * abs(limits["A_ub"]).max(axis=1)).all()
    assert limits["A_eq"] @ answer.x == pytest.approx(limits["b_eq"], abs=1e-10)
    assert (upper >= 0).all()
    priced = costs + upper @ limits["A_ub"] + equal @ limits["A_eq"]
    assert rational.gap(np.c_[features, np.ones(size)], priced, answer.x) - upper @ over < 2e-9


@every_backend
def test_a_design_under_a_budget_equals_plain_cvxpy(solver):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3))
    prices, group = np.vecdot(points, points), points[:, 0] > 1
    design = OptimalDesign(points, A_ub=[prices], b_ub=[3], A_eq=[group], b_eq=[0.5])
    w = cp.Variable(200, nonneg=True)
    plain = cp.Problem(
        cp.Minimize(-cp.log_det(points.T @ cp.multiply(w[:, None], points))),
        [cp.sum(w) == 1, prices @ w <= 3, group @ w == 0.5],
    )
    assert solve(design, solver).objective == pytest.approx(plain.solve("CLARABEL"), abs=1e-4)


@every_backend
@pytest.mark.parametrize(
    ("limits", "weights"),
    [
        ({"A_eq": [[1, 0, 0, 0, 0]], "b_eq": [0]}, [0, 0.5, 0, 0, 0.5]),
        ({"A_ub": [[1, 0, 0, 0, 1]], "b_ub": [0]}, [0, 0.5, 0, 0.5, 0]),
        ({"A_ub": eye_array(5), "b_ub": np.full(5, 0.2)}, [0.2] * 5),
        ({"A_eq": np.ones((2, 5)), "b_eq": [1, 1]}, [0.5, 0, 0, 0, 0.5]),
    ],
    ids=["a weight of 0", "a budget of 0", "one feasible point", "the simplex again"],
)
def test_sets_without_an_interior(solver, limits, weights):
    assert solve(OptimalDesign(LINE, **limits), solver).x == pytest.approx(weights, abs=1e-3)


def test_caps_that_force_weight_onto_dear_actions():
    rng = np.random.default_rng(0)
    features, costs = rng.normal(size=(60, 2)), 1e4 * rng.permutation(60) / 60
    step = LogdetStep.from_costs(features, costs, A_ub=np.eye(60), b_ub=np.full(60, 0.02))
    assert solve(step, "native").x == pytest.approx(0.02 * (costs < np.sort(costs)[50]), abs=1e-8)


def test_a_huge_coefficient_hides_no_violation():
    design = OptimalDesign(LINE, A_ub=[[1, 0, 1e10, 0, 0]], b_ub=[0.2])
    assert design.certify([0.5, 0, 0, 0, 0.5]).gap > 1
    assert solve(design, "native").x[[0, 2]] == pytest.approx([0.2, 0], abs=1e-9)


@every_backend
@pytest.mark.parametrize("short", [0.1, 1e-3])
def test_an_impossible_set_is_infeasible_with_a_proof(solver, short):
    matrix, bounds = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 1, 1.0]]), np.array([0.5, 0.5 - short])
    design = OptimalDesign(LINE, A_ub=matrix, b_ub=bounds)
    answer = solve(design, solver, throw=False)
    proof = answer.certificate.details["proof"]
    assert answer.status == "infeasible"
    assert (proof >= 0).all()
    assert (proof @ matrix).min() > proof @ bounds
    with pytest.raises(SolveError, match="infeasible, since no distribution meets its constraints"):
        solve(design, solver)


@every_backend
def test_constraints_that_leave_the_points_singular_are_infeasible(solver):
    with pytest.raises(SolveError, match="infeasible, since its constraints leave too few points"):
        solve(OptimalDesign(LINE, A_eq=[[1, 0, 0, 0, 0]], b_eq=[1]), solver)


def test_a_batch_with_its_own_bounds_is_cut_saved_and_given_new_costs(tmp_path):
    caps = np.array([[0.1], [0.2], [0.9]])
    features, real = np.tile(LINE[:, :1], (3, 1, 1)), [1, 1, 1, 0, 1]
    step = LogdetStep.from_costs(features, np.zeros((3, 5)), real, A_ub=np.eye(5)[:1], b_ub=caps)
    Recording.of([step.take(np.array([1, 2]))]).save(tmp_path / "part.npz")
    part = Recording.load(tmp_path / "part.npz").solves[0].model
    assert solve(step).x[:, 0] == pytest.approx([0.1, 0.2, 0.5])
    assert solve(part.with_costs(np.zeros((2, 5)))).x[:, 0] == pytest.approx([0.2, 0.5])


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"A_ub": np.eye(5)}, "A_ub and b_ub go together"),
        ({"A_eq": np.eye(4), "b_eq": np.ones(4)}, r"A_eq has shape \(4, 4\): give \(m, 5\)"),
        ({"A_ub": np.eye(5), "b_ub": [1, 2]}, r"b_ub has shape \(2,\): give \(5,\)"),
        ({"A_ub": np.eye(5), "b_ub": [np.nan] * 5}, r"b_ub\[0\] is nan"),
    ],
)
def test_bad_constraints_are_named(limits, message):
    with pytest.raises(InputError, match=message):
        OptimalDesign(LINE, **limits)


@pytest.mark.parametrize(("kind", "sign"), [("ub", 1), ("eq", 1), ("eq", -1)])
def test_forbidden_actions_are_priced_without_a_linear_program(kind, sign, monkeypatch):
    monkeypatch.delattr("optmdp.models.logdet.certificate.prices.linear_program")
    rng = np.random.default_rng(0)
    features, costs = rng.normal(size=(40, 8, 3)), 10 * rng.random((40, 8))
    limits = {f"A_{kind}": [sign * (np.arange(8) >= 6)], f"b_{kind}": [0]}
    answer = solve(LogdetStep.from_costs(features, costs, **limits), "native")
    without = solve(LogdetStep.from_costs(features[:, :6], costs[:, :6]))
    assert answer.objective == pytest.approx(without.objective, abs=1e-8)


def test_sparse_rows_reach_a_conic_solver_sparse():
    points = np.random.default_rng(0).normal(size=(100, 3))
    pairs = np.kron(np.eye(50), np.ones(2))
    design = OptimalDesign(points, A_ub=pairs, b_ub=np.full(50, 0.05))
    assert design.formulation().param_dict["entries"].size == 100
    assert solve(design, "clarabel").objective == pytest.approx(solve(design).objective, abs=1e-4)
