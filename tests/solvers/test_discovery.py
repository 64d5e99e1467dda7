import shutil

import cvxpy as cp
import pytest

from optmdp import InputError
from optmdp.comparison import record
from optmdp.models import Capability, Form, Language, OptimalDesign, model_class
from optmdp.solvers import Solvers, cvxpy_internals, solve
from optmdp.solvers.catalogue import backend_table, make_backend
from optmdp.solvers.conformance import check_backend
from optmdp.solvers.cvxpy_backend import CvxpyBackend
from tests.solvers.small_models import Nearest, knapsack

DESIGN = OptimalDesign([[1, 0], [0, 1], [2, 1]])


@pytest.mark.parametrize(("name", "starved"), [("cvxopt", "max_iters=1"), ("ecos", "max_iters=1")])
def test_outside_conic_solvers_work_by_name_with_their_options(name, starved):
    assert {"least-squares", "estom"} <= set(check_backend(name))
    problem = Nearest(30)  # which is not restated, so rounds cannot make up for the starving
    assert solve(problem, name).status == "optimal"
    assert solve(problem, f"{name}:{starved}", throw=False).status != "optimal"
    with pytest.raises(InputError, match=f"{name} cannot solve logdet-step"):
        Solvers(name, ["logdet-step"])


@pytest.mark.parametrize(("name", "program"), [("glpk", "glpsol"), ("cbc", "cbc")])
def test_outside_linear_solvers_work_by_name_or_say_how_to_install_them(name, program, monkeypatch):
    if shutil.which(program):
        assert {"policy-argmin", "best-policy"} <= set(check_backend(name))
    else:
        monkeypatch.setattr(cvxpy_internals, "INSTALLED_SOLVERS", [])  # CVXOPT brings a GLPK
        with pytest.raises(InputError, match=f"{name} is not installed: put {program} on the PATH"):
            Solvers(name)


def test_a_solver_that_only_cvxpy_finds_says_what_pyomo_lacks():
    obstacle = CvxpyBackend("glpk").obstacle(model_class("best-policy"))
    assert "put glpsol on the PATH" in obstacle


FOUND = [name.lower() for name in cp.installed_solvers()]
INTEGERS = Capability.INTEGERS


def cvxpy_takes(name, problem):
    try:
        problem.get_problem_data(name.upper())
    except cp.SolverError:
        return False
    return True


@pytest.mark.parametrize("name", FOUND)
@pytest.mark.parametrize("whole", [False, True])
def test_capabilities_are_what_cvxpy_accepts(name, whole):
    x, matrix = cp.Variable(2, integer=whole), cp.Variable((2, 2), symmetric=True)
    objectives = {
        None: cp.sum(x),
        Capability.QUADRATIC: cp.sum_squares(x),
        Capability.SECOND_ORDER: cp.norm(x),
        Capability.EXPONENTIAL: cp.exp(x[0]),
        Capability.POWER: cp.power(x[0], 1.3, approx=False),
        Capability.SEMIDEFINITE: cp.lambda_max(matrix) + x[0],
    }
    for need, objective in objectives.items():
        model = knapsack(Language.CVXPY, *filter(None, [need, whole and INTEGERS]))
        problem = cp.Problem(cp.Minimize(objective), [x >= 0])
        assert make_backend(name, {}).solves(model) == cvxpy_takes(name, problem), need


@pytest.mark.parametrize("name", FOUND)
def test_each_solver_that_cvxpy_finds_solves_a_user_s_model_or_says_why_not(name):
    backend = make_backend(name, {})
    assert solve(knapsack(Language.CVXPY), name, time_limit=60).solver == name
    for model in knapsack(Language.CVXPY, INTEGERS), Nearest():
        if backend.solves(model):
            assert solve(model, name, time_limit=60).solver == name
        else:
            (need,) = model.forms[0].needs
            assert backend.obstacle(model) == f"it takes no program with {need}"


@pytest.mark.parametrize("name", ["osqp", "piqp", "clarabel", "scs"])
def test_the_accuracy_reaches_the_solver(name):
    pytest.importorskip(name)
    for seed in range(5):
        assert solve(Nearest(30, seed=seed), name, "high").status == "optimal"


@pytest.mark.parametrize(
    ("language", "name"),
    [(Language.CVXPY, name) for name in ["highs", "scip", "scipy"]]
    + [(Language.PYOMO, name) for name in ["highs", "scip", "glpk", "cbc"]],
)
def test_a_maximisation_has_its_bound_from_above(language, name):
    model = knapsack(language, INTEGERS)
    if name in ("glpk", "cbc") and not shutil.which(name.replace("glpk", "glpsol")):
        pytest.skip("not installed")
    assert solve(model, name).objective == pytest.approx(230)
    assert model.bound == pytest.approx(23)


def test_options_reach_a_solver_through_either_language():
    for name in ["highs:time_limit=1e-9,presolve=off", "scipy:time_limit=1e-9,presolve=false"]:
        assert solve(knapsack(Language.CVXPY, INTEGERS), name, throw=False).status != "optimal"


def test_auto_prefers_a_conic_solver_for_cvxpy_and_takes_highs_for_integers():
    assert solve(knapsack(Language.CVXPY)).solver == "clarabel"
    assert solve(knapsack(Language.CVXPY, INTEGERS)).solver == "highs"


def test_highs_takes_integers_or_a_quadratic_but_not_both():
    for language in Language:
        model = knapsack(language, INTEGERS, Capability.QUADRATIC)
        assert not make_backend("highs", {}).solves(model)
        assert solve(model).solver == "scip"


def test_a_form_that_understates_its_needs_fails_with_the_cause():
    model = type("Understated", (Nearest,), {"forms": (Form("linear", Language.CVXPY),)})()
    assert solve(model).solver == "clarabel"
    answer = solve(model, "scipy", throw=False)
    assert answer.status == "failed"
    assert "`needs`" in answer.solver_status


def test_a_plug_in_by_path_takes_options():
    assert solve(DESIGN, "tests.solvers.faulty:Borrowed:accuracy_factor=1e-6").gap < 1e-9
    with pytest.raises(InputError, match=r"cannot make .*speed"):
        Solvers("tests.solvers.faulty:Borrowed:speed=2")
    with pytest.raises(InputError, match="not a backend"):
        Solvers("json:JSONDecoder")


def test_a_plug_in_by_entry_point(tmp_path, monkeypatch):
    package = tmp_path / "lender-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: lender\nVersion: 1.0\n")
    entry = "[optmdp.backends]\nborrowed = tests.solvers.faulty:Borrowed\n"
    (package / "entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(tmp_path)
    assert Solvers("borrowed", ["optimal-design"]).solve(DESIGN).solver == "borrowed"
    table = {row["name"]: row for row in backend_table()}
    assert table["borrowed"]["models"] == ["logdet-step", "optimal-design"]


def test_the_listing_gives_models_or_an_install_hint(cli):
    rows = {row["name"]: row for row in cli("list", "--json").json()["solvers"]}
    assert rows["highs"]["models"] == "estom, policy-argmin, best-policy"
    assert "logdet-step" in rows["scs"]["models"]
    assert all(bool(row["models"]) != bool(row["install"]) for row in rows.values())
    assert {"glpk", "cbc", "gurobi", "mosek"} <= rows.keys()


def test_cvxopt_solves_estom_before_there_is_any_data():
    pytest.importorskip("cvxopt")
    made = record(
        "random:actions=8,states=6", learner="exp-weights:policies=2,budget=0", episodes=100
    )
    first = next(one.model for one in made.solves if one.model.name == "estom")
    assert first.experience.episodes == 0
    assert solve(first, "cvxopt").status == "optimal"
