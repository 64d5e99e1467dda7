import json
import subprocess
import sys

import numpy as np
import pytest

import optmdp
from optmdp import InputError, SolveError
from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import Attempt, Solvers, solve
from optmdp.solvers.catalogue import choose
from optmdp.solvers.native import NativeBackend
from optmdp.solvers.pool import LISTENERS
from tests.solvers.faulty import Liar, Raiser

STEP = LogdetStep.from_costs([[[0], [1], [3]]] * 2, [[0, 1, 5], [2, 0, 1]])
DESIGN = OptimalDesign(np.vander(np.linspace(-1, 1, 5), 3))
BOTH = ["logdet-step", "optimal-design"]


def who_solves(solvers):
    return [solvers.solve(model).solver for model in (STEP, DESIGN)]


@pytest.mark.parametrize(
    ("spec", "models", "expected"),
    [
        ("auto", BOTH, ["native", "native"]),
        ("SCS", BOTH, ["scs", "scs"]),
        ("scs", ["logdet-step"], ["scs", "native"]),
        ("scs", [], ["scs", "scs"]),
        ("highs", [], ["native", "native"]),
        ("highs", [*BOTH, "estom"], ["native", "native"]),
        ("optimal-design=clarabel", BOTH, ["native", "clarabel"]),
        (
            "logdet-step=scs:alpha=1.4,max_iters=9000,optimal-design=clarabel",
            BOTH,
            ["scs", "clarabel"],
        ),
    ],
)
def test_a_spec_says_who_solves_what(spec, models, expected):
    assert who_solves(Solvers(spec, models)) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("highs", "highs cannot solve logdet-step or optimal-design: use native, clarabel, scs"),
        ("scip", "scip cannot solve"),
        ("logdet-step=highs", "highs cannot solve logdet-step: use native"),
        ("clarabell", "unknown solver 'clarabell': did you mean 'clarabel'"),
        ("logdet=scs", "unknown model 'logdet'"),
        ("estom=highs", "names no model that is used here"),
        ("logdet-step=scs,logdet-step=native", "set twice"),
        ("scs:accuracy=best", "accuracy is 'best'"),
        ("scs:accuracy=-1", "accuracy is '-1'"),
        ("scs:max_iter=5", "scs refuses an option.*max_iter"),
        ("clarabel:max_iter=many", "clarabel refuses an option.*max_iter"),
        ("clarabel:direct_solve_method=foo", "clarabel refuses an option"),
        ("scs,clarabel", "cannot read 'clarabel'"),
        ("scs:alpha=1,alpha=2", "alpha is set twice"),
        ("native:threads=2", "unknown native option 'threads'"),
        (Liar, "not a solver"),
    ],
)
def test_a_bad_choice_is_refused_up_front(spec, message):
    with pytest.raises(InputError, match=message):
        Solvers(spec, BOTH)


def test_accuracy_comes_from_the_call_then_the_spec_then_the_default():
    asked = []
    token = LISTENERS.set((lambda model, request, solution: asked.append(request.accuracy),))
    Solvers("native", BOTH).solve(STEP)
    Solvers("auto:accuracy=medium", BOTH).solve(STEP)
    Solvers("native:accuracy=medium", BOTH).solve(STEP, accuracy=1e-6)
    Solvers("native", BOTH, accuracy=None).solve(STEP)
    Solvers("scs", BOTH, accuracy=None).solve(STEP)
    LISTENERS.reset(token)
    assert asked == [1e-2, 1e-4, 1e-6, 1e-9, 1e-4]


def test_usage_is_plain_data():
    solvers = Solvers("logdet-step=scs", BOTH)
    gaps = [solvers.solve(model).gap for model in (STEP, STEP, DESIGN)]
    step, design = json.loads(json.dumps(solvers.usage()))
    assert (step["solver"], step["problems"], step["max_gap"]) == ("scs", 4, gaps[0])
    assert min(step["build_seconds"], step["solve_seconds"]) > 0
    assert (design["model"], design["problems"]) == ("optimal-design", 1)


def test_the_certificate_overrules_the_backend():
    answer = solve(STEP, Liar(), throw=False)
    assert (answer.status, answer.solver_status) == ("inaccurate", "optimal")
    with pytest.raises(SolveError, match="logdet-step on liar is inaccurate"):
        solve(STEP, Liar())


def test_a_panic_is_a_status():
    answer = solve(STEP, Raiser(), throw=False)
    assert (answer.status, answer.x, answer.gap) == ("failed", None, np.inf)
    assert answer.solver_status == "PanicException: no progress"


def test_only_auto_moves_on(monkeypatch):
    monkeypatch.setattr(NativeBackend, "attempt", lambda *_: Attempt(None))
    assert solve(STEP, "native", throw=False).status == "failed"
    solvers = Solvers("auto", BOTH)
    answer = solvers.solve(STEP)
    assert [answer.solver, *(one.solver for one in answer.failures)] == ["clarabel", "native"]
    counts = [(row["solver"], row["problems"], row["failures"]) for row in solvers.usage()]
    assert counts == [("native", 0, 1), ("clarabel", 2, 0)]
    result = optmdp.run("random:states=2,horizon=2", learner="logdet-ftrl", episodes=30)
    assert any(note.startswith("logdet-step on native ended as failed") for note in result.notes)


@pytest.mark.parametrize(
    ("owner", "method", "solver"),
    [
        (NativeBackend, "attempt", "auto"),
        (LogdetStep, "certify", "auto"),
        (LogdetStep, "certify", Liar()),
        (LogdetStep, "solve_with", "clarabel"),
    ],
)
def test_a_bug_in_our_own_code_is_raised(monkeypatch, owner, method, solver):
    monkeypatch.setattr(owner, method, lambda self, *_: self.planted)
    with pytest.raises(AttributeError, match="planted"):
        solve(STEP, solver, throw=False)


def test_options_as_solvers_spell_them():
    assert choose("scip:limits/time=5,limits/gap=1e-3").backend.options == {
        "limits/time": 5,
        "limits/gap": 1e-3,
    }
    assert Solvers("best-policy=scip:limits/time=5,logdet-step=scs:max_iters=1e4").solve(STEP)


def test_the_native_path_imports_no_modelling_language():
    script = (
        "import sys; from optmdp.models import LogdetStep; from optmdp.solvers import Solvers;"
        "Solvers('auto', ['logdet-step']).solve(LogdetStep.from_costs([[0], [1]], [0, 1]));"
        "print({'cvxpy', 'pyomo', 'optmdp.solvers.discovery'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_backends_face_the_same_random_streams():
    mdp, learner = "random:actions=16,states=2,horizon=2", "logdet-ftrl:tau=40"
    specs = [
        "native:accuracy=high",
        "native:accuracy=1e-7",
        "scs:accuracy=1e-5",
        "clarabel:accuracy=medium",
    ]
    runs = [optmdp.run(mdp, "switching", learner, spec, 1500, seed=3) for spec in specs]
    for spec, other in zip(specs, runs, strict=True):
        assert [row["solver"] for row in other.solved] == [spec.partition(":")[0]]
        assert other.curve.regret == pytest.approx(runs[0].curve.regret, abs=0.05)
    reseeded = optmdp.run(mdp, "switching", learner, specs[0], 1500, seed=4)
    assert abs(reseeded.curve.regret - runs[0].curve.regret).max() > 2


def test_an_answer_that_meets_the_next_backends_default_stands():
    class Rough(LogdetStep):
        kernel = staticmethod(lambda model, request: Attempt(np.array([0.5 + 1e-7, 0.5 - 1e-7])))

    step = Rough.from_costs(np.eye(2), [0, 0])
    assert (solve(step).solver, solve(step).failures) == ("native", ())
    assert solve(step, accuracy=1e-8, throw=False).failures
