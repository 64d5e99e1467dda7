import json
import shutil
import subprocess

import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
import pyscipopt
import pytest
import scipy.sparse
import scs

from optmdp import InputError, make_mdp
from optmdp.comparison import instance
from optmdp.mdp.programs import best_policy_model
from optmdp.models import Capability, Language, LogdetStep
from optmdp.solvers import solve
from optmdp.solvers.export import export
from tests.solvers.small_models import knapsack


def read_by_highs(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    highs.run()
    assert highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return highs


def read_by_scip(path):
    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.readProblem(str(path))
    scip.optimize()
    return scip.getObjVal()


def read_by_scs(data):
    matrix = scipy.sparse.csc_array((data["data"], data["indices"], data["indptr"]), data["shape"])
    cones = {key: np.asarray(data[key]).tolist() for key in ("z", "l", "q", "s", "ep", "p")}
    problem = {"A": matrix, "b": np.asarray(data["b"]), "c": np.asarray(data["c"])}
    found = scs.solve(problem, cones, eps_abs=1e-9, eps_rel=1e-9, verbose=False)
    columns = dict(zip(data["variables"], data["columns"], strict=True))
    return data["sense"] * (found["info"]["pobj"] + data["offset"]), found["x"], columns


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize("spec", ["random", "riverswim", "lock"])
def test_plain_highs_finds_the_optimal_value(cli, tmp_path, spec, suffix):
    path = tmp_path / f"best{suffix}"
    assert cli("export", "best-policy", "--mdp", spec, "--out", path).status == 0
    highs = read_by_highs(path)
    assert highs.getObjectiveValue() == pytest.approx(make_mdp(spec).plan()[1], abs=1e-8)
    assert any(name.startswith("mu(") for name in highs.getLp().col_names_)


def test_an_mps_file_has_no_section_that_glpk_rejects(tmp_path):
    export(instance("best-policy", "riverswim"), path := tmp_path / "best.mps")
    assert "OBJSENSE" not in path.read_text()
    if shutil.which("glpsol"):
        assert "OPTIMAL" in subprocess.check_output(["glpsol", "--freemps", path], text=True)


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize("needs", [(), (Capability.INTEGERS,)])
def test_a_maximisation_keeps_its_optimum_whatever_its_objective_is_named(tmp_path, suffix, needs):
    export(model := knapsack(Language.PYOMO, *needs), path := tmp_path / f"knapsack{suffix}")
    assert read_by_highs(path).getObjectiveValue() == pytest.approx(model.optimum)
    assert read_by_scip(path) == pytest.approx(model.optimum)
    if shutil.which("glpsol") and suffix == ".lp":
        subprocess.check_output(["glpsol", "--lp", path, "-o", report := tmp_path / "report"])
        assert f"= {model.optimum} (MAXimum)" in report.read_text()


def test_a_conic_file_keeps_a_maximisation_and_refuses_integers(tmp_path):
    export(knapsack(Language.CVXPY), path := tmp_path / "knapsack.npz")
    assert read_by_scs(dict(np.load(path)))[0] == pytest.approx(250)
    with pytest.raises(InputError, match="no form that a file can hold"):
        export(knapsack(Language.CVXPY, Capability.INTEGERS), path)


def test_a_conic_file_has_its_power_cones(tmp_path):
    class Power(LogdetStep):
        @staticmethod
        def regulariser(p, log_det):
            return -cp.sum(cp.power(p, 0.3, approx=False))

    export(step := Power.from_costs([[0], [1], [2]], [0, 1, 2]), path := tmp_path / "step.json")
    value = read_by_scs(json.loads(path.read_text()))[0]
    assert value == pytest.approx(solve(step).objective, abs=1e-4)


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
def test_scip_and_highs_read_the_same_quadratic(tmp_path, suffix):
    export(instance("estom", "random:states=5"), path := tmp_path / f"estom{suffix}")
    assert read_by_scip(path) == pytest.approx(read_by_highs(path).getObjectiveValue(), abs=1e-5)


def test_the_class_program_keeps_its_integers(tmp_path):
    mdp = make_mdp("random:states=4,horizon=2,dimension=2")
    losses = np.random.default_rng(0).random(mdp.losses.shape)
    model = best_policy_model(mdp, losses, in_class=True)
    export(model, tmp_path / "class.mps")
    value = read_by_highs(tmp_path / "class.mps").getObjectiveValue()
    assert value == pytest.approx(solve(model).objective, abs=1e-4)


@pytest.mark.parametrize("model", ["estom", "policy-argmin"])
def test_a_file_has_the_optimum_of_the_pyomo_model(tmp_path, model):
    problem = instance(model, "random:states=5")
    export(problem, tmp_path / "model.mps")
    built = problem.formulation("quadratic" if model == "estom" else "linear")
    pyo.SolverFactory("highs").solve(built)
    expected = pyo.value(built.objective)
    assert read_by_highs(tmp_path / "model.mps").getObjectiveValue() == pytest.approx(expected)


@pytest.mark.parametrize("suffix", [".npz", ".json"])
def test_plain_scs_finds_the_step(tmp_path, suffix):
    step, path = LogdetStep.from_costs([[0], [1], [3]], [0, 1, 5]), tmp_path / f"step{suffix}"
    export(step, path)
    data = json.loads(path.read_text()) if suffix == ".json" else dict(np.load(path))
    value, x, columns = read_by_scs(data)
    assert value == pytest.approx(solve(step).objective, abs=1e-6)
    assert x[columns["p"] :][:3] == pytest.approx(solve(step).x, abs=1e-6)


@pytest.mark.parametrize(
    "model", ["logdet-step", "optimal-design", "least-squares", "occupancy-projection"]
)
def test_conic_data_has_the_models_optimum(cli, tmp_path, model):
    path, mdp = tmp_path / "model.npz", "random:states=3,dimension=2"
    assert cli("export", model, "--mdp", mdp, "--out", path).status == 0
    problem = instance(model, mdp)
    shift = problem.arrays().get("offsets", np.zeros(1))[0]  # a step's least cost
    value = read_by_scs(dict(np.load(path)))[0]
    assert value + shift == pytest.approx(solve(problem).objective, abs=1e-5)
    assert scipy.sparse.load_npz(path).nnz > 0


def test_a_handed_over_problem_takes_a_new_constraint_and_is_the_users_own():
    step = LogdetStep.from_costs(np.eye(3), [0, 0, 100])
    problem = step.formulation()
    p = problem.var_dict["p"]
    cp.Problem(problem.objective, [*problem.constraints, p[2] >= 0.2]).solve("CLARABEL")
    assert p.value == pytest.approx([0.4, 0.4, 0.2], abs=1e-4)
    assert solve(step, "clarabel").x[2] < 0.01
    with pytest.raises(InputError, match="unknown form of logdet-step 'linear'"):
        step.formulation("linear")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["logdet-step", "--out", "step.mps"], "use .npz or .json"),
        (["best-policy", "--out", "best.txt"], "use .mps or .lp"),
        (["best"], "choose from logdet-step"),
        (["estom", "--mdp", "random:horizon=1"], "no transitions"),
        (["best-policy", "--out", "taken/best.lp"], "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    done = cli("export", *arguments)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
