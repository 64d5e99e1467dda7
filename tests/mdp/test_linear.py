from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from optmdp import InputError
from optmdp.linalg import batched_backup
from optmdp.mdp import Policy, describe, from_arrays, make_mdp, misspecification, uniform_policy
from tests.instances import random_policy_table, signed_mdp


def value_by_matrices(mdp, policy):
    reach, total = mdp.start, 0
    for h in range(mdp.horizon):
        visits = reach[:, None] * policy[h]
        total += (visits * mdp.losses[h]).sum()
        if h + 1 < mdp.horizon:
            reach = np.einsum("sa,sat->t", visits, mdp.transition_matrix(h))
    return total


@given(st.integers(0, 999), st.integers(1, 3))
def test_planning_finds_the_best_of_all_deterministic_policies(seed, horizon):
    mdp = signed_mdp(seed, horizon=horizon, actions=2, states=2)
    tables = (np.eye(2)[np.reshape(t, (-1, 2))] for t in product([0, 1], repeat=2 * horizon))
    policy, least = mdp.plan()
    assert least == pytest.approx(min(value_by_matrices(mdp, table) for table in tables))
    assert mdp.value(policy) == pytest.approx(least)


@pytest.mark.parametrize("spec", [signed_mdp(), "lock", "deepsea:size=4", "riverswim:horizon=5"])
def test_occupancy_q_values_and_simulation_agree(spec):
    mdp, rng, n = make_mdp(spec), np.random.default_rng(0), 200_000
    table = random_policy_table(mdp, rng)
    expected = value_by_matrices(mdp, table)
    assert mdp.value(table) == pytest.approx(expected)
    assert mdp.start @ np.vecdot(table, mdp.q_values(mdp.losses, table))[0] == pytest.approx(
        expected
    )

    paths = mdp.rollout([Policy(lambda *_: table)], np.zeros(n, int), rng)
    counts = np.zeros(table.shape)
    np.add.at(counts, (np.arange(mdp.horizon)[:, None], paths.states, paths.actions), 1)
    exact = mdp.occupancy(table)
    assert (np.abs(counts / n - exact) <= 5 * np.sqrt(exact / n)).all()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [("riverswim:states=6,horizon=20", 3.3972639592), ("deepsea:size=9,seed=3", 0.99)],
)
def test_known_optimal_returns(spec, expected):
    assert make_mdp(spec).optimal_return() == pytest.approx(expected, abs=1e-9)


def test_uniform_play_opens_the_lock_as_often_as_chance_says():
    mdp = make_mdp("lock:horizon=4,actions=3")
    assert mdp.occupancy(uniform_policy())[-1][mdp.losses[-1] == 0] == pytest.approx([3.0**-4])


def test_zeta_is_zero_for_a_change_of_basis_and_exact_for_a_known_blur():
    assert (
        misspecification(make_mdp("random").with_features(make_mdp("random").table.dense())) < 1e-12
    )
    two_pairs = from_arrays(np.tile(np.eye(2), (2, 2, 1, 1)), [[[1, 0], [0.6, 0.4]]])
    blurred = two_pairs.with_features(np.ones((2, 2, 2, 1)))
    assert describe(blurred)["zeta"] == pytest.approx(0.4)  # both rows are fitted by (0.8, 0.2)


def test_norm_bounds_are_measured_and_not_enforced():
    facts = describe(from_arrays(np.full((2, 1, 1, 1), 0.1), [[[10]]], [[5], [5]]))
    assert (facts["psi_norm"], facts["theta_norm"], facts["norm_bound"]) == (10, 5, 1)


def arrays(**changes):
    phi = np.tile(np.eye(3), (2, 3, 1, 1))
    return {"features": phi, "psi": np.full((1, 3, 3), 1 / 3), "theta": np.ones((2, 3))} | changes


def test_single_precision_thirds_are_accepted():
    mdp = from_arrays(**arrays(psi=np.full((1, 3, 3), 1 / 3, np.float32)))
    assert_allclose(mdp.occupancy(uniform_policy()).sum(axis=(1, 2)), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"psi": [[[1, 0, 0], [0.5, 0.49, 0], [0, 0, 1]]]},
            "layer 0, state 0, action 1 sum to 0.99",
        ),
        ({"psi": [[[1, 0, 0], [1, 0, 0], [0, 0, 0]]]}, "layer 0, state 0, action 2 sum to 0:"),
        ({"psi": [[[1.5, -0.5, 0]] * 3]}, "state 0, action 0 has probability -0.5"),
        ({"psi": np.ones((1, 3, 2))}, r"psi has shape \(1, 3, 2\): give \(1, 3, 3\)"),
        ({"psi": None}, "give psi"),
        ({"theta": [[0, 0, 0], [0, np.nan, 0]]}, r"theta\[1, 1\] is nan"),
        ({"theta": [[0, 0, 0], [0, 1e200, 0]]}, "loss 1e.200 at layer 1, state 0, action 1"),
        ({"features": np.full((2, 3, 3, 3), 1e200)}, "action 0 holds 1e.200"),
        ({"features": np.eye(3)}, r"give \(H, S, A, d\)"),
        ({"features": [[1], [1, 2]]}, "rectangular"),
        ({"start": 3}, "no state 3"),
        ({"start": [0.5, 0.4, 0]}, "its sum 0.9"),
        ({"available": np.zeros((2, 3, 3))}, "no available action"),
    ],
)
def test_bad_arrays_are_refused_with_the_place(changes, message):
    with pytest.raises(InputError, match=message):
        from_arrays(**arrays(**changes))


def test_random_keeps_within_the_zeta_that_it_is_given():
    exact, blurred = make_mdp("random"), make_mdp("random:zeta=0.3")
    linear = exact.transition_matrix(0)
    assert_allclose(blurred.features.dense(), exact.features.dense())
    assert 0.1 < np.abs(blurred.transition_matrix(0) - linear).sum(axis=-1).max() <= 0.3


@pytest.mark.parametrize("spec", [signed_mdp(), "lock", "Taxi-v4:horizon=200", "random:horizon=1"])
@pytest.mark.parametrize("layers", ["each", "one"])
def test_many_plans_at_once_equal_each_alone(spec, layers, monkeypatch):
    monkeypatch.setattr(batched_backup, "_SIDE_BY_SIDE", 2)
    mdp = make_mdp(spec)
    g, shape = mdp.factors, (3, mdp.horizon if layers == "each" else 1, mdp.dimension)
    thetas = np.random.default_rng(0).normal(size=shape)
    alone = [mdp.plan(g.dot(theta + np.zeros((mdp.horizon, 1))))[1] for theta in thetas]
    assert_allclose(batched_backup.least_losses(g, mdp.psi, mdp.start, g, thetas), alone)
