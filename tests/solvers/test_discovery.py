import shutil

import pytest

from optmdp import InputError
from optmdp.comparison import instance, record
from optmdp.models import OptimalDesign
from optmdp.solvers import Solvers, solve
from optmdp.solvers.catalogue import backend_table
from optmdp.solvers.conformance import check_backend

DESIGN = OptimalDesign([[1, 0], [0, 1], [2, 1]])


@pytest.mark.parametrize(("name", "starved"), [("cvxopt", "max_iters=1"), ("ecos", "max_iters=1")])
def test_outside_conic_solvers_work_by_name_with_their_options(name, starved):
    assert {"least-squares", "estom"} <= set(check_backend(name))
    problem = instance("least-squares", "random")
    assert solve(problem, f"{name}:{starved}", 1e-6, throw=False).status != "optimal"
    with pytest.raises(InputError, match=f"{name} cannot solve logdet-step"):
        Solvers(name, ["logdet-step"])


@pytest.mark.parametrize(("name", "program"), [("glpk", "glpsol"), ("cbc", "cbc")])
def test_outside_linear_solvers_work_by_name_or_say_how_to_install_them(name, program):
    if shutil.which(program):
        assert {"policy-argmin", "best-policy"} <= set(check_backend(name))
    else:
        with pytest.raises(InputError, match=f"{name} is not installed: put {program} on the PATH"):
            Solvers(name)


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
