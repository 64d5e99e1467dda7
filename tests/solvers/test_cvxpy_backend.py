"""Faults that users of CVXPY have reported, none of which may get through."""

import pickle
import tracemalloc
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scs
from cvxpy.reductions.solvers.solving_chain import SolvingChain

import optmdp
from optmdp.learners import make_learner
from optmdp.models import LogdetStep, OptimalDesign, Program
from optmdp.solvers import Solvers, solve
from optmdp.solvers.cvxpy_backend import CvxpyBackend
from optmdp.solvers.cvxpy_internals import Compiled
from tests.solvers.small_models import Nearest

QUADRATIC = np.vander(np.linspace(-1, 1, 5), 3)
A, B = np.array([0.0, 1, 2, 3, 4]), np.array([5.0, 0, 0, 1, 0])

both = pytest.mark.parametrize("solver", ["scs", "clarabel"])


def step(costs):
    return LogdetStep.from_costs(QUADRATIC[:, :2], costs)


@pytest.fixture
def compilations(monkeypatch):
    seen, apply = [], SolvingChain.apply

    def counted(chain, *arguments, **options):
        seen.append(chain.solver.name())
        return apply(chain, *arguments, **options)

    monkeypatch.setattr(SolvingChain, "apply", counted)
    return seen


def test_a_starved_solver_is_never_optimal_and_nothing_is_sampled_from_it():
    answer = solve(OptimalDesign(QUADRATIC), "scs:max_iters=5", "low", throw=False)
    assert answer.status in ("inaccurate", "failed")
    assert "max_iters" in answer.solver_status
    with pytest.raises(optmdp.SolveError):
        optmdp.run("random:actions=16,states=2", solver="scs:max_iters=5", episodes=100)


def test_a_stalled_solve_is_a_failure_that_holds_no_earlier_answer():
    backend = CvxpyBackend("clarabel")
    assert solve(step(A), backend).status == "optimal"
    backend.options["max_step_fraction"] = 1e-10
    answer = solve(step(B), backend, throw=False)
    assert (answer.status, answer.x) == ("failed", None)
    assert answer.solver_status == "InsufficientProgress"


def test_one_shape_compiles_once(compilations):
    backend, costs = CvxpyBackend("scs"), np.random.default_rng(0).random((200, 5))
    answers = [solve(step(row), backend, "low") for row in costs]
    assert compilations == ["SCS"]
    assert min(min(one.build_seconds, one.solve_seconds) for one in answers) > 0


def test_alternating_backends_keep_their_compilations(compilations):
    backends = CvxpyBackend("scs"), CvxpyBackend("clarabel")
    for backend in backends * 5:
        solve(step(A), backend)
    assert compilations == ["SCS", "CLARABEL"]


def test_a_large_design_compiles_in_little_memory_and_is_not_stale():
    rng, backend = np.random.default_rng(0), CvxpyBackend("scs")
    tracemalloc.start()
    first = solve(OptimalDesign(rng.normal(size=(2000, 8))), backend, "low")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    second = solve(OptimalDesign(rng.normal(size=(2000, 8))), backend, "low")
    assert abs(first.x - second.x).max() > 0.01


@both
def test_earlier_solves_do_not_leak_into_later_ones(solver):
    backend = CvxpyBackend(solver)
    for costs in (A, B, A, 1000 * A):
        fresh = solve(step(costs), CvxpyBackend(solver))
        assert np.array_equal(solve(step(costs), backend).x, fresh.x)


def test_scs_resumes_only_from_the_answer_that_it_is_handed():
    solvers = Solvers("scs", accuracy="medium")
    cold = solvers.solve(step(1.01 * A)).x
    assert np.array_equal(solvers.solve(step(1.01 * A), solve(step(A)).x).x, cold)
    warm = solvers.solve(step(1.01 * A), solvers.solve(step(A)).x).x
    assert 0 < abs(warm - cold).max() < 1e-4


@both
def test_a_backend_used_twice_gives_the_same_run_and_all_of_it_pickles(solver):
    backend, learner = CvxpyBackend(solver), make_learner("logdet-ftrl:tau=25")
    settings = "random:actions=8,states=2,horizon=2", "switching", learner, backend, 300
    first, second = optmdp.run(*settings), optmdp.run(*settings)
    assert np.array_equal(first.curve.regret, second.curve.regret)
    *copied, result = pickle.loads(pickle.dumps((*settings, first)))
    assert optmdp.run(*copied).regret == result.regret
    assert pickle.loads(pickle.dumps(solve(step(A), backend))).status == "optimal"


@both
def test_running_out_of_time_is_its_own_status(solver):
    points = np.random.default_rng(0).normal(size=(300, 10))
    assert solve(OptimalDesign(points), solver, time_limit=1e-4, throw=False).status == "time-limit"


@pytest.fixture
def iterations(monkeypatch):
    counts, run = [], scs.solve

    def counted(*arguments, **options):
        found = run(*arguments, **options)
        counts.append(found["info"]["iter"])
        return found

    monkeypatch.setattr(scs, "solve", counted)
    return counts


@pytest.fixture
def endless():
    """SCS, which never stops by itself."""
    return CvxpyBackend("scs", {"eps_abs": 0, "eps_rel": 0})


def test_scs_stops_once_the_certificate_is_met(endless, iterations):
    exact = solve(Nearest(), "clarabel").objective
    assert solve(Nearest(), endless, "low").objective == pytest.approx(exact, abs=1e-2)
    assert iterations == [400]


def test_scs_gives_up_once_its_budgets_are_spent_and_returns_its_best(endless, iterations):
    model = Nearest()
    certify = model.certify
    model.certify = lambda q: replace(certify(q), gap=1 + certify(q).gap)
    answer = solve(model, endless, throw=False)
    assert (answer.status, answer.gap) == ("inaccurate", pytest.approx(1))
    assert iterations == [400, 800, 1600, 3200, 6400, 12_800, 25_600] * 2  # in each scaling


def test_scs_goes_on_from_where_it_paused(monkeypatch):
    starts, ends, run = [], [], scs.solve

    def watched(data, *arguments, **options):
        starts.append(data.get("x"))
        ends.append(run(data, *arguments, **options))
        return ends[-1]

    monkeypatch.setattr(scs, "solve", watched)
    rounds = solve(Nearest(100, spread=100), CvxpyBackend("scs")).rounds
    assert [one.number for one in rounds[:2]] == [1, 1]
    assert starts[0] is None
    assert starts[1] is ends[0]["x"]


@pytest.mark.parametrize("solver", ["scs", "osqp"])
def test_a_model_in_large_units_that_never_restates_itself_is_solved(solver):
    for seed in range(10):
        assert solve(Nearest(100, spread=100, seed=seed), solver).status == "optimal"


def test_a_model_that_solves_once_is_not_cut_short(iterations):
    class Once(Nearest):
        def solve_with(self, form, solve, accuracy):
            return self.read(solve(self.program(form, None)), None)

    assert solve(Once(100, spread=100), CvxpyBackend("scs")).status == "optimal"
    assert iterations[0] > 400


def shaped(attributes, symmetric):
    """Parameters in each of P, c, A and b, and a matrix variable."""
    x, y = cp.Variable((3, 3), name="x", **attributes), cp.Variable(name="y")
    target = cp.Parameter((3, 3), "target", symmetric=symmetric)
    rows, weight = cp.Parameter((2, 3), "rows"), cp.Parameter(name="weight", nonneg=True)
    cost = cp.sum_squares(x - target) + weight * cp.quad_form(x[0], np.eye(3) + 1) + weight * y
    return cp.Problem(cp.Maximize(-cost), [rows @ x <= weight, cp.norm(x[1]) <= y])


def shaped_program(attributes, symmetric, seed):
    rng = np.random.default_rng(seed)
    target, rows = rng.normal(size=(3, 3)), rng.normal(size=(2, 3)) * seed  # all 0 at first
    numbers = {"target": target + symmetric * target.T, "rows": rows, "weight": rng.random()}
    return Program(shaped, (attributes, symmetric), numbers)


@both
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("attributes", [{}, {"nonneg": True}, {"bounds": [0, 0.2]}, {"PSD": True}])
def test_new_numbers_give_what_cvxpy_itself_finds(solver, attributes, symmetric):
    compiled = Compiled(shaped(attributes, symmetric), solver, {})
    for seed in range(3):
        compiled.load(program := shaped_program(attributes, symmetric, seed))
        _, values = compiled.read(compiled.run({}))
        (problem := program.build()).solve("CLARABEL")
        for name, variable in problem.var_dict.items():
            assert values[name] == pytest.approx(variable.value, abs=1e-3)
        assert "nonneg" not in attributes or values["x"].min() >= 0


@both
def test_later_solves_of_a_shape_bypass_cvxpy(solver, monkeypatch):
    backend = CvxpyBackend(solver)
    solve(Nearest(), backend)
    monkeypatch.delattr(cp.Problem, "get_problem_data")
    assert solve(Nearest(seed=1), backend).status == "optimal"


@both
def test_a_sign_that_is_wrong_only_by_rounding_is_accepted_as_cvxpy_accepts_it(solver):
    compiled, program = Compiled(shaped({}, False), solver, {}), shaped_program({}, False, 1)
    for weight in (0.5, -1e-15, 0.5):
        compiled.load(replace(program, parameters=program.parameters | {"weight": weight}))
        assert compiled.read(compiled.run({}))[0] == "optimal"


@pytest.mark.parametrize("weight", [-1.0, np.nan])
def test_a_parameter_s_sign_is_checked_on_later_solves_too(weight):
    compiled, program = Compiled(shaped({}, False), "scs", {}), shaped_program({}, False, 1)
    compiled.load(program)
    with pytest.raises(ValueError, match="must be nonnegative"):
        compiled.load(replace(program, parameters=program.parameters | {"weight": weight}))
