import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyomo.environ as pyo
import pytest

from optmdp.errors import InputError
from optmdp.mdp import make_mdp
from optmdp.mdp.programs import best_policy_model
from optmdp.models import Certificate, Model, Status
from optmdp.models.contract import Form, Language, Program
from optmdp.solvers import Request, solve
from optmdp.solvers.pyomo_backend import PyomoBackend
from tests.models.estom.cases import make_case

OTHERS = [
    pytest.param(name, marks=pytest.mark.skipif(not shutil.which(program), reason="not installed"))
    for name, program in [("glpk", "glpsol"), ("cbc", "cbc")]
]


class Cheapest(Model):
    """The cheapest distribution under caps. Its answer is the solver's raw outcome."""

    name = "cheapest"
    forms = (Form("linear", Language.PYOMO),)
    builds = 0

    def __init__(self, caps):
        self.caps = np.array(caps, float)

    @classmethod
    def formulate(cls, size):
        cls.builds += 1
        model = pyo.ConcreteModel()
        model.cap = pyo.Param(range(size), mutable=True, initialize=1.0)
        model.x = pyo.Var(range(size), bounds=lambda m, i: (0, m.cap[i]))
        model.total = pyo.Constraint(expr=sum(model.x.values()) == 1)
        model.cost = pyo.Objective(expr=sum((i + 1) * x for i, x in model.x.items()))
        return model

    def solve_with(self, form, solve, accuracy):
        return solve(Program(self.formulate, self.caps.shape, {"cap": self.caps}))

    def certify(self, answer):
        return Certificate(0.0, 0.0)

    def arrays(self):
        return {"caps": self.caps}


@pytest.mark.parametrize("name", ["highs", "scip", *OTHERS])
def test_one_build_serves_changing_and_infeasible_data(name):
    backend, builds = PyomoBackend(name), Cheapest.builds
    steps = [([0, 1, 0], [0, 1, 0]), ([1, 1, 1], [1, 0, 0]), ([0.3] * 3, None), ([0, 0, 1],) * 2]
    for caps, expected in steps:
        outcome = backend.attempt(Cheapest(caps), Request(1e-4)).x
        if expected is None:
            assert not outcome.values  # not the last solve's point
        else:
            assert outcome.values["x"] == pytest.approx(expected)
    assert Cheapest.builds == builds + 1


@pytest.mark.parametrize("name", OTHERS)
def test_other_solvers_work_by_name(name):
    backend, mdp = PyomoBackend(name), make_mdp("random:states=3,actions=2")
    assert "quadratic objective" in backend.obstacle(make_case().model(10))
    losses = np.random.default_rng(0).random(mdp.features.shape)
    for in_class in [False, True]:
        model = best_policy_model(mdp, losses, in_class)
        assert solve(model, backend).objective == pytest.approx(solve(model).objective)


def test_answers_do_not_depend_on_earlier_solves():
    first, second = (make_case(seed=seed, samples=10).model() for seed in range(2))
    backend = PyomoBackend("highs")
    answers = [solve(model, backend).x.occupancy for model in [first, second, first]]
    assert np.array_equal(answers[0], answers[2])
    assert pickle.loads(pickle.dumps(backend)).name == "highs"


def test_a_time_limit_counts_this_solve_alone():
    backend, model = PyomoBackend("highs"), best_policy_model(make_mdp("random"))
    solve(model, backend)
    assert solve(model, backend, time_limit=1e-9, throw=False).status == Status.TIME_LIMIT
    limit = 10 * max(solve(model, backend).solve_seconds for _ in range(3))
    statuses = [solve(model, backend, time_limit=limit, throw=False).status for _ in range(100)]
    assert Status.OPTIMAL in statuses[-5:]


def test_options_reach_the_solver_and_wrong_ones_are_refused():
    model = best_policy_model(make_mdp("random"))
    starved = solve(model, "highs:simplex_iteration_limit=1,presolve=off", throw=False)
    assert (starved.status, starved.solver_status) == (Status.FAILED, "iterationLimit")
    for spec in ["highs:no_such=1", "highs:presolve=maybe", "scip:no/such=1"]:
        with pytest.raises(InputError, match=r"no.such|maybe"):
            solve(model, spec)
    with pytest.raises(InputError, match="does not find"):
        PyomoBackend("no-such-solver")


def test_highs_prints_nothing_and_works_after_outside_use():
    script = """if True:
        import highspy
        from optmdp.solvers import solve
        from tests.models.estom.cases import make_case

        outside = highspy.Highs()
        outside.setOptionValue("output_flag", False)
        outside.setOptionValue("threads", 2)
        outside.minimize(outside.addVariable(0, 1))
        model = make_case(samples=0).model()
        print(solve(model, "highs").status)
        print(solve(model, "highs:threads=1", throw=False).solver_status)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    solved, refused = done.stdout.splitlines()
    assert solved == "optimal"
    assert "threads" in refused


@pytest.mark.long
def test_workers_that_use_highs_leave_no_semaphore_behind():
    flags = "--mdp lock --learner exp-weights:policies=2 --episodes 2 --seeds 2 --jobs 2"
    command = [sys.executable, "-m", "optmdp", "run", *flags.split(), "--solver", "highs"]
    assert (
        "leaked" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )
