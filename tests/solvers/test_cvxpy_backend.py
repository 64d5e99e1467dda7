"""Faults that users of CVXPY have reported, none of which may get through."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scs
from cvxpy.reductions.solvers.solving_chain import SolvingChain

import optmdp
from optmdp.comparison import instance
from optmdp.learners import make_learner
from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import Solvers, solve
from optmdp.solvers.cvxpy_backend import CvxpyBackend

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


def test_scs_stops_once_the_certificate_is_met(iterations):
    model = instance("occupancy-projection", "random:states=2,horizon=2,actions=2")
    backend = CvxpyBackend("scs")
    backend.options |= {"eps_abs": 0, "eps_rel": 0}  # so that it would never stop by itself
    assert solve(model, backend, "low").objective == pytest.approx(solve(model).objective, abs=1e-2)
    assert iterations == [400]


def test_scs_gives_up_once_the_gap_stalls_and_returns_its_best(iterations):
    model = instance("occupancy-projection", "random:states=2,horizon=2,actions=2")
    certify = model.certify
    model.certify = lambda q: replace(certify(q), gap=1 + certify(q).gap)
    backend = CvxpyBackend("scs")
    backend.options |= {"eps_abs": 0, "eps_rel": 0}
    answer = solve(model, backend, throw=False)
    assert (answer.status, answer.gap) == ("inaccurate", pytest.approx(1))
    assert iterations == [400, 800, 1600, 3200]
