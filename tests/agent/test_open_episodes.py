"""Many episodes at once, whose losses come late, out of order, as totals, or never."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from optmdp import Agent, InputError, Log
from optmdp.learners import Learner, Play
from optmdp.mdp import make_mdp, uniform_policy
from tests.agent.test_contexts import customers
from tests.learners.units.streams import bandit, last_ratio


def serve(agent, features, losses, longest, lost, seed=0):
    """Each loss comes up to `longest` episodes late, or with the chance `lost` never."""
    rng, due, taken = np.random.default_rng(seed), {}, []
    for k, x in enumerate(features):
        taken.append(agent.act(x, episode=k))
        if rng.random() >= lost:
            due.setdefault(k + rng.integers(longest + 1), []).append(k)
        for late in due.pop(k, []):
            agent.observe(losses[late, taken[late]], episode=late)
    return np.array(taken)


@pytest.mark.parametrize("size", ["dimension", "context"])
def test_tracker_learns_from_losses_that_are_late_or_lost(size):
    features, losses = customers(0, 3000)
    if size == "dimension":
        features, theta = bandit(0, 3000)
        losses = features @ theta
    noisy = losses + 0.1 * np.random.default_rng(1).normal(size=losses.shape)
    agent = Agent(**{size: 3}, actions=4)
    assert last_ratio(serve(agent, features, noisy, 200, 0.1), losses, 3000) < 0.1
    assert agent.task.feedback == "delayed"


@pytest.mark.parametrize("learner", ["logdet-ftrl", "psrl", "lsvi-ucb"])
def test_the_other_learners_of_logs_take_late_losses_too(learner):
    contexts, losses = customers(1, 600)
    taken = serve(Agent(learner, context=3, actions=4), contexts, losses, 30, 0.1)
    assert last_ratio(taken, losses, 200) < 0.3


def test_keys_change_nothing_while_episodes_do_not_overlap():
    contexts, losses = customers(2, 100)
    plain = Agent(context=3, actions=4)
    for context, loss, action in zip(
        contexts, losses, serve(Agent(context=3, actions=4), contexts, losses, 0, 0), strict=True
    ):
        assert plain.act(context) == action
        plain.observe(loss[action])


class Recorder(Learner):
    units, learns_from = "raw", ("bandit", "delayed", "total")

    @property
    def learns_from_logs(self):
        return True

    def learn(self, task):
        task.parameters["batches"] = []
        while True:
            task.parameters["batches"].append((yield Play(uniform_policy(), 2)))


def test_the_learner_is_sent_moves_at_once_and_losses_with_their_ages():
    agent = Agent(Recorder(), dimension=1, actions=1)
    for key in "abc":
        agent.act([[ord(key)]], episode=key)
    agent.observe(3, episode="c")
    agent.observe(1, episode="a")
    agent.act([[100]], episode="d")
    agent.observe(4, episode="d")
    first, second = agent.task.parameters["batches"]
    assert (len(first.observed), first.features.values.ravel().tolist()) == (0, [97, 98])
    assert second.observed.features.values.ravel().tolist() == [97, 99, 100]
    assert (second.observed.losses.tolist(), second.ages.tolist()) == ([[1, 3, 4]], [3, 1, 0])
    assert (agent.open_episodes, agent.played, agent.total_loss) == ({"b": [0]}, 3, 8)


def test_it_learns_from_late_totals_of_episodes_whose_steps_interleave(tmp_path):
    mdp, rng = make_mdp("random:states=3"), np.random.default_rng(0)
    phi, moves = mdp.features.dense(), [mdp.transition_matrix(h).cumsum(axis=-1) for h in range(2)]
    agent = Agent(dimension=4, horizon=3, actions=4, journal=tmp_path / "journal")
    paid = []
    for wave in range(100):
        states, totals = np.zeros(8, int), np.zeros(8)
        for h, user in np.ndindex(3, 8):
            action = agent.act(phi[h, states[user]], episode=(wave, user))
            totals[user] += mdp.losses[h, states[user], action]
            if h < 2:
                states[user] = moves[h][states[user], action].searchsorted(rng.random())
        for user in rng.permutation(8):
            agent.observe(totals[user], episode=(wave, user))
        paid.append(totals.mean())
    best, log = mdp.plan()[1], Log.read(tmp_path / "journal")
    warm = Agent(dimension=4, horizon=3, actions=4, start_from=log)
    for value in np.mean(paid[50:]), mdp.value(warm.policy):
        assert value - best < 0.2 * (mdp.value(uniform_policy()) - best)
    assert_array_equal(log.losses[-24:].reshape(8, 3), totals[:, None] * [0, 0, 1])


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_after_any_events_a_saved_agent_and_a_journal_go_on_as_the_original(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("agent")
    sizes = {"context": 2, "actions": 3, "horizon": 2, "terminal_loss": 1, "patience": 6}
    agents = [Agent(**sizes, journal=folder / "journal")]
    for step in range(120):
        if step == 60:
            agents[0].save(folder / "agent")
            agents.append(Agent.load(folder / "agent"))
            agents.append(Agent.load(folder / "journal", journal=folder / "other"))
        key, kind, x = int(rng.integers(5)), rng.random(), rng.integers(3, size=2)
        loss = [1.0, 2.0] if kind > 0.9 else rng.random()
        answers = []
        for agent in agents:
            try:
                if kind < 0.55:
                    answers.append(agent.act(x, episode=key))
                elif kind < 0.58:
                    answers.append(agent.abandon(episode=key))
                else:
                    answers.append(agent.observe(loss, done=kind < 0.7, episode=key))
            except InputError as error:
                answers.append(str(error))
        assert len(set(answers)) == 1
    paid = {(agent.total_loss, agent.played, str(agent.open_episodes)) for agent in agents}
    log = Log.read(folder / "journal")
    assert len(paid) == 1
    assert log.losses.sum() + 2 * agent.played - len(log.losses) == pytest.approx(agent.total_loss)


def test_keys_of_any_kind_outlive_a_crash(tmp_path):
    keys = ["7", 7, ("user", 7), "é\n"]
    agent = Agent(context=1, actions=["x"], journal=tmp_path / "journal")
    for key in [*keys, token := uuid.UUID(int=5)]:
        agent.act([1], episode=key)
    agent.act([1])  # which has no key by which to take it up again
    agent.act([1], episode=0)
    restarted = Agent(context=1, actions=["x"], journal=tmp_path / "journal")
    assert list(restarted.open_episodes) == [*keys, str(token), 0]
    restarted.observe(1, episode=token)
    restarted.observe(1, episode=np.int32(7))
    assert restarted.played == 2


def test_an_episode_is_given_up_after_its_patience():
    agent = Agent(context=1, actions=2, patience=10)
    for key in range(50):
        agent.act([key], episode=key)
    assert list(agent.open_episodes) == list(range(39, 50))
    with pytest.raises(InputError, match=r"38 is unknown.* patience=10"):
        agent.observe(0, episode=38)


def test_a_wrong_key_is_named_and_changes_nothing():
    agent = Agent(context=1, actions=1, horizon=2)

    def refused(message, call, *arguments, episode):
        with pytest.raises(InputError, match=message):
            call(*arguments, episode=episode)

    refused("'a' is unknown", agent.observe, 0, episode="a")
    refused("'a' is unknown", agent.abandon, episode="a")
    refused("give text, an integer", agent.act, [0], episode=0.5)
    agent.act([0], episode="a")
    agent.observe(1, episode="a")
    refused("has had the loss of each step", agent.observe, 1, episode="a")
    agent.act([0], episode="a")
    refused("has taken all its steps", agent.act, [0], episode="a")
    refused("give the episode's key", agent.observe, 1, episode=None)
    agent.observe(2, episode="a")
    refused("'a' is unknown", agent.observe, 2, episode="a")
    assert (agent.played, agent.total_loss) == (1, 3)


@pytest.mark.parametrize("learner", ["exp-weights", "po-lsbe"])
def test_a_learner_that_cannot_wait_refuses_a_second_open_episode(learner):
    agent = Agent(learner, dimension=2, actions=2)
    agent.act(np.eye(2), episode=1)
    with pytest.raises(InputError, match=learner):
        agent.act(np.eye(2), episode=2)


def test_threads_share_an_agent(tmp_path):
    contexts, losses = customers(3, 1500)
    agent = Agent(context=3, actions=4, journal=tmp_path / "journal")

    def request(k):
        action = agent.act(contexts[k], episode=k)
        agent.observe(losses[k, action], episode=k)
        return action

    with ThreadPoolExecutor(6) as pool:
        taken = np.array(list(pool.map(request, range(1500))))
    again = Agent.load(tmp_path / "journal", journal=False)
    assert again.total_loss == agent.total_loss == pytest.approx(losses[range(1500), taken].sum())
    assert_array_equal(again.policy(0, contexts), agent.policy(0, contexts))
    assert last_ratio(taken, losses, 500) < 0.05


@pytest.mark.long
def test_rare_sales_are_learnt_although_they_come_long_before_the_silences():
    rng, rates = np.random.default_rng(5), np.array([0.02, 0.04, 0.08])
    agent, due, taken = Agent(context=3, actions=3), {}, []
    for k, context in enumerate(rng.normal(size=(20_000, 3))):
        taken.append(agent.act(context, episode=k))
        sold = rng.random() < rates[taken[-1]]
        due.setdefault(k + (5 if sold else 500), []).append((k, sold))
        for key, sale in due.pop(k, []):
            agent.observe(-float(sale), episode=key)
    assert (rates.max() - rates[taken].mean()) / (rates.max() - rates.mean()) < 0.3
