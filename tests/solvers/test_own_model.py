"""A model from outside the package goes wherever ours do."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import optmdp
from optmdp.models import Certificate, Model
from optmdp.models.contract import DEFINED
from optmdp.solvers import Attempt, solve
from optmdp.solvers.conformance import check_backend

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "tsallis.py"
# A backend for the example's model, which joins it in one module.
NEWTON = '''
from optmdp.solvers import Attempt, Backend


class Newton(Backend):
    """The minimiser is p_a = (c_a + level)^-2, at the level where these sum to 1."""

    name = "newton"

    def solves(self, model):
        return model.name == "tsallis-step"

    def attempt(self, model, request):
        level = np.ones((model.problems, 1))  # each state's least cost is 0, so this is too low
        for _ in range(30):
            roots = model.span.available / (model.costs + level)
            excess = (roots**2).sum(axis=1, keepdims=True) - 1
            level += excess / (2 * roots**3).sum(axis=1, keepdims=True)
        return Attempt(np.reshape(roots**2, model.shape))
'''
SMALL = [
    "--mdp",
    "random:states=2,horizon=2",
    "--adversary",
    "stationary",
    "--episodes",
    400,
    "--json",
]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_tsallis.py").write_text(EXAMPLE.read_text() + NEWTON)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_tsallis", None)
    DEFINED.pop("my_tsallis:TsallisStep", None)


def test_the_example_is_under_80_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 80


@pytest.mark.usefixtures("mine")
def test_it_is_named_in_specs_recorded_compared_and_exported(cli):
    spec = "tsallis-step=my_tsallis:Newton"
    done = cli(
        "run", "--learner", "my_tsallis:TsallisFTRL", "--solver", spec, "--record", "r.npz", *SMALL
    )
    (result,) = done.json()
    assert [(row["model"], row["solver"]) for row in result["solved"]] == [
        ("tsallis-step", "newton")
    ]
    assert result["regret"] < result["uniform_regret"]

    alone = subprocess.run(
        [sys.executable, "-m", "optmdp", "compare", "r.npz"], capture_output=True, text=True
    )
    assert "a recording loads no code" in alone.stderr
    assert "--model my_tsallis:TsallisStep" in alone.stderr
    flags = "--model my_tsallis:TsallisStep --solver my_tsallis:Newton --solver clarabel --batch 1"
    rows = cli("compare", "r.npz", *flags.split(), "--json").json()
    assert [(row["model"], row["solved"]) for row in rows] == [
        ("tsallis-step", rows[0]["problems"])
    ] * 2

    assert cli("export", "my_tsallis:TsallisStep").status == 0
    assert len(np.load("tsallis-step.npz")["q"]) > 0  # a second-order cone for each square root


@pytest.mark.usefixtures("mine")
def test_its_backend_serves_a_built_in_learner_on_it():
    from my_tsallis import Newton, TsallisStep

    assert check_backend(Newton()) == ["tsallis-step"]
    learner = optmdp.learners.logdet_ftrl.LogdetFTRL(step=TsallisStep, tau=50)
    result = optmdp.run("random:states=2,horizon=2", "stationary", learner, Newton(), 300)
    assert [row["solver"] for row in result.solved] == ["newton"]


class Mean(Model):
    """The x nearest to some numbers, with a kernel and no formulation."""

    name, forms = "mean", ()

    def __init__(self, numbers):
        self.numbers = np.array(numbers, float)

    def kernel(self, request):
        return Attempt(self.numbers.mean(keepdims=True))

    @classmethod
    def examples(cls, t):
        yield cls([0, 2 * t]), 2 * t * t

    def solve_with(self, form, solve, accuracy):
        return None

    def certify(self, answer):
        errors = answer - self.numbers
        return Certificate(errors.sum() ** 2 / len(errors), errors @ errors)

    def arrays(self):
        return {"numbers": self.numbers}


def test_a_model_brings_its_own_kernel_and_examples_and_a_subclass_does_not_inherit_the_kernel():
    assert solve(Mean([1, 3])).solver == "native"
    assert check_backend("native", models=["mean"]) == ["mean"]
    with pytest.raises(optmdp.InputError, match="native cannot solve Changed"):
        solve(type("Changed", (Mean,), {})([1, 3]), "native")
