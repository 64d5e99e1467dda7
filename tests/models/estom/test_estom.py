import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from optmdp.errors import InputError, SolveError
from optmdp.mdp import make_mdp
from optmdp.models import Status
from optmdp.models.estom import EstOM, Experience, TestFunctions, most_violated, paper_radius
from optmdp.solvers import solve
from tests.models.estom.cases import KINDS, Case, deterministic, make_case, sample_experience

SAMPLES = [0, 1, 10, 1000, 100_000]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["native", "highs", "clarabel", "scs", "scip"])
def test_every_backend_passes_the_checker_at_a_tight_radius(solver, kind):
    batch, each = ((32,), 16) if solver == "native" else ((), 3)
    for samples, play in product(SAMPLES, ["uniform", "other"]):
        case = make_case(kind, samples, play, batch=batch, each=each)
        solution = solve(case.model(case.tight_radius()), solver)
        assert (solution.status, solution.solver) == (Status.OPTIMAL, solver)
        assert np.max(solution.x.slack) <= solution.x.radius


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_that_ignores_the_data_fails(kind):
    case = make_case(kind, 100_000, each=16)
    model = case.model(case.tight_radius())
    occupancy = np.full((3, case.mdp.states), 1 / case.mdp.states)
    occupancy[0] = case.mdp.start
    certificate = model.certify(model.estimate(occupancy))
    assert certificate.details["violations"]["(8)"] <= 1e-9
    assert certificate.objective > 3 * model.radius
    assert certificate.details["distance"] > 0.1


@given(st.sampled_from(KINDS), st.sampled_from(SAMPLES), st.integers(0, 10**6))
def test_the_truth_satisfies_the_printed_program(kind, samples, seed):
    case = make_case(kind, samples, seed=seed, batch=(3,))
    assert max(case.model().certify(case.truth()).details["violations"].values()) < 1e-9


@given(st.sampled_from(KINDS), st.sampled_from(SAMPLES), st.integers(0, 10**6))
def test_the_kernel_serves_stochastic_policies(kind, samples, seed):
    case = make_case(kind, samples, "other", seed)
    policy = np.random.default_rng(seed).dirichlet([0.5] * case.mdp.actions, (3, case.mdp.states))
    estimate = solve(replace(case, policies=policy).model(), "native").x
    assert estimate.visits.sum(axis=(1, 2)) == pytest.approx(1)


def test_the_checker_equals_the_equations_written_out():
    rng, d = np.random.default_rng(0), 3
    phi = rng.uniform(-0.57, 0.57, (2, 4, 2, d))
    rows = rng.integers([1, 4, 2, 4], size=(5, 4))
    policy, functions = rng.dirichlet([1, 1], (2, 4)), TestFunctions.sample(d, d, 3)
    model = EstOM(Experience.of(phi, rows), policy, functions)
    mu, xi = rng.dirichlet([1] * 4, 2), rng.normal(0, 2, (1, d, 6))
    check = model.check(model.estimate(mu, xi))

    terms = [np.clip(phi[1] @ theta, -1, 1) for theta in functions.thetas]
    terms += [np.einsum("sai,ij,saj->sa", phi[1], g, phi[1]) ** 0.5 for g in functions.gammas]
    for j, term in enumerate(terms):
        f = (policy[1] * term).sum(axis=1)
        predicted = (mu[0, :, None] * policy[0] * np.clip(phi[0] @ xi[0, :, j], -1, 1)).sum()
        assert check.flow[0, 0, j] == pytest.approx(abs(mu[1] @ f - predicted))

        def error(x, f=f):
            return sum((f[after] - phi[0, s, a] @ x) ** 2 for _, s, a, after in rows)

        ball = {"type": "ineq", "fun": lambda x: d - x @ x}
        least = minimize(error, np.zeros(d), constraints=ball, tol=1e-12).fun
        assert check.excess[0, 0, j] == pytest.approx(error(xi[0, :, j]) - least, abs=1e-6)


@pytest.mark.parametrize("fault", ["(7)", "(8)", "(9)", "ball", "start", "nan", "shape"])
def test_each_fault_is_caught(fault):
    case = make_case(samples=10)
    model = case.model(0 if fault == "(9)" else 1e9)
    good = solve(model, "native", throw=False).x
    mu, xi = good.occupancy.copy(), good.witnesses.copy()
    mu[-1] *= {"(7)": 1.5, "nan": np.nan}.get(fault, 1)
    mu[0] = np.roll(mu[0], fault == "start")
    xi += {"(8)": -0.1, "ball": 9}.get(fault, 0)
    certificate = model.certify(replace(good, occupancy=mu[: 3 - (fault == "shape")], witnesses=xi))
    assert certificate.details.get("violations", {}).get(fault, certificate.gap) > 0.01


def contradiction(radius, misfit=0.0):
    """Both samples say that f(s') rises along phi, and the policy's feature lies far beyond."""
    t = np.array([[[0.0], [0.1], [0.7]], [[-0.7], [0.7], [0.0]]])
    phi = np.stack([np.full_like(t, 0.7) + misfit * (t == 0.1), t], axis=-1)
    experience = Experience.of(phi, [[0, 0, 0, 0], [0, 1, 0, 1]], [1000, 1000], [0, 0, 1])
    functions = TestFunctions([[0, 0.25]], np.zeros((0, 2, 2)))
    return EstOM(experience, np.ones((2, 3, 1)), functions, radius)


def test_only_a_proof_makes_a_small_radius_infeasible():
    least = solve(contradiction(1e9)).objective
    assert least > 10
    for solver in ["native", "highs", "scs", "clarabel", "scip"]:
        solution = solve(contradiction(0.9 * least), solver, throw=False)
        assert solution.status == (Status.INFEASIBLE if solver == "scip" else Status.UNDECIDED)
        assert solution.x.occupancy.sum(axis=1) == pytest.approx(1)  # the paper's fallback
    assert "trusted" in solution.certificate.details
    with pytest.raises(SolveError, match="undecided"):
        solve(contradiction(0.9 * least))


@pytest.mark.parametrize("samples", [1, 3, 10])
def test_the_joint_program_is_solved_on_a_tiny_case(samples):
    mdp, rng = make_mdp("random:dimension=2,actions=2,states=2"), np.random.default_rng(0)
    experience = sample_experience(mdp, np.full((3, 2, 2), 0.5), samples, rng)
    case = Case(mdp, experience, deterministic(mdp, rng), TestFunctions.sample(2, 2, 1), 0.0)
    model = case.model(case.tight_radius())
    assert model.forms[0].name == "joint"
    tight = case.model(0.98 * solve(model).objective)  # which the convex program misses
    solution = solve(tight, "scip", time_limit=30, throw=False)
    assert solution.status in (Status.OPTIMAL, Status.INFEASIBLE)
    assert (solution.status == Status.OPTIMAL) == (solution.objective <= tight.radius + 1e-4)


@pytest.mark.parametrize("solver", ["native", "highs"])
def test_the_error_falls_like_the_root_of_the_samples(solver):
    sizes, errors = [100, 10_000, 1_000_000], []
    for samples in sizes:
        cases = [make_case(samples=samples, seed=seed) for seed in range(6)]
        misses = [solve(c.model(), solver).x.occupancy - c.truth().occupancy for c in cases]
        errors.append(np.abs(misses).mean())
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.07)


@pytest.mark.parametrize("kind", ["signed", "one-hot"])
def test_the_search_matches_a_large_random_sample(kind):
    case = make_case(kind, 10_000)
    occupancy = case.truth().occupancy.copy()
    occupancy[2] = 0.8 * occupancy[2] + 0.2 * np.eye(case.mdp.states)[1]
    found = most_violated(case.model().estimate(occupancy))
    sample = TestFunctions.sample(case.mdp.dimension, case.mdp.features.width, 500)
    sampled, alone = (
        replace(case, functions=functions).model().estimate(occupancy).slack
        for functions in [sample, found.function]
    )
    assert (found.layer, found.excess) == (1, pytest.approx(alone))
    assert 1.001 * found.excess > sampled > 10


@pytest.mark.parametrize("solver", ["native", "highs", "clarabel"])
def test_padding_gets_no_mass(solver):
    phi = np.zeros((3, 3, 2, 2))
    phi[:, :2] = np.eye(2)
    experience = Experience.of(phi, [], start=[0.5, 0.5, 0])
    estimate = solve(EstOM(experience, np.full((3, 3, 2), 0.5)), solver).x
    assert estimate.occupancy[1, 2] == 0


def test_one_layer_needs_no_step():
    model = EstOM(Experience.of(np.ones((1, 2, 1, 1)), []), np.ones((1, 2, 1)))
    assert solve(model, "highs").x.occupancy.tolist() == [[0.5, 0.5]]


def test_a_model_survives_its_arrays_and_an_answer_pickles():
    model = make_case("one-hot", batch=(2,)).model()
    solution = pickle.loads(pickle.dumps(solve(EstOM.from_arrays(model.arrays()), "highs")))
    assert model.certify(solution.x).gap < 1e-6
    assert solve(solution.x.model, "clarabel").status == Status.OPTIMAL
    assert model.radius == paper_radius(8, 1000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[0, 0, 0, 9]]}, "transition 0 has next state 9"),
        ({"transitions": [[1, 0, 0, 0]]}, "has layer 1"),
        ({"transitions": [[0, 0.5, 0, 0]]}, "has state 0.5"),
        ({"transitions": [[0, 0, 0]]}, "must be a row"),
        ({"counts": [-1]}, "none negative"),
        ({"start": [1, 1]}, "start must hold probabilities"),
    ],
)
def test_bad_data_is_explained(change, message):
    arguments = {"features": np.ones((2, 2, 1, 1)), "transitions": [[0, 0, 0, 0]]} | change
    with pytest.raises(InputError, match=message):
        Experience.of(**arguments)


def test_functions_outside_the_class_are_refused():
    with pytest.raises(InputError, match="outside F1"):
        TestFunctions([[2.0, 0]], np.zeros((0, 2, 2)))
    with pytest.raises(InputError, match="outside F2"):
        TestFunctions(np.zeros((0, 2)), [2 * np.eye(2)])


def test_a_state_that_the_data_reach_keeps_its_mass_even_with_no_feature():
    phi = np.ones((3, 2, 1, 1))
    phi[1, 1] = 0  # as a coarse grid can leave it
    model = EstOM(Experience.of(phi, [(0, 0, 0, 0), (0, 0, 0, 1)]), np.ones((3, 2, 1)))
    assert solve(model, "native", throw=False).x.occupancy[1] == pytest.approx([0.5, 0.5])
