from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optmdp.errors import InputError
from optmdp.mdp import make_mdp
from optmdp.models import PolicyArgmin
from optmdp.solvers import solve
from tests.models.awkward import KINDS, awkward
from tests.models.rational import exact


@pytest.mark.parametrize("solver", ["native", "highs", "scip"])
def test_the_lowest_available_index_wins_a_tie(solver):
    features = np.array([[[2.0], [1], [1]], [[1], [1], [1]], [[0], [3], [2]]])
    available = [[1, 1, 1], [0, 1, 1], [0, 1, 1]]
    answer = solve(PolicyArgmin(features, [1.0], available=available), solver).x
    assert (answer.actions.tolist(), answer.margin) == ([1, 1, 2], 1)


@given(st.integers(0, 10**6))
def test_actions_lead_back_to_a_theta_that_gives_them(seed):
    rng = np.random.default_rng(seed)
    features, theta = rng.normal(size=(2, 4, 3, 3)), rng.uniform(-1, 1, (2, 3))
    forward = solve(PolicyArgmin(features, theta), "highs").x
    assert np.array_equal(forward.actions, (features @ theta[:, None, :, None])[..., 0].argmin(-1))
    inverse = solve(PolicyArgmin(features, actions=forward.actions)).x
    assert inverse.margin >= forward.margin - 1e-9
    assert np.array_equal(solve(PolicyArgmin(features, inverse.theta)).x.actions, forward.actions)


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_a_table_that_no_theta_gives_has_no_margin(solver):
    features = np.array([[[0.0], [1]], [[0], [0.5]]])
    margins = [
        solve(PolicyArgmin(features, actions=table), solver).x.margin
        for table in [[0, 0], [0, 1], [0, -1], [-1, -1]]
    ]
    assert margins == pytest.approx([0.5, 0, 1, np.inf])


def test_equal_features_count_as_one_action():
    features = make_mdp("lock").features.dense()
    assert solve(PolicyArgmin(features, actions=np.zeros((5, 2), int))).x.linear


def test_wrong_answers_fail():
    features = np.array([[[1.0], [1], [2]]])
    forward = PolicyArgmin(features, [1.0])
    for action in [1, 2]:
        assert forward.certify(forward.answer(forward.theta, np.array([action]))).gap > 0.1
    inverse = PolicyArgmin(features, actions=[0])
    best = solve(inverse).x
    assert inverse.certify(inverse.answer(best.theta / 2, best.actions, best.proof)).gap > 0.1
    assert inverse.certify(replace(best, margin=9.0)).gap == np.inf


def test_bad_input_is_explained():
    features = np.ones((2, 2, 1))
    with pytest.raises(InputError, match="either theta"):
        PolicyArgmin(features)
    with pytest.raises(InputError, match="from 0 to 1"):
        PolicyArgmin(features, actions=[0, 2])
    with pytest.raises(InputError, match="native cannot solve policy-argmin: use highs"):
        solve(PolicyArgmin(features, actions=[0, 1]), "native")


@pytest.mark.parametrize("solver", ["native", "highs", "scip"])
def test_a_huge_column_that_the_actions_share_hides_nothing(solver):
    rng = np.random.default_rng(0)
    features, theta = 1e-6 * rng.normal(size=(20, 4, 3)), rng.normal(size=3)
    right = (features[..., 1:] @ theta[1:]).argmin(axis=1)
    features[..., 0] = 1e6 * rng.random((20, 1))
    model = PolicyArgmin(features, theta)
    assert np.array_equal(solve(model, solver).x.actions, right)
    assert model.certify(model.answer(theta, (right + 1) % 4)).gap == 20


@pytest.mark.parametrize("kind", KINDS)
def test_answers_are_right_in_exact_arithmetic(kind):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features = awkward(kind, rng.integers(-16, 17, (5, 4, 3)) / 16, rng)
        features[:, 3] = features[:, seed % 3]
        theta, phi = rng.uniform(-1, 1, features.shape[-1]), exact(features.astype(float))
        right = (phi @ exact(theta)).argmin(axis=1)
        for solver in ["auto", "highs", "scip"]:
            assert np.array_equal(solve(PolicyArgmin(features, theta), solver).x.actions, right)

        for table in right, rng.integers(4, size=5):
            found = solve(PolicyArgmin(features, actions=table)).x
            leads = phi - phi[np.arange(5), table, None]
            rivals = (leads != 0).any(axis=-1)
            margin, weights = (leads[rivals] @ exact(found.theta)).min(), exact(found.proof[rivals])
            bound = abs(weights @ leads[rivals]).sum() / weights.sum()
            assert bound - margin <= 2e-4 * max(bound, 1e-4)


def test_a_batch_on_a_table_survives_its_arrays():
    states = make_mdp("riverswim").features
    thetas = np.random.default_rng(0).normal(size=(3, states.shape[0], states.dimension))
    right = np.array([states.dot(theta).argmin(axis=-1) for theta in thetas])
    model = PolicyArgmin(states, thetas).take(np.array([2, 0]))
    assert np.array_equal(solve(model, "highs").x.actions, right[[2, 0]])


def test_scores_that_tie_up_to_rounding_are_always_answered():
    rng = np.random.default_rng(0)
    features = rng.multinomial(4, [0.25] * 4, (1, 200, 6)) / 4 * 0.7
    thetas = 1 + np.geomspace(1e-16, 1e-13, 500)[:, None, None] * rng.normal(size=(500, 1, 4))
    assert solve(PolicyArgmin(features, thetas), "native").gap == 0
    assert solve(PolicyArgmin(features[:, :30], thetas[::25]), "highs").gap == 0


def test_a_theta_without_a_proof_is_certified():
    rng = np.random.default_rng(0)
    features, theta = rng.normal(size=(6, 3, 3)), rng.normal(size=3)
    model = PolicyArgmin(features, actions=(features @ theta).argmin(axis=1))
    best = solve(model).x
    assert model.certify(replace(best, proof=None)).gap < 1e-9
    assert model.certify(model.answer(best.theta / 2, best.actions)).gap >= 0.49
