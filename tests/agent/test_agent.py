import numpy as np
import pytest
from numpy.testing import assert_array_equal

from optmdp import Agent, InputError, load_policy
from optmdp.learners import Learner, Play
from optmdp.mdp import Mixture, Policy, make_mdp, uniform_policy


def always(action):
    return Policy.of(lambda _, phi: np.eye(2)[[action] * len(phi)])


def test_the_learner_gets_the_episodes_as_they_happened():
    batches = []

    class Recorder(Learner):
        def learn(self, task):
            while True:
                batches.append((yield Play(Mixture([always(0), always(1)], np.array([1, 0])), 2)))

    agent = Agent(Recorder(), dimension=2, horizon=3, actions=2, episodes=9, terminal_loss=0.75)
    for features, loss, done in [(np.eye(2), 0.1, False), (np.eye(2) / 2, 0.2, True)] * 2:
        agent.act(features)
        agent.observe(loss, done)
    [batch] = batches
    assert_array_equal(batch.losses, [[0.1] * 2, [0.2] * 2, [0.75] * 2])
    assert_array_equal(batch.features.dense()[:, 0], [[0, 1, 0], [0, 0.5, 0], [0, 0, 1]])
    assert_array_equal(batch.features.dense()[:, 1], [[1, 0, 0], [0.5, 0, 0], [0, 0, 1]])
    assert (agent.played, agent.total_loss) == (2, pytest.approx(2.1))


@pytest.mark.parametrize("learner", ["logdet-ftrl", "tracker"])
def test_it_learns_in_the_users_units_with_nothing_declared(learner, tmp_path):
    plain, rng = make_mdp("random:states=3"), np.random.default_rng(0)
    mdp = plain.with_features(plain.features.dense() * [1e4, 1, 1e-3, 50])
    phi, losses = mdp.features.dense(), 200 + 700 * mdp.losses
    moves = [mdp.transition_matrix(h).cumsum(axis=-1) for h in range(2)]
    agent = Agent(learner, dimension=4, horizon=3, actions=4)
    for _ in range(3000):
        state = 0
        for h in range(3):
            action = agent.act(phi[h, state])
            agent.observe(losses[h, state, action])
            if h < 2:
                state = moves[h][state, action].searchsorted(rng.random())
    best = mdp.plan(losses)[1]
    uniform_regret = mdp.value(uniform_policy(), losses) - best
    assert agent.total_loss / 3000 - best < 0.2 * uniform_regret
    agent.policy.save(tmp_path / "policy")
    assert mdp.value(load_policy(tmp_path / "policy"), losses) - best < 0.15 * uniform_regret


@pytest.mark.parametrize(("episodes", "expected"), [(None, [1024, 2048]), (300, [300, 600, 1200])])
def test_the_learners_k_doubles_whenever_it_is_reached(episodes, expected):
    told = {}

    class Listener(Learner):
        def learn(self, task):
            while True:
                told[task.episodes] = task.shared_transitions, task.shared_losses
                yield Play(uniform_policy(), 7)

    agent = Agent(
        Listener(), dimension=1, horizon=1, actions=1, episodes=episodes, shared_losses=True
    )
    for _ in range(1100):
        agent.act([[1]])
        agent.observe(0)
    assert told == dict.fromkeys(expected, (False, True))


@pytest.mark.parametrize("period", [60, 171, 1500])
def test_without_a_k_it_has_no_regret_on_a_square_wave(period):
    agent, arms = Agent("logdet-ftrl", dimension=2, horizon=1, actions=2), np.eye(2)
    wave = (np.arange(10_000) // period) % 2
    for worse in wave.tolist():
        agent.observe(agent.act(arms) == worse)
    assert agent.total_loss - np.bincount(wave).min() < 0.5 * 10_000**0.75


def test_a_learner_may_stop_after_episode_k():
    class Once(Learner):
        def learn(self, task):
            yield Play(uniform_policy(), task.episodes)

    agent = Agent(Once(), dimension=1, horizon=1, actions=1, episodes=1)
    agent.act([[1]])
    agent.observe(0)
    with pytest.raises(InputError, match="stopped after 1"):
        agent.act([[1]])


def test_every_step_is_certified_and_counted():
    rng, agent = np.random.default_rng(0), Agent(dimension=3, horizon=1, actions=9)

    def solved():
        return sum(usage["problems"] for usage in agent.task.solvers.usage())

    for step in range(600):
        before, features = solved(), rng.random((9, 3))
        action = agent.act(features)
        assert solved() == before + 1 or step < 500  # it explores at first, with no model
        agent.observe(features[action, 0])
    assert 0 < agent.task.solvers.usage()[0]["max_gap"] <= 1e-2


@pytest.mark.parametrize("available", [[False, True, True], np.int8([0, 1, 1]), [0, 1, 1], {1, 2}])
def test_only_available_actions_are_chosen(available):
    agent, chosen = Agent("uniform", dimension=3, horizon=1, actions=3), set()
    for _ in range(60):
        chosen.add(agent.act(np.eye(3), available))
        agent.observe(0)
    assert chosen == {1, 2}


@pytest.mark.parametrize("ids", [[0, 1, 2], [0, 2], range(3), {0, 3}])
def test_a_list_of_ids_is_not_read_as_flags(ids):
    with pytest.raises(InputError, match="ids"):
        Agent("uniform", dimension=3, horizon=1, actions=3).act(np.eye(3), ids)


def test_a_mistake_is_named_and_the_agent_carries_on():
    agent = Agent("uniform", dimension=2, horizon=2, actions=2, episodes=1)

    def refused(message, call, *arguments):
        with pytest.raises(InputError, match=message):
            call(*arguments)

    refused("before act", agent.observe, 0)
    refused(r"give \(2, 2\)", agent.act, np.ones(2))
    refused(r"features\[1, 1\] is nan", agent.act, np.diag([1, np.nan]))
    refused("too large", agent.act, np.diag([1, 1e200]))
    refused("no action is available", agent.act, np.eye(2), [0, 0])
    agent.act(np.eye(2))
    refused("twice", agent.act, np.eye(2))
    refused("finite", agent.observe, np.nan)
    refused(r"shape \(2,\)", agent.observe, np.ones(2))
    refused("is None", agent.observe, None)
    refused("terminal_loss", agent.observe, 0, True)
    agent.observe(0.25)
    agent.act(np.eye(2))
    agent.observe(0.5, done=True)
    assert agent.total_loss == 0.75


@pytest.mark.parametrize(("layer", "dimension"), [(2, 3), (-1, 3), (0, 5)])
def test_a_policy_refuses_a_layer_or_features_that_it_was_not_made_for(layer, dimension):
    policy = Agent("logdet-ftrl", dimension=3, horizon=2, actions=2, episodes=10).policy
    assert policy(1, np.eye(2, 3)[None], [[False, True]]).tolist() == [[0, 1]]
    with pytest.raises(InputError, match="same d, and layers below the horizon"):
        policy(layer, np.eye(2, dimension)[None])
