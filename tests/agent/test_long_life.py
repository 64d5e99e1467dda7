"""Copies, forks, locks and bounds."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from optmdp import Agent, Log, OptmdpError, load_policy
from optmdp.agent import journal
from tests.agent.test_journal import FEATURES, SIZES, play

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="it has no fork and no flock")
COPIES = [copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("learner", ["tracker", "exp-weights"])
def test_a_copy_goes_on_alike_and_leaves_the_journal_alone(copied, learner, tmp_path):
    agent = Agent(learner, **SIZES, journal=tmp_path / "journal")
    play(agent, range(61))
    twin, policy = copied(agent), copied(agent.policy)
    assert_allclose(policy(1, FEATURES[:20]), agent.policy(1, FEATURES[:20]), atol=1e-6)
    assert play(twin, range(61, 100)) == play(agent, range(61, 100))
    assert len(Log.read(tmp_path / "journal").actions) == 100


def test_the_policy_of_the_papers_exploration_is_saved(tmp_path):
    agent = Agent("logdet-ftrl:preset=paper", **SIZES)
    play(agent, range(40))
    agent.policy.save(tmp_path / "policy")
    assert "covers" in agent.policy.arrays()
    for layer in 0, 1:
        saved = load_policy(tmp_path / "policy")(layer, FEATURES[:50])
        assert_array_equal(saved, agent.policy(layer, FEATURES[:50]))


def in_a_fork(job):
    """The child's exit code: 0 if the job ends, and 2 if it is refused."""
    if (child := os.fork()) == 0:
        try:
            job()
            os._exit(0)
        except OptmdpError:
            os._exit(2)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@on_posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("named", [False, True])
def test_a_forked_child_cannot_harm_its_parents_episodes(named, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_IN_MEMORY", 500)
    agent = Agent("uniform", **SIZES, journal=tmp_path / "journal" if named else None)
    play(agent, range(50))

    def child():
        play(agent, range(1000, 1100))
        agent.save(tmp_path / "child")

    assert in_a_fork(child) == (2 if named else 0)
    play(agent, range(50, 120))
    agent.save(tmp_path / "parent")
    assert_array_equal(Log.read(tmp_path / "parent").features, FEATURES[:120])
    if not named:
        steps = [*range(50), *range(1000, 1100)]
        assert_array_equal(Log.read(tmp_path / "child").features, FEATURES[steps])


@on_posix
def test_a_lock_refuses_another_processs_writes_but_not_its_reading(tmp_path):
    agent = Agent("uniform", dimension=1, actions=1, journal=(path := tmp_path / "journal"))
    agent.observe(agent.act([[0]]))
    Log.read(path)  # closing the file would release a lock of the other kind, lockf
    script = f"""if True:
        import optmdp
        reader = optmdp.Agent.load({str(path)!r})
        try:
            reader.act([[0]])
        except optmdp.OptmdpError as error:
            print(reader.played, error, flush=True)
        input()
        reader.observe(reader.act([[0]]))
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        assert other.stdout.readline().startswith("1 another process is writing")
        agent.close()
        other.communicate("\n")
    assert len(Log.read(path).actions) == 2


@pytest.mark.parametrize("again", [lambda path: Agent(**SIZES, journal=path), Agent.load])
def test_a_newer_agent_takes_over_a_journal_with_the_learner_that_wrote_it(again, tmp_path):
    older = Agent("psrl", **SIZES, journal=(path := tmp_path / "journal"))
    play(older, range(4))
    with pytest.raises(OptmdpError, match="seed=0"):  # one that cannot be made takes nothing
        Agent(**SIZES, journal=path, seed=1)
    play(older, range(4, 6))
    newer = again(path)
    with pytest.raises(OptmdpError, match="a newer agent has taken over"):
        play(older, range(2))
    play(newer, range(6, 10))
    older.save(tmp_path / "older")
    assert newer.learner.name == "psrl"
    assert_array_equal(Log.read(path).features, FEATURES[:10])
    assert_array_equal(Log.read(tmp_path / "older").features, FEATURES[:6])


def test_a_temporary_journal_keeps_the_latest_episodes_within_the_memory_limit(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(journal, "_IN_MEMORY", 500)
    monkeypatch.setattr(journal, "room_for_numbers", lambda: 20_000 / 8)
    agent = Agent("uniform", **SIZES)
    with pytest.warns(UserWarning, match="only the latest episodes") as warned:
        play(agent, range(1001))
    agent.save(tmp_path / "agent")
    assert len(warned) == 1
    assert 10_000 < (tmp_path / "agent").stat().st_size < 22_000
    kept = Log.read(tmp_path / "agent").features
    assert_array_equal(kept, FEATURES[1000 - len(kept) : 1000])
    assert Agent.load(tmp_path / "agent").layer == 1


def test_many_actions_stay_within_the_memory_limit(monkeypatch):
    """Each state has 0.16 MB, so keeping all that it meets would pass the limit."""
    monkeypatch.setenv("OPTMDP_MEMORY_GB", "0.01")
    agent = Agent("psrl", dimension=4, horizon=3, actions=5000, journal=False)
    features = np.random.default_rng(0).random((5000, 4))

    def steps(count):
        for step in range(count):
            features[0, 0] = (count + step) / 200
            agent.observe(features[agent.act(features), 1])

    steps(15)  # which loads the kernels
    tracemalloc.start()
    steps(120)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e7


@on_posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    agent = Agent("uniform", **SIZES)
    inside = threading.Thread(target=agent._lock.acquire)
    inside.start()
    inside.join()
    assert in_a_fork(lambda: (signal.alarm(20), agent.policy)) == 0
