"""An agent's files: saving, the journal, logs to start from, and interrupts."""

import sys
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from optmdp import Agent, InputError, Log, OptmdpError
from optmdp.agent import journal
from optmdp.learners import Learner, Play
from optmdp.mdp import uniform_policy

SAMPLES = Path(__file__).with_name("format-1")
POLICY = SAMPLES.parents[1] / "mdp" / "policies" / "format-1" / "policy.npz"
FROM_LOGS = ["logdet-ftrl", "tracker", "psrl", "lsvi-ucb"]
SIZES = {"dimension": 3, "horizon": 2, "actions": 4}

# Features in mixed units, some of which come again, and costs in the hundreds.
_RNG = np.random.default_rng(0)
FEATURES = _RNG.dirichlet(np.ones(3), (1500, 4))[_RNG.integers(1500, size=4000)] * [1e3, 1, 1e-2]
COSTS = FEATURES @ [0.9, 500, 1e4]


def play(agent, steps):
    actions = []
    for t in steps:
        actions.append(agent.act(FEATURES[t], {0, 1, 3} if t % 5 == 0 else None))
        agent.observe(COSTS[t, actions[-1]])
    return actions


def regret(actions, steps):
    best = [COSTS[t, [0, 1, 3] if t % 5 == 0 else slice(None)].min() for t in steps]
    return (COSTS[steps, actions] - best).sum()


@pytest.mark.parametrize("learner", [*FROM_LOGS, "po-lsbe"])
def test_a_saved_agent_goes_on_with_the_same_actions(learner, tmp_path):
    agent = Agent(learner, **SIZES, episodes=60, seed=3)  # K is passed on the way
    play(agent, range(151))
    action = agent.act(FEATURES[151])
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent")
    for name in "played", "layer", "action", "total_loss":
        assert getattr(loaded, name) == getattr(agent, name)
    for each in agent, loaded:
        each.observe(COSTS[151, action])
    assert play(loaded, range(152, 320)) == play(agent, range(152, 320))


@pytest.mark.parametrize("learner", FROM_LOGS[:2])
def test_a_journal_loses_only_the_open_episode(learner, tmp_path):
    path, expected = tmp_path / "journal", play(Agent(learner, **SIZES), range(300))
    killed = Agent(learner, **SIZES, journal=path)
    play(killed, range(101))
    assert play(Agent.load(path), range(100, 201)) == expected[100:201]
    assert play(Agent(learner, **SIZES, journal=path), range(200, 300)) == expected[200:]
    assert Log.read(path).actions.tolist() == expected


def test_the_journal_has_each_actions_probability(tmp_path):
    agent, chances = Agent(**SIZES, journal=tmp_path / "journal"), []
    for t in range(200):
        policy = agent.policy
        action = agent.act(FEATURES[t], {0, 1, 3})
        chances.append(policy(t % 2, FEATURES[t, None], {0, 1, 3})[0, action])
        agent.observe(COSTS[t, action])
    log = Log.read(tmp_path / "journal")
    assert_allclose(log.probabilities, chances, atol=1e-6)
    assert_array_equal(log.features, FEATURES[:200])
    assert_array_equal(log.losses, COSTS[range(200), log.actions])
    assert_array_equal(log.episodes, np.arange(200) // 2)
    assert (log.available == [True, True, False, True]).all()


def test_a_torn_record_is_dropped_and_damage_before_the_end_is_refused(tmp_path):
    path, agent = tmp_path / "journal", Agent("uniform", **SIZES, journal=tmp_path / "journal")
    expected = play(agent, range(4))
    two = path.read_bytes()
    expected += play(agent, range(4, 6))
    three = path.read_bytes()
    for torn in [three[:end] for end in range(len(two), len(three), 7)] + [two + bytes(500)]:
        path.write_bytes(torn)
        again = play(Agent.load(path), range(4, 6))
        assert Log.read(path).actions.tolist() == expected[:4] + again
    for place in range(0, len(two), 5):
        path.write_bytes(damaged := three[:place] + bytes([three[place] ^ 4]) + three[place + 1 :])
        with pytest.raises(InputError):
            Agent.load(path)
        assert path.read_bytes() == damaged


def test_a_cut_or_foreign_file_gets_one_line(tmp_path):
    path, whole = tmp_path / "agent", (SAMPLES / "agent").read_bytes()
    foreign = [b"state,action\n0,1\n", POLICY.read_bytes()]
    for content in [whole[:end] for end in range(0, len(whole), 3)] + foreign:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"^[^\n]*give a whole file[^\n]*$"):
            Agent.load(path)
    with pytest.raises(InputError, match="not a saved agent"):
        Agent(**SIZES, journal=path)
    assert path.read_bytes() == foreign[-1]
    path.write_bytes(whole.replace(b"episodes 1\n", b"episodes 3\n"))
    with pytest.raises(InputError, match="upgrade optmdp"):
        Agent.load(path)


def test_a_journal_is_never_overwritten_or_shared(tmp_path):
    path, first = tmp_path / "journal", Agent("uniform", **SIZES, journal=tmp_path / "journal")
    play(first, range(2))
    first.save(tmp_path / "agent")
    for message, mistake in [
        ("is a journal", lambda: first.save(path)),
        ("is a journal", lambda: Agent("uniform", **SIZES).save(path)),
        ("give the path", lambda: Agent("uniform", **SIZES, journal=True)),
        ("give the path", lambda: Agent("uniform", **SIZES, journal="")),
        ("seed=0, not 1", lambda: Agent("uniform", **SIZES, journal=path, seed=1)),
        ("load that journal", lambda: Agent.load(tmp_path / "agent", journal=path)),
        ("not a journal", lambda: Agent("uniform", **SIZES, journal=tmp_path / "agent")),
    ]:
        with pytest.raises(OptmdpError, match=message):
            mistake()
    play(Agent.load(path, journal=False), range(2))
    assert len(Log.read(path).actions) == 2
    play(Agent.load(tmp_path / "agent", journal=tmp_path / "new"), range(2))
    assert len(Log.read(tmp_path / "new").actions) == 4


@pytest.mark.parametrize("replaced", [False, True])
def test_a_journal_that_loses_its_name_is_reported_and_loses_no_episode(replaced, tmp_path):
    agent = Agent("uniform", **SIZES, journal=(path := tmp_path / "journal"))
    play(agent, range(4))
    agent.policy.save(path) if replaced else path.unlink()
    with pytest.raises(OptmdpError, match="deleted or replaced"):
        play(agent, range(4, 6))
    agent.save(tmp_path / "agent")
    play(Agent.load(tmp_path / "agent", journal=tmp_path / "new"), range(6, 8))
    assert_array_equal(Log.read(tmp_path / "new").features, FEATURES[:8])


def test_the_episodes_of_a_learner_that_failed_can_be_saved(tmp_path):
    class Failing(Learner):
        @property
        def units(self):
            return "raw"

        def learn(self, task):
            yield Play(uniform_policy(), 3)
            raise ZeroDivisionError

    agent = Agent(Failing(), **SIZES)
    with pytest.raises(ZeroDivisionError):
        play(agent, range(8))
    agent.save(tmp_path / "agent")
    assert_array_equal(Log.read(tmp_path / "agent").features, FEATURES[:6])


def test_a_long_history_moves_to_the_disk_and_still_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_IN_MEMORY", 500)
    monkeypatch.setattr(journal, "_REMEMBERED_STATES", 25)
    agent = Agent("uniform", **SIZES)
    actions = play(agent, [*range(20), *range(20)])
    agent.save(tmp_path / "agent")
    actions += play(agent, range(20))
    agent.save(tmp_path / "agent")
    log = Log.read(tmp_path / "agent")
    assert log.actions.tolist() == actions
    assert_array_equal(log.features, np.tile(FEATURES[:20], (3, 1, 1)))


class Idle(Learner):
    def learn(self, task):
        while True:
            yield Play(uniform_policy(), 3)


def test_a_file_names_no_code_to_run(tmp_path):
    Agent(Idle(), **SIZES).save(tmp_path / "agent")
    with pytest.raises(InputError, match="give it to load, as learner="):
        Agent.load(tmp_path / "agent")
    assert Agent.load(tmp_path / "agent", learner=Idle()).played == 0
    Agent(**SIZES, solver="logdet-step=native").save(tmp_path / "agent")
    with pytest.raises(InputError, match="give it to load, as solver="):
        Agent.load(tmp_path / "agent")


@pytest.mark.parametrize("learner", FROM_LOGS[:2])
def test_a_warm_start_beats_a_cold_one(learner, tmp_path):
    play(Agent("uniform", **SIZES, journal=tmp_path / "log"), range(2000))
    warm, steps = Agent(learner, **SIZES, start_from=tmp_path / "log"), range(2000, 2200)
    assert (warm.played, warm.total_loss) == (0, 0)
    warm.save(tmp_path / "agent")
    actions = play(warm, steps)
    assert regret(actions, steps) < 0.5 * regret(play(Agent(learner, **SIZES), steps), steps)
    assert play(Agent.load(tmp_path / "agent"), steps) == actions


def test_a_log_that_never_tried_an_action_does_not_use_up_the_exploration():
    states = np.eye(4).reshape(2, 2, 4)
    log = Log(states[[0] * 2000], [0] * 2000, [5] * 2000, episodes=np.arange(2000) // 2)
    agent = Agent("logdet-ftrl", dimension=4, horizon=2, actions=2, start_from=log)
    for _ in range(200):  # action 1 costs more, but leads to a state where it pays
        agent.observe(5 + (first := agent.act(states[0])))
        agent.observe(5 - 4 * first * agent.act(states[first]))
    assert agent.task.parameters["exploration_episodes"] > 0
    assert agent.policy(0, states[:1])[0, 1] > 0.8


def test_a_log_of_arrays_may_interleave_its_episodes(tmp_path):
    log = Log(FEATURES[:4], [0, 1, 2, 3], [5, 6, 7, 8], episodes=["ann", "bo", "ann", "bo"])
    Agent(**SIZES, start_from=log, journal=tmp_path / "journal")
    assert Log.read(tmp_path / "journal").losses.tolist() == [5, 7, 6, 8]
    for message, mistake in [
        ("2 of 3 steps", lambda: Agent(**SIZES | {"horizon": 3}, start_from=log)),
        (r"\(A, d\) = \(4, 3\)", lambda: Agent(**SIZES | {"actions": 5}, start_from=log)),
        ("episodes that it chose", lambda: Agent("exp-weights", **SIZES, start_from=log)),
        ("step 1 of the log has the action 4", lambda: Log(FEATURES[:2], [0, 4], [0, 0])),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()


def interrupted_at(line, call, within="/optmdp/"):
    """Raise KeyboardInterrupt at that line of those that `call` runs. False if it ran fewer."""
    lines = count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if within in frame.f_code.co_filename else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.mark.parametrize("repeats", [True, False])
def test_an_interrupt_at_any_line_of_observe_changes_no_action(repeats, tmp_path):
    learner, tried = "logdet-ftrl:exploration=none,tau=1", 0
    expected = play(Agent(learner, **SIZES), range(28))
    for line in [*range(90), *range(90, 900, 37)]:
        path = tmp_path / f"journal{line}" if line % 2 else None
        agent = Agent(learner, **SIZES, journal=path)
        actions = [*play(agent, range(19)), agent.act(FEATURES[19])]
        loss = COSTS[19, actions[-1]]
        if interrupted_at(line, lambda agent=agent, loss=loss: agent.observe(loss)):
            tried += 1
            if repeats or agent.action is not None:
                agent.observe(loss)
        assert actions + play(agent, range(20, 28)) == expected
        assert agent.total_loss == pytest.approx(COSTS[range(28), expected].sum())
        assert path is None or Log.read(path).actions.tolist() == expected
    assert tried > 100


def test_an_interrupt_while_the_temporary_file_opens_loses_nothing(tmp_path):
    for line in range(0, 120, 3):
        agent = Agent("uniform", **SIZES)
        actions = play(agent, range(4))
        interrupted_at(line, partial(agent.save, tmp_path / "agent"), within="")
        agent.save(tmp_path / "agent")
        assert Log.read(tmp_path / "agent").actions.tolist() == actions


def test_an_interrupt_while_a_learner_names_itself_stays_an_interrupt():
    learner = Agent("logdet-ftrl:tau=1", **SIZES).learner
    assert interrupted_at(0, partial(str, learner), within="presets.py")


def test_an_abandoned_episode_is_forgotten(tmp_path):
    agent = Agent(**SIZES, journal=tmp_path / "journal")
    play(agent, range(3))
    agent.act(FEATURES[3])
    agent.abandon()
    assert (agent.played, agent.layer, agent.action) == (1, 0, None)
    loaded = Agent.load(tmp_path / "journal", journal=tmp_path / "copy")
    assert play(agent, range(4, 60)) == play(loaded, range(4, 60))
    assert len(Log.read(tmp_path / "journal").actions) == 58


@pytest.mark.parametrize("name", ["agent", "journal"])
def test_files_of_format_1_open(name, tmp_path):
    log = Log.read(SAMPLES / name)
    assert (log.episodes.tolist(), log.losses.tolist()) == ([0, 0, 1], [300, -20, 7])
    assert_array_equal(log.features, [np.eye(2), [[5, 0], [0, 0.1]], np.eye(2)])
    assert (log.actions[1], log.probabilities.tolist()) == (1, [0.5, 1, 0.5])
    agent = Agent.load(SAMPLES / name, journal=tmp_path / "journal")
    assert (agent.played, agent.total_loss, agent.layer) == (2, 288, name == "agent")


@pytest.mark.parametrize("name", ["agent", "journal"])
def test_files_of_format_2_open(name):
    path = SAMPLES.with_name("format-2") / name
    log, agent = Log.read(path), Agent.load(path, journal=False)
    assert (log.columns, log.choices) == (("age", "visits"), ("stay", "go"))
    assert (log.features.tolist(), log.losses.sum()) == ([[30, 2], [41, 5]], 10)
    assert (agent.played, agent.total_loss) == (1, 10)
    assert agent.open_episodes == {("b", 1): ["stay"]}
