"""Solvers disagree near the edge of their tolerance, and the status must not follow them."""

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest

from optmdp import InputError
from optmdp.comparison import instance
from optmdp.models import MODELS, Certificate, Model, Status
from optmdp.models.contract import Form, Language, Program
from optmdp.solvers import Attempt, solve
from tests.solvers.faulty import Borrowed


def in_cvxpy():
    x, cap = cp.Variable(2, name="x", nonneg=True), cp.Parameter(name="cap")
    return cp.Problem(cp.Minimize(x[0]), [cp.sum(x) == 1, x <= cap])


def in_pyomo():
    model = pyo.ConcreteModel()
    model.cap = pyo.Param(mutable=True, initialize=1.0)
    model.x = pyo.Var(range(2), bounds=(0, model.cap))
    model.total = pyo.Constraint(expr=sum(model.x.values()) == 1)
    model.objective = pyo.Objective(expr=model.x[0])
    return model


class Split(Model):
    """Split 1 into two parts of at most 0.5 - shortage: infeasible for any positive shortage."""

    name = "split"
    forms = (Form("cvxpy", Language.CVXPY), Form("pyomo", Language.PYOMO))

    def __init__(self, shortage):
        self.cap = 0.5 - shortage

    def solve_with(self, form, solve, accuracy):
        formulate = in_cvxpy if form.language is Language.CVXPY else in_pyomo
        outcome = solve(Program(formulate, (), {"cap": self.cap}))
        self.said_infeasible = outcome.infeasible
        return outcome.values.get("x", np.full(2, 0.5))

    def certify(self, answer):
        margin = self.cap - answer.max() / answer.sum()
        return Certificate(max(-margin, 0.0), margin, Status.UNDECIDED)

    def arrays(self):
        return {}


@pytest.mark.parametrize("solver", ["scs", "clarabel", "highs", "scip"])
def test_a_barely_infeasible_program_is_never_optimal(solver):
    said_infeasible = []
    for shortage in (1e-3, 1e-6, 1e-12):
        model = Split(shortage)
        answer = solve(model, solver, shortage / 2, throw=False)
        assert answer.status == "undecided"
        assert answer.objective <= -0.99 * shortage
        said_infeasible.append(model.said_infeasible)
    assert said_infeasible[0]
    assert solver == "clarabel" or not said_infeasible[-1]
    assert solve(Split(-0.1), solver).status == "optimal"


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("junk", ["optimal", [[1], [1, 2]], {}, np.ones((2, 0)), np.nan], ids=str)
def test_junk_is_a_status_on_every_model(name, junk):
    backend = Borrowed()
    backend.solves, backend.attempt = lambda model: True, lambda model, request: Attempt(junk)
    answer = solve(instance(name, "random:states=2"), backend, throw=False)
    assert (answer.status != "optimal", answer.gap) == (True, np.inf)


def test_a_bare_answer_is_refused_with_the_remedy():
    backend = Borrowed()
    backend.attempt = lambda model, request: np.ones(model.shape)
    with pytest.raises(InputError, match="return an Attempt"):
        solve(instance("logdet-step", "random"), backend)
