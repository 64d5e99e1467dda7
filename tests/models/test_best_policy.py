from dataclasses import replace

import numpy as np
import pytest

from optmdp.mdp import from_arrays, make_mdp
from optmdp.mdp.programs import best_policy_model
from optmdp.models import BestPolicy, Status
from optmdp.solvers import solve
from tests.instances import signed_mdp


def ragged_mdp():
    """Some states lack their cheapest action, and there are several start states."""
    base = make_mdp("random:states=4,actions=3,dimension=3")
    psi = [base.psi.dense(h, 3, 4) for h in range(2)]
    available = np.arange(3) != base.losses.argmin(axis=-1)[..., None]
    start = [0.5, 0.2, 0.3, 0]
    return from_arrays(base.features.dense(), psi, base.theta, start=start, available=available)


@pytest.mark.parametrize("solver", ["native", "highs", "scip"])
def test_the_occupancy_lp_equals_dynamic_programming(solver):
    specs = ["random:seed=1", "random:horizon=1", "lock", "riverswim", "FrozenLake-v1:horizon=8"]
    for mdp in [*map(make_mdp, specs), signed_mdp(), ragged_mdp()]:
        for losses in [mdp.losses, 1e6 * np.random.default_rng(0).random(mdp.features.shape)]:
            solution = solve(best_policy_model(mdp, losses), solver)
            table = np.eye(mdp.actions)[solution.x.actions]
            assert solution.objective == pytest.approx(mdp.plan(losses)[1])
            assert solution.objective == pytest.approx(mdp.value(table, losses))


def test_wrong_plans_fail():
    model = best_policy_model(make_mdp("random"))
    best = solve(model).x
    other = (best.actions + 1) % 4
    assert model.certify(replace(best, actions=other, occupancy=model.occupancy(other))).gap > 0.1
    assert model.certify(replace(best, occupancy=best.occupancy / 2)).gap > 0.1
    assert model.certify(replace(best, actions=other + 9)).gap == np.inf


def test_a_plan_outside_the_class_fails():
    model = best_policy_model(make_mdp("lock"), in_class=True)
    best = solve(BestPolicy.from_arrays(model.arrays())).x
    assert model.certify(best).gap < 1e-6
    assert model.certify(replace(best, theta=-best.theta)).gap == np.inf


def test_a_hard_milp_stops_at_its_time_limit_every_time():
    mdp = make_mdp("random:states=20")
    model = best_policy_model(mdp, np.random.default_rng(0).random((3, 20, 4)), in_class=True)
    solve(model, "highs", time_limit=0.01, throw=False)  # builds it
    for _ in range(2):
        solution = solve(model, "highs", time_limit=0.3, throw=False)
        assert solution.status == Status.TIME_LIMIT
        assert solution.x is None or solution.certificate.details["bound"] < solution.objective


def test_an_infinite_mdp_is_taken_at_its_quadrature():
    mdp = make_mdp("continuous:nodes=16")
    assert solve(best_policy_model(mdp)).objective == pytest.approx(mdp.finest.plan()[1])
