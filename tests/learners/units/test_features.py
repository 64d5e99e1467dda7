"""Features that come a batch at a time: nothing is lost, and a wild one harms nothing."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import optmdp
from optmdp.learners import Change, make_learner
from optmdp.learners.exp_weights import ExpWeights
from optmdp.learners.parts import History
from optmdp.learners.units.basis import Basis
from optmdp.learners.units.features import FeatureUnits
from optmdp.mdp import Policy, from_arrays, uniform_policy
from tests.learners.units.streams import FROM_LOGS, bandit, last_ratio, play, ratio, watcher


def restated(kind, features, rng):
    """Features in which the same losses are still linear, or at least nearly so."""
    episodes, _, dimension = features.shape
    late = np.arange(episodes)[:, None] > episodes / 4
    if kind == "mixed":
        left, right = np.linalg.qr(rng.normal(size=(2, dimension, dimension))).Q
        return features @ (left * np.geomspace(1e3, 1e-3, dimension) @ right)
    if kind == "offset":
        return features * np.geomspace(1e3, 1e-8, dimension) + np.eye(dimension)[0] * 1.7e9
    idle = rng.random(features.shape[:2])
    return np.dstack([features, {"late": 1e6 * late * idle, "growing": 1e3**late * idle}[kind]])


KINDS = ["mixed", "offset", "late", "growing"]


@given(st.integers(0, 99), st.sampled_from([*KINDS, "indicators"]), st.integers(1, 7))
def test_converted_sums_equal_those_of_all_episodes_in_the_last_basis(seed, kind, length):
    rng, kept = np.random.default_rng(seed), {}
    features = bandit(seed, 20 * length, dimension=6, actions=2)[0]
    if kind == "indicators":
        features = 3 * np.eye(8)[rng.integers(8, size=features.shape[:2])]
    else:
        features = restated(kind, features, rng)

    def watch(task):
        kept.update(
            history=History(task), total=task.basis.keep(np.zeros(task.dimension), Change.sum)
        )

        def show(batch):
            kept["history"].add(batch.confirmed)
            kept["total"].value += batch.confirmed.features.values.sum(axis=(0, 1))

        return show

    agent, taken = play(watcher(watch, length), features, np.zeros(features.shape[:2]))
    assert (kept["history"].episodes, agent.task.notes) == (len(taken), [])
    images = agent.task.basis.feature_map.at_state(0, features[range(len(taken)), taken])
    assert_allclose(kept["history"].gram[0], images.T @ images, atol=1e-5)
    assert_allclose(kept["total"].value, images.sum(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    "learner",
    [
        "logdet-ftrl",
        "logdet-ftrl:exploration=covertraj,minimiser=force,budget=60,rho=0.5",
        "tracker",
        "lsvi-ucb",
        "po-lsbe",
        "dilated-bonus",
    ],
)
def test_no_learner_notices_a_basis_that_turns_before_each_batch(learner, monkeypatch):
    """Any part of its state that was not converted would then be meaningless."""

    def regret():
        solver = "native:accuracy=high" if make_learner(learner).models else "auto"
        return optmdp.run("continuous:nodes=16", "phased", learner, solver, episodes=150).regret

    plain, meet, rng = regret(), FeatureUnits.meet, np.random.default_rng(0)

    def turning(units, states):
        if units._fit.used.all():
            turn, old = np.linalg.qr(rng.normal(size=units._fit.matrix.shape)).Q, units._fit
            units._take(old._replace(matrix=old.matrix @ turn), turn)
        return meet(units, states)

    monkeypatch.setattr(FeatureUnits, "meet", turning)
    assert regret() == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("learner", [*FROM_LOGS, "po-lsbe"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_learns_whatever_its_features_units(learner, kind):
    features, theta = bandit(1, 500)
    losses = features @ theta
    agent, taken = play(learner, restated(kind, features, np.random.default_rng(1)), losses)
    assert last_ratio(taken, losses, 150) < 0.15
    assert not agent.task.notes


@pytest.mark.parametrize("learner", [*FROM_LOGS, "po-lsbe", "dilated-bonus", "exp-weights"])
@settings(max_examples=2)
@given(
    st.integers(0, 99),
    st.sampled_from([1, 2, 9, 200]),
    st.sampled_from([1e2, -1e4, 1e30]),
    st.booleans(),
)
@example(0, 0, 1e9, False)
def test_one_wild_value_costs_next_to_nothing(learner, seed, episode, size, loss_follows):
    features, theta = bandit(seed, 600)
    wild = features.copy()
    wild[episode, :, seed % 3] = size  # in every action, so that it is played
    losses = (wild if loss_follows else features) @ theta
    assert last_ratio(play(learner, wild, losses)[1], losses, 200) < 0.2


@pytest.mark.parametrize("learner", [*FROM_LOGS, "dilated-bonus"])
@pytest.mark.parametrize("seed", range(2))
def test_features_whose_first_few_are_nearly_dependent_are_learnt(learner, seed):
    rng = np.random.default_rng(seed)
    places = rng.random((400, 1, 1)) + 0.05 * np.arange(4)[:, None]
    bumps = np.exp(-((places - np.linspace(0, 1, 10)) ** 2) / 0.02)
    losses = bumps @ rng.normal(size=10)
    assert last_ratio(play(learner, bumps, losses)[1], losses, 150) < 0.5


def test_features_that_begin_like_indicators_are_still_whitened():
    features, theta = bandit(0, 400)
    features[:5] = 0
    losses, thin = features @ theta, features @ (1 + 0.01 * np.eye(3))
    assert last_ratio(play("psrl", thin, losses)[1], losses, 100) < 0.05


def test_features_that_never_stop_moving_take_few_refits(monkeypatch):
    refits, refit = [], Basis.refit
    monkeypatch.setattr(Basis, "refit", lambda *given: refits.append(refit(*given)))
    places = np.linspace(0, 1, 1000)[:, None, None] + 0.02 * bandit(0, 1000, dimension=1)[0]
    bumps = np.exp(-((places - np.linspace(0, 1, 20)) ** 2) / 0.002)
    play(watcher(lambda _: len), bumps, np.zeros((1000, 4)))
    assert len(refits) < 2 * np.log(4000) / np.log(1.25)


def test_one_wild_value_among_a_lone_states_actions_does_not_hide_its_column():
    features, theta = bandit(3, 1, actions=20)
    mdp, wild = from_arrays([features], theta=[theta]), features.copy()
    wild[0, mdp.losses.argmax(), abs(theta).argmax()] = 1e4
    assert optmdp.run(mdp.with_features([wild]), "stationary", "psrl", episodes=1000).ratio < 0.03


@pytest.mark.parametrize("learner", FROM_LOGS)
def test_a_bonus_does_not_draw_an_agent_to_a_wild_action_that_it_knows_is_bad(learner, tmp_path):
    features, theta = bandit(2, 300)
    play(learner, features, features @ theta)[0].policy.save(tmp_path / "policy")
    features[0, 0, 0] = 1e9 * np.sign(theta[0])
    assert optmdp.load_policy(tmp_path / "policy")(0, features[:1])[0, 0] < 0.05


@pytest.mark.parametrize("learner", FROM_LOGS)
@pytest.mark.parametrize("size", [999, -1e9])
def test_one_wild_value_in_a_table_does_not_hide_its_column(learner, size, tmp_path):
    features, theta = bandit(3, 100)
    mdp = from_arrays([features], theta=[theta], start=np.full(100, 0.01))
    wild = features.copy()
    wild[7, 0, 0] = size
    result = optmdp.run(mdp.with_features([wild]), "stationary", learner, episodes=1000)
    assert result.ratio < 0.15
    result.policy.save(tmp_path / "policy")
    assert ratio(optmdp.load_policy(tmp_path / "policy")(0, wild), features @ theta) < 0.1


@pytest.mark.parametrize("learner", FROM_LOGS)
@pytest.mark.parametrize("dimension", [4, 30])
@pytest.mark.parametrize("wild", [False, True])
def test_a_short_log_is_enough(learner, dimension, wild):
    rng, steps = np.random.default_rng(dimension), 3 * dimension
    features, new = rng.normal(size=(steps, 5, dimension)), rng.normal(size=(300, 5, dimension))
    theta, actions = rng.normal(size=dimension), rng.integers(5, size=steps)
    losses = features[range(steps), actions] @ theta
    if wild:
        losses[[0, -1]], features[1, :, 0] = (1e6, -1e6), 1e6
    log = optmdp.Log(features, actions, losses)
    agent = optmdp.Agent(learner, dimension=dimension, horizon=1, actions=5, start_from=log)
    assert ratio(agent.policy(0, new), new @ theta) < (0.1 if learner in FROM_LOGS[1:3] else 0.5)


@pytest.mark.parametrize("form", ["thetas", "policies"])
def test_a_users_class_acts_on_raw_features_in_every_basis(form):
    features, theta = bandit(4, 200)
    features[:50, :, 2] = 0
    greedy = Policy.of(lambda _, phi: np.eye(4)[(phi @ theta).argmin(axis=1)])
    learner = ExpWeights(policies=theta[None] if form == "thetas" else [greedy])
    taken = play(learner, features, features @ theta)[1]
    assert (taken == (features @ theta).argmin(axis=1)).all()


@pytest.mark.parametrize("learner", FROM_LOGS)
def test_a_long_log_of_uniform_play_opens_a_lock(learner):
    lock, layers = optmdp.make_mdp("lock:horizon=4"), np.arange(4)[:, None]
    _, states, actions = lock.rollout(
        [uniform_policy()], np.zeros(1001, int), np.random.default_rng(0)
    )
    features = lock.features.dense()[layers, states].reshape(-1, 3, 4)
    losses, episodes = lock.losses[layers, states, actions], np.tile(range(1001), 4)
    log = optmdp.Log(features, actions.ravel(), losses.ravel(), episodes)
    agent = optmdp.Agent(learner, dimension=4, horizon=4, actions=3, start_from=log)
    assert lock.value(agent.policy) - lock.plan()[1] < 0.05
