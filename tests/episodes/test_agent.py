import numpy as np
import pytest
from numpy.testing import assert_array_equal

from optmdp import Agent, InputError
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


def test_it_learns_in_the_users_loop():
    mdp, rng = make_mdp("random:states=3"), np.random.default_rng(0)
    phi, losses = mdp.features.dense(), mdp.losses
    moves = [mdp.transition_matrix(h).cumsum(axis=-1) for h in range(2)]
    agent = Agent(dimension=4, horizon=3, actions=4, episodes=1500)
    for _ in range(1500):
        state = 0
        for h in range(3):
            action = agent.act(phi[h, state])
            agent.observe(losses[h, state, action])
            if h < 2:
                state = moves[h][state, action].searchsorted(rng.random())
    best = mdp.plan()[1]
    assert mdp.value(agent.policy) - best < 0.15 * (mdp.value(uniform_policy()) - best)


def test_only_available_actions_are_chosen():
    agent, chosen = Agent("uniform", dimension=3, horizon=1, actions=3, episodes=60), set()
    for _ in range(60):
        chosen.add(agent.act(np.eye(3), [False, True, True]))
        agent.observe(0)
    assert chosen == {1, 2}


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
    policy = Agent(dimension=3, horizon=2, actions=2, episodes=10).policy
    assert policy(1, np.eye(2, 3)[None], [[False, True]]).tolist() == [[0, 1]]
    with pytest.raises(InputError, match="same d, and layers below the horizon"):
        policy(layer, np.eye(2, dimension)[None])
