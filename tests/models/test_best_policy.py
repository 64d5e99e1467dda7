from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from optmdp.linalg.transitions import Transitions
from optmdp.mdp import from_arrays, make_mdp
from optmdp.mdp.programs import best_policy_model
from optmdp.models import BestPolicy, PolicyArgmin, Status
from optmdp.models.best_policy.model import Plan
from optmdp.solvers import solve
from tests.instances import signed_mdp
from tests.models.awkward import KINDS, awkward
from tests.models.rational import exact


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


@pytest.mark.parametrize("solver", ["native", "highs", "scip"])
def test_orders_forbidden_by_a_penalty(solver):
    with np.load(Path(__file__).with_name("shelf_with_penalty.npz")) as shelf:
        psi, losses = shelf["P"].swapaxes(0, 1).reshape(15, 5), -shelf["R"]
    pairs = np.broadcast_to(np.eye(15).reshape(5, 3, 15), (6, 5, 3, 15))
    model = BestPolicy(pairs, [psi] * 5, np.eye(5)[0], [losses] * 6)
    assert solve(model, solver).objective == pytest.approx(-8.4921875)


def exact_loss(phi, psi, start, losses, actions=None):
    values = exact(np.zeros(len(start)))
    for h in reversed(range(len(losses))):
        q = exact(losses[h]) + (exact(phi[h]) @ exact(psi[h]) @ values if h < len(psi) else 0)
        values = q.min(axis=1) if actions is None else q[np.arange(len(q)), actions[h]]
    return exact(start) @ values


@pytest.mark.parametrize("kind", [*KINDS, "tiny", "mostly penalties"])
def test_each_optimal_plan_is_optimal_in_exact_arithmetic(kind):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        phi = rng.multinomial(16, [1 / 3] * 3, (3, 4, 3)) / 16
        psi, start = rng.multinomial(8, [0.25] * 4, (2, 3)) / 8, np.eye(4)[0]
        losses, unit = rng.integers(16, size=(3, 4, 3)) / 16, 1
        if kind == "tiny":
            losses, unit = losses * 1e-9, 1e-9
        elif kind == "mostly penalties":
            losses += 1e10 * (rng.random(losses.shape) < 0.6)
        elif kind in ("penalty", "duplicates"):
            losses[..., 0] = 1e10 if kind == "penalty" else losses[..., 1]
        else:
            losses = awkward(kind, losses, rng)
        model, data = BestPolicy(phi, psi, start, losses), (phi, psi, start, losses.astype(float))
        least = exact_loss(*data)
        for solver in ["auto", "highs", "scip"]:
            assert exact_loss(*data, solve(model, solver).x.actions) - least <= 1e-4 * unit
        for actions in rng.integers(3, size=(5, 3, 4)):
            gap = model.certify(Plan(actions, model.occupancy(actions))).gap
            assert gap >= 0.99 * (exact_loss(*data, actions) - least) / unit - 1e-3


def test_a_bound_counts_only_from_a_solver_and_is_shown_as_trusted():
    mdp, rng = make_mdp("random:states=5,actions=3,dimension=2"), np.random.default_rng(0)
    losses = rng.random((3, 5, 3))
    losses[1, 0, 0] = 1e10
    model = best_policy_model(mdp, losses, in_class=True)
    members = PolicyArgmin(mdp.features, rng.uniform(-1, 1, (2000, 3, 2)))
    tables = solve(members).x.actions
    values = np.array([np.vdot(model.occupancy(table), losses) for table in tables])
    best = solve(model, "highs")
    assert best.objective <= values.min() + 1e-4
    assert "trusted" in best.certificate.details
    n = np.argsort(values)[200]
    forged = Plan(tables[n], model.occupancy(tables[n]), members.theta[n], float(values[n]))
    assert values[n] - best.objective <= model.certify(forged).gap < np.inf


def test_repeated_entries_of_psi_add_up():
    psi = Transitions(np.full((1, 2, 1), 0.5), *np.zeros((2, 1, 2), int), np.array([2]))
    assert psi.dense(0, 1, 1) == 1
    model = BestPolicy(np.ones((2, 1, 1, 1)), psi, [1], np.ones((2, 1, 1)))
    assert [solve(model, solver).objective for solver in ["native", "highs"]] == [2, 2]


def least_in_class(phi, psi, start, losses, features):
    """For two layers and d = 2: try a theta between each two directions at which actions tie."""
    tables = []
    for layer in features:
        x, y = (layer[:, :, None] - layer[:, None]).reshape(-1, 2).T
        ties = np.unique(np.arctan2(x, -y).round(12))
        angles = (ties + np.append(ties[1:], ties[0] + 2 * np.pi)) / 2
        tables.append(np.unique((layer @ [np.cos(angles), np.sin(angles)]).argmin(1).T, axis=0))
    states = np.arange(len(start))
    return min(
        start @ (losses[0] + phi[0] @ psi[0] @ losses[1, states, second])[states, first]
        for first, second in product(*tables)
    )


@pytest.mark.parametrize("solver", ["highs", "scip"])
@pytest.mark.parametrize("units", [(1, 1), (1000, 1), (1e8, 1e-8), (1e-8, 1e-8), (-1e8, 1e8)])
def test_the_best_in_class_equals_brute_force_in_any_units(solver, units):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        phi, psi = rng.dirichlet(np.ones(3), (2, 4, 3)), rng.dirichlet(np.ones(4), (1, 3))
        data = phi, psi, np.full(4, 0.25), rng.random((2, 4, 3))
        features = rng.integers(-16, 17, (2, 4, 3, 2)) / 16
        # An offset or a positive factor that a state's actions share changes no argmin.
        offsets, factors = 1e6 * rng.random((2, 4, 1, 2)), 10 ** rng.uniform(-8, 8, (2, 4, 1, 1))
        for given in features * units, (features + offsets) * factors * units:
            found = solve(BestPolicy(*data, given), solver)
            assert found.objective == pytest.approx(least_in_class(*data, features), abs=1e-5)
            scores = exact(given) @ exact(found.x.theta[:, None, :, None])
            assert np.array_equal(scores[..., 0].argmin(axis=-1), found.x.actions)
