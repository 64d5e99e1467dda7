"""The same problem in other units gives the same result."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import optmdp
from optmdp.learners import LEARNERS, Learner, Play
from optmdp.learners.exp_weights import ExpWeights
from optmdp.linalg.whitening import whitening
from optmdp.mdp import Policy, from_arrays, from_table, make_mdp, uniform_policy
from optmdp.mdp.discretise import discretise
from optmdp.mdp.normal_form import normal_form
from tests.instances import no_constant_mdp

DENSE = make_mdp("random:dimension=4,horizon=3,states=6,seed=7")


def restated(matrix=1.0, unit=1.0, level=0.0, mdp=DENSE):
    """`mdp` with the features phi' matrix, and the losses level + unit * loss."""
    matrix = matrix * np.eye(mdp.dimension) if np.ndim(matrix) < 2 else matrix
    inverse = np.linalg.inv(matrix)
    psi = [inverse @ mdp.psi.dense(h, mdp.dimension, mdp.states) for h in range(mdp.horizon - 1)]
    return from_arrays(mdp.features.dense() @ matrix, psi, (level + unit * mdp.theta) @ inverse.T)


def ill_conditioned(seed, dimension=4):
    left, right = np.linalg.qr(np.random.default_rng(seed).normal(size=(2, dimension, dimension))).Q
    return left * np.geomspace(1e3, 1e-3, dimension) @ right


def table(penalty):
    """Five states, and a sixth that nothing leads to."""
    rng = np.random.default_rng(3)
    moves = np.pad(rng.dirichlet([0.5] * 5, (3, 6)), [(0, 0), (0, 0), (0, 1)])
    rewards = np.vstack([rng.random((5, 3)), np.full(3, penalty)])
    return from_table(moves, rewards, horizon=4)


def ratio(mdp, learner):
    return optmdp.run(mdp, "stationary", learner, episodes=1500).ratio


plain_ratio = cache(lambda learner: ratio(DENSE, learner))


def assert_alike(changed, plain):
    assert abs(changed - plain) <= abs(plain) / 4 + 0.01


@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=4)
@given(
    matrix=st.sampled_from([1e-3, 1e3]) | st.integers(0, 99).map(ill_conditioned),
    losses=st.sampled_from([(0.003, 0.5), (7000, -3000)]),
)
def test_units_do_not_matter(learner, matrix, losses):
    assert_alike(ratio(restated(matrix, *losses), learner), plain_ratio(learner))


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_unreachable_penalty_does_not_matter(learner):
    assert_alike(ratio(table(-5000), learner), ratio(table(0.5), learner))


@given(st.integers(0, 99))
def test_whitened_features_fill_the_ball_whatever_map_they_went_through(seed):
    plain, changed = (
        whitening(m.features, True)(m.features) for m in (DENSE, restated(ill_conditioned(seed)))
    )
    assert_allclose(changed.values, plain.values, atol=1e-7)
    assert_allclose(np.linalg.norm(plain.values, axis=-1).max(axis=(1, 2)), 1)
    losses = np.random.default_rng(seed).uniform(-1, 1, DENSE.theta.shape)
    assert np.linalg.norm(plain.fit(DENSE.features.dot(losses)), axis=1).max() <= (1.2 * 4) ** 0.5


def shown_to_a_plug_in(run):
    """The features (H, n, d) and the losses (H, n) that it is sent while `run` runs it."""
    batches = []

    class Recorder(Learner):
        def learn(self, task):
            batches.clear()
            while True:
                batches.append((yield Play(uniform_policy(), 10)))

    run(Recorder())
    features = np.concatenate([batch.features.dense() for batch in batches], axis=1)
    return features, np.hstack([batch.losses for batch in batches])


def shown_on(mdp):
    return shown_to_a_plug_in(lambda plug_in: optmdp.run(mdp, "stationary", plug_in, episodes=200))


def test_a_plug_in_gets_valid_inputs_unchanged():
    features, losses = shown_on(DENSE)
    small, band = shown_on(restated(1e-3, 0.003, 0.5))
    assert_allclose(small, 1e-3 * features)
    assert_allclose(band, 0.5 + 0.003 * losses)


@pytest.mark.parametrize(
    "mdp",
    [restated(1e3, 7000, -3000), from_arrays(no_constant_mdp().features.dense(), theta=[[-5, 9]])],
)
def test_a_plug_in_gets_other_inputs_in_the_normal_form(mdp):
    features, losses = shown_on(mdp)
    assert np.linalg.norm(features, axis=-1).max() <= 1 + 1e-9
    assert -1e-9 <= losses.min() < 0.2 < 0.8 < losses.max() <= 1 + 1e-9
    assert_allclose(
        np.matvec(features, np.matvec(np.linalg.pinv(features), losses)), losses, atol=1e-9
    )


def test_a_plug_in_may_assign_its_parameters_and_notes():
    class Remarking(Learner):
        def learn(self, task):
            task.parameters, task.notes = {"eta": 3}, ["a remark"]
            yield Play(uniform_policy(), task.episodes)

    result = optmdp.run(DENSE, "stationary", Remarking(), episodes=5)
    assert (result.parameters, result.notes) == ({"eta": 3}, ["a remark"])


def test_the_normal_form_is_the_same_process():
    assert normal_form(DENSE) is DENSE
    normal = normal_form(restated(ill_conditioned(0), 7000, -3000))
    assert_allclose(normal.transition_matrix(1), DENSE.transition_matrix(1), atol=1e-8)
    assert_allclose(
        normal.losses, (DENSE.losses - DENSE.losses.min()) / np.ptp(DENSE.losses), atol=1e-8
    )
    assert np.linalg.norm(normal.features.values, axis=-1).max() == pytest.approx(1)


@pytest.mark.parametrize("form", ["thetas", "policies"])
def test_a_user_s_class_acts_on_raw_features(form):
    mdp = restated(ill_conditioned(1), 7000, -3000)
    best = mdp.features.fit(mdp.q_values(mdp.losses))

    def greedy(theta):
        return Policy.of(lambda h, phi: np.eye(mdp.actions)[(phi @ theta[h]).argmin(axis=1)])

    policies = np.array([-best, best]) if form == "thetas" else [greedy(-best), greedy(best)]
    result = optmdp.run(mdp, "stationary", ExpWeights(policies=policies), episodes=2000)
    assert result.class_gap < 1e-6 * result.uniform_regret
    assert result.ratio < 0.2


@pytest.mark.parametrize("learner", ["logdet-ftrl", "lsvi-ucb", "po-lsbe"])
def test_one_loss_vector_is_pooled_over_layers_whose_features_differ(learner):
    losses = np.tile(DENSE.theta[0], (3000, 1))
    assert optmdp.run(DENSE, losses, learner).ratio < 0.1


@pytest.mark.parametrize("learner", ["logdet-ftrl", "logdet-ftrl:scale=false"])
def test_pooling_is_unbiased_where_each_layer_has_its_own_constant(learner):
    sizes = np.array([[1, 1, 1, 1], [0.3, 1, 0.1, 0.7], [0.5, 0.1, 0.3, 1]])
    psi = [DENSE.psi.dense(h, 4, 6) / sizes[h, :, None] for h in range(2)]
    mdp = from_arrays(DENSE.features.dense() * sizes[:, None, None], psi)
    losses = np.tile([0.9, 0.35, 0.8, 0.3], (3000, 3, 1))
    pooled, apart = (optmdp.run(mdp, each, learner).ratio for each in (losses[:, 0], losses))
    assert pooled < 1.5 * apart


@pytest.mark.parametrize("learner", ["logdet-ftrl", "lsvi-ucb"])
def test_single_precision_adds_no_directions(learner):
    matrix = np.random.default_rng(0).random((4, 24))
    features = DENSE.features.dense() @ matrix
    single, double = (DENSE.with_features(features.astype(kind)) for kind in (np.float32, float))
    assert_alike(ratio(single, learner), ratio(double, learner))


@pytest.mark.parametrize("learner", ["logdet-ftrl", "lsvi-ucb"])
def test_the_losses_level_does_not_matter_to_features_that_are_a_little_off(learner):
    rounded = discretise(DENSE, 0.2).mdp
    band = replace(rounded, theta=0.5 + 0.003 * rounded.theta)
    assert_alike(ratio(band, learner), ratio(rounded, learner))


@pytest.mark.parametrize("learner", ["logdet-ftrl", "lsvi-ucb"])
def test_a_policy_reads_no_rounding_in_redundant_features_without_a_constant(learner):
    rng = np.random.default_rng(5)
    features = (rng.normal(size=(40, 5, 4)) + 0.5) @ rng.normal(size=(4, 12))
    mdp = from_arrays([features], theta=-rng.random((1, 12)), start=np.full(40, 1 / 40))
    result = optmdp.run(mdp, "stationary", learner, episodes=1500)
    assert result.ratio < 0.1
    nudged = features * (1 + 1e-15 * rng.normal(size=features.shape))
    assert_allclose(result.policy(0, nudged), result.policy.table(mdp.features)[0], atol=1e-4)


@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=2)
@given(st.integers(0, 2), st.sampled_from([-1e6, -2, 0.7, 30]))
def test_a_cost_that_every_policy_pays_in_one_layer_does_not_matter(learner, layer, fee):
    dear = replace(DENSE, theta=DENSE.theta + fee * np.eye(3)[layer, :, None])
    assert_alike(ratio(dear, learner), plain_ratio(learner))


@pytest.mark.parametrize("learner", ["logdet-ftrl", "tracker", "psrl", "lsvi-ucb"])
@pytest.mark.parametrize("fee", [-0.5, 100])  # the first leaves no hint of the prize's size
def test_a_lock_is_opened_whatever_its_last_layer_costs(learner, fee):
    lock = make_mdp("lock")
    with_fee = replace(lock, theta=lock.theta + fee * np.eye(5)[4, :, None])
    assert ratio(with_fee, learner) < (0.45 if learner == "logdet-ftrl" else 0.3)


def test_the_level_of_discounted_costs_does_not_matter():
    rng = np.random.default_rng(1)
    moves, costs = rng.dirichlet([0.5] * 5, (3, 5)), rng.random((5, 3))
    low, high = (from_table(moves, costs=costs + c, horizon=6, discount=0.95) for c in (0, 100))
    assert_alike(ratio(high, "logdet-ftrl"), ratio(low, "logdet-ftrl"))


def test_a_constant_that_is_added_is_explored_like_any_direction():
    assert ratio(no_constant_mdp(), "psrl") < 0.1


@pytest.mark.parametrize("learner", ["logdet-ftrl", "tracker", "psrl"])
def test_one_hot_features_without_a_constant_keep_their_losses_level(learner):
    rng = np.random.default_rng(0)
    features = rng.uniform(0.2, 1, (30, 3, 1)) * np.eye(3)
    mdp = from_arrays([features], theta=[[700, 900, 1000]], start=np.full(30, 1 / 30))
    assert mdp.features.width == 1
    assert ratio(mdp, learner) < 0.15
