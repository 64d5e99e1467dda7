"""That all backends solve one program, and that the certificate covers its optimum."""

from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import optmdp
from optmdp.errors import SolveError
from optmdp.linalg.estom_qp import nearest_matched
from optmdp.mdp import make_mdp
from optmdp.models import Capability, Status
from optmdp.models.estom import EstOM, Experience, TestFunctions
from optmdp.models.estom.step import Multipliers
from optmdp.solvers import Attempt, Backend, solve
from tests.models.awkward import KINDS, awkward
from tests.models.estom.cases import deterministic, make_case, sample_experience
from tests.models.rational import exact


@pytest.mark.parametrize("episodes", [5, 30, 100_000])
@pytest.mark.parametrize("spec", ["random", "FrozenLake-v1:horizon=6"])
def test_the_backends_agree(spec, episodes):
    mdp, rng = make_mdp(spec), np.random.default_rng(episodes)
    experience = sample_experience(mdp, np.full(mdp.features.shape, 0.25), episodes, rng)
    model = EstOM(experience, deterministic(mdp, rng))
    native, *others = (solve(model, s).x.occupancy for s in ["native", "highs", "scs", "clarabel"])
    assert abs(np.array(others) - native).sum(axis=-1).max() < 1e-3


@pytest.mark.parametrize(("seed", "zeta"), [(0, 0), (1, 0), (1, 0.005)])
def test_the_kernel_solves_the_program_as_it_is_written(seed, zeta):
    """Data from a few pairs, and test functions at their clip, make the constraints bind."""
    rng, (S, A, d, F) = np.random.default_rng(seed), (6, 2, 3, 4)
    phi = rng.dirichlet([0.5] * d, (2, S, A))
    rows = np.repeat(rng.integers([1, 2, A, S], size=(7, 4)), 20, axis=0)
    policy, start = rng.dirichlet([1] * A, (2, S)), rng.dirichlet([1] * S)
    thetas = rng.choice([-1.0, 1.0], (F, d))
    functions = TestFunctions(thetas, np.zeros((0, d, d)), whitened=True)
    model = EstOM(Experience.of(phi, rows, start=start), policy, functions, zeta=zeta)

    white, f = model.features.dense()[0], model.function_values(1)[0]
    x, pairs = white[rows[:, 1], rows[:, 2]], white.reshape(-1, d)
    mean, w = (start[:, None] * policy[0]).ravel() @ pairs, np.linalg.lstsq(pairs, [1] * S * A)[0]
    direction = np.linalg.solve(x.T @ x + np.eye(d), mean)
    guess = np.bincount(rows[:, 3], x @ direction, S).clip(0)
    guess /= guess.sum()
    mu, xi = cp.Variable(S, nonneg=True), cp.Variable((d, F))
    fit = cp.sum_squares(f[rows[:, 3]] - x @ xi) + cp.sum_squares(xi - np.outer(w, guess @ f))
    miss, unseen = mu @ f - mean @ xi, np.bincount(rows[:, 3], minlength=S) == 0
    objective = mean @ direction * fit + cp.sum_squares(mu - guess) + cp.sum_squares(miss)
    limits = [cp.sum(mu) == 1, unseen @ mu == 0, cp.abs(miss) <= zeta, cp.abs(pairs @ xi) <= 1]
    cp.Problem(cp.Minimize(objective), limits).solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=0)
    assert abs(mu.value - guess).sum() > 1e-3
    assert solve(model, "native").x.occupancy[1] == pytest.approx(mu.value, abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_nearest_point_with_many_slabs_active(seed):
    rng, (S, P, d, F) = np.random.default_rng(seed), (5, 12, 4, 3)
    normals = np.repeat(rng.normal(size=(P // 2, d)), 2, axis=0)  # each twice
    mean, guess = normals.mean(axis=0), rng.dirichlet([1] * S)
    values, fits = rng.uniform(-0.2, 0.2, (S, F)), rng.normal(0, 3, (d, F))
    problem = [part[None] for part in (mean, guess, guess > 0, values, fits, np.zeros(F))]
    found = nearest_matched((normals, np.zeros(P, int)), *problem)
    mu, z = cp.Variable(S, nonneg=True), cp.Variable((d, F))
    objective = cp.sum_squares(mu - guess) + mean @ mean * cp.sum_squares(z - fits)
    limits = [cp.sum(mu) == 1, mu @ values == mean @ z, cp.abs(normals @ z) <= 1]
    cp.Problem(cp.Minimize(objective), limits).solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=0)
    assert abs(found[0][0] @ values - mean @ found[1][0]).max() < 1e-11
    assert abs(normals @ found[1][0]).max() < 1 + 1e-11
    assert (found[0][0], found[1][0]) == (
        pytest.approx(mu.value, abs=1e-5),
        pytest.approx(z.value, abs=1e-5),
    )


class Uniform(Backend):
    name = "uniform"

    def solves(self, model):
        return model.name == "estom"

    def attempt(self, model, request):
        occupancy = np.full(model.policies.shape[:-1], 1 / model.policies.shape[-2])
        occupancy[..., 0, :] = model.experience.start
        return Attempt(replace(model.estimate(occupancy), proved_infeasible=True))


@pytest.mark.parametrize("episodes", [5, 30, 100_000])
@pytest.mark.parametrize("kind", ["simplex", "one-hot"])
def test_uniform_occupancies_are_rejected_by_the_size_of_their_error(kind, episodes):
    model = make_case(kind, episodes, horizon=2).model(radius=10)
    solution = solve(model, Uniform(), "low", throw=False)
    assert solution.status == Status.INACCURATE
    distance = abs(solution.x.occupancy - solve(model).x.occupancy).sum()
    assert solution.certificate.details["distance"] == pytest.approx(distance)


def test_a_run_stops_at_uniform_occupancies():
    with pytest.raises(SolveError, match="estom on uniform is inaccurate"):
        optmdp.run("lock", "stationary", "exp-weights:policies=8", Uniform(), 1000)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_features_give_the_plain_estimate_and_meet_8_exactly(kind):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        plain = rng.multinomial(16, [0.25] * 4, (3, 5, 2)) / 16
        phi = awkward(kind, plain, rng)
        rows = rng.integers([2, 5, 2, 5], size=([5, 30, 3000][seed % 3], 4))
        policy = rng.dirichlet([1, 1], (3, 5))
        solution, reference = (solve(EstOM(Experience.of(x, rows), policy)) for x in (phi, plain))
        assert solution.solver == "native"
        mu, xi = exact(solution.x.occupancy), exact(solution.x.witnesses)
        for h in range(2):
            fits = (exact(phi[h] * np.float64(1)) @ xi[h]).clip(-1, 1)
            predicted = ((mu[h, :, None] * exact(policy[h]))[..., None] * fits).sum(axis=(0, 1))
            arriving = mu[h + 1] @ exact(solution.x.model.function_values(h + 1)[0])
            assert abs(arriving - predicted).max() < 1e-7
        if kind not in ("duplicates", "penalty"):  # the others keep the span and the dimension
            assert solution.x.occupancy == pytest.approx(reference.x.occupancy, abs=1e-5)


def test_features_rounded_to_float32_still_fit_a_constant():
    mdp = make_mdp("random")
    rows = np.random.default_rng(0).integers([2, 20, 4, 20], size=(200, 4))
    experience = Experience.of(mdp.features.dense().astype(np.float32), rows)
    constant = TestFunctions([[1.0] * 4], np.zeros((0, 4, 4)))
    assert solve(EstOM(experience, mdp.plan()[0], constant), "native").gap < 1e-9


def test_a_direction_without_data_takes_no_witness_out_of_the_ball():
    """The first layer has one state with two actions, in three dimensions."""
    mdp, rng = make_mdp("random:dimension=3,states=4,actions=2,seed=1"), np.random.default_rng(1)
    experience = sample_experience(mdp, np.full((3, 4, 2), 0.5), 10**9, rng)
    model = EstOM(experience, deterministic(mdp, rng, 24), TestFunctions.sample(3, 3, 64))
    check = model.check(solve(model).x)
    assert check.length[:, 0].max() == pytest.approx(1)
    assert check.slack.max() < 10


@pytest.mark.parametrize("size", [1, 1e5, 1e300, np.nan])
def test_an_answer_s_multipliers_do_not_sway_its_certificate(size):
    model, rng = make_case(samples=30).model(), np.random.default_rng(0)
    nu, y = size * rng.normal(size=1), size * rng.normal(size=(1, 8))
    for answer in Uniform().attempt(model, None).x, solve(model).x:
        plain = model.certify(replace(answer, multipliers=())).gap
        for clips in [[0, 1, 2, size]], [[0, 8, 2, 1]], [[0, 1, -1, 1]], [0], "none":
            hinted = replace(answer, multipliers=(Multipliers(nu, y, clips), "none"))
            assert model.certify(hinted).gap == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize("kind", ["simplex", "one-hot", "signed", "misspecified"])
def test_an_answer_without_multipliers_is_certified_as_finely(kind):
    for samples in 0, 3, 30, 100_000:
        model = make_case(kind, samples, "other", batch=(4,), each=16).model()
        answer = solve(model, "native").x
        assert model.certify(model.estimate(answer.occupancy, answer.witnesses)).gap < 1e-9


@pytest.mark.parametrize("solver", ["native", "highs", "scs", "clarabel"])
def test_a_test_function_that_is_1_wherever_the_mass_goes(solver):
    """Then (8) holds every visited pair at its clip, and its multiplier is not unique."""
    with np.load(Path(__file__).with_name("saturated.npz")) as data:
        model = EstOM.from_arrays(data)
    answer = solve(model, solver).x
    assert (answer.occupancy[0, 1] @ model.function_values(1)[0]).max() == pytest.approx(1)


@pytest.mark.parametrize("solver", ["highs", "scs", "clarabel"])
def test_a_whole_run_finishes(solver):
    learner = "exp-weights:policies=8,grow=false"
    optmdp.run("random:states=6,seed=5", "stationary", learner, f"estom={solver}", 100)


def test_highs_takes_clips_that_nearly_bind():
    """One of this run's clips is under 1e-4 from binding at the regression's fit."""
    learner = "exp-weights:policies=4,grow=false,functions=16"
    optmdp.run("random:states=6,seed=5", "stationary", learner, "estom=highs", 100, seed=5)


def test_the_cvxpy_form_is_a_quadratic_program():
    model = make_case(samples=3).model()
    problem = model.formulation("conic")
    problem.solve("OSQP", eps_abs=1e-9, eps_rel=1e-9)
    assert problem.is_qp()
    assert problem.value == pytest.approx(model.formulation("conic").solve("CLARABEL"), abs=1e-7)
    assert {form.needs for form in model.forms if form.name == "conic"} == {
        frozenset({Capability.QUADRATIC})
    }


def test_a_program_on_which_clarabel_stalls_is_tried_without_its_rescaling():
    with np.load(Path(__file__).with_name("three_episodes.npz")) as data:
        given = data["features"], data["policy"], data["transitions"]
    ours, theirs = (optmdp.estimate_occupancy(*given, solver=s).x for s in ("native", "clarabel"))
    assert theirs.occupancy == pytest.approx(ours.occupancy, abs=1e-6)
