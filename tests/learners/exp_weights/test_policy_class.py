from itertools import product

import numpy as np
import pytest

from optmdp.errors import InputError
from optmdp.learners.exp_weights.listing import list_policies
from optmdp.learners.exp_weights.policy_class import LinearClass, linear_thetas
from optmdp.linalg.argmin_margins import least_actions
from optmdp.mdp import Features, from_arrays, make_mdp, uniform_policy
from optmdp.mdp.programs import best_policy_model
from optmdp.models import PolicyArgmin
from optmdp.solvers import solve
from tests.instances import signed_mdp
from tests.models.test_best_policy import ragged_mdp


def class_of(mdp, budget, seed=0):
    rng = np.random.default_rng(seed)
    return LinearClass(linear_thetas(mdp.features, mdp.horizon, mdp.dimension, budget, rng))


def tables_of(states, thetas):
    return {tuple(table.ravel()) for table in least_actions(states, thetas)}


@pytest.mark.parametrize("scale", [1, 1e-3])  # the second puts many tables near the margin
def test_the_list_holds_just_the_tables_that_the_lp_realises(scale):
    phi = scale * np.random.default_rng(0).uniform(-0.5, 0.5, (3, 3, 2))
    tables = product(range(3), repeat=3)
    linear = {table for table in tables if solve(PolicyArgmin(phi, actions=table)).x.linear}
    states = Features.of(phi[None])
    assert 0 < len(linear) < 27
    assert tables_of(states, list_policies(states, len(linear))) == linear
    assert list_policies(states, len(linear) - 1) is None


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_the_milp_equals_brute_force_over_the_list(solver):
    mdps = [signed_mdp(seed, 2, horizon=2, actions=3, states=4) for seed in range(3)]
    mdps += [make_mdp("random:dimension=3,horizon=2,actions=2,states=4"), make_mdp("lock")]
    restricted = 0
    for mdp in [*mdps, ragged_mdp()]:
        tables = np.eye(mdp.actions)[
            least_actions(mdp.features, list_policies(mdp.features, 10**4))
        ]
        visits = np.array([mdp.occupancy(table) for table in tables])
        for losses in [mdp.losses, np.random.default_rng(1).random(mdp.features.shape)]:
            least = (visits * losses).sum(axis=(1, 2, 3)).min()
            found = solve(best_policy_model(mdp, losses, in_class=True), solver)
            assert found.objective == pytest.approx(least, abs=1e-5)
            restricted += least > mdp.plan(losses)[1] + 1e-3
    assert restricted >= 3


def test_a_class_that_fits_is_whole():
    mdp = make_mdp("lock")
    policies = class_of(mdp, 250)
    assert len(policies) == len(tables_of(mdp.features, policies.thetas)) == 3**5


@pytest.mark.parametrize("budget", [1, 7, 200])
def test_a_net_fills_its_budget_with_distinct_policies(budget):
    mdp = make_mdp("lock")
    policies = class_of(mdp, budget)
    assert len(policies) == len(tables_of(mdp.features, policies.thetas)) == budget
    assert (policies.thetas[0] == policies.thetas[0, 0]).all()


def test_members_act_as_their_tables_say_and_never_take_a_missing_action():
    mdp = ragged_mdp()
    policies, states = class_of(mdp, 20), mdp.features
    tables = policies.tables(states, slice(None))
    assert not tables[:, ~states.available].any()
    for policy, table in zip(policies, tables, strict=True):
        assert np.array_equal(policy(1, states.dense()[1], states.available[1]), table[1])


@pytest.mark.parametrize("spec", ["random", "lock", "riverswim"])
def test_the_class_gap_is_small(spec):
    mdp = make_mdp(spec)
    best = mdp.plan()[1]
    gap = min(map(mdp.value, class_of(mdp, 1024))) - best
    assert gap < 0.1 * (mdp.value(uniform_policy()) - best)


def test_features_that_differ_by_rounding_are_equal_and_a_class_without_margin_is_explained(
    monkeypatch,
):
    rounded = from_arrays([[[[0.3, 0.4], [0.1 + 0.2, 0.4], [0.4, 0.5]]]], theta=[[1, 1]])
    assert tables_of(rounded.features, list_policies(rounded.features, 9)) == {(0,), (2,)}
    assert solve(PolicyArgmin(rounded.features.dense()[0], actions=[0])).x.linear
    assert solve(best_policy_model(rounded, in_class=True)).x.actions.tolist() == [[0]]
    close = from_arrays([[[[0.3, 0.4], [0.300001, 0.4]]]], theta=[[1, 1]])
    assert solve(best_policy_model(close, in_class=True)).x.actions.tolist() == [[0]]
    monkeypatch.setattr("optmdp.models.best_policy.in_class.MARGIN", 2)  # which no theta reaches
    with pytest.raises(InputError, match="the class is empty"):
        solve(best_policy_model(close, in_class=True))
