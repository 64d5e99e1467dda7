import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import optmdp
from optmdp.episodes import start
from optmdp.learners import make_learner
from optmdp.learners.logdet_ftrl import LogdetFTRL
from optmdp.models import LogdetStep
from tests.instances import no_constant_mdp, signed_mdp
from tests.learners.driver import arena_and_task
from tests.learners.logdet_ftrl.transcription import algorithm_3, practical


def episodes_of(batch):
    return [
        list(zip(*rows, strict=True))
        for rows in zip(batch.states.T, batch.actions.T, batch.losses.T, strict=True)
    ]


@pytest.mark.parametrize("mdp", [signed_mdp(seed=2, actions=6), "riverswim:states=3,horizon=3"])
def test_three_epochs_equal_a_transcription_of_the_paper(mdp):
    constants = {"eta": 6, "gamma": 0.1, "beta": 0.05, "alpha": 2, "tau": 12, "rho": 0.4}
    listing = ",".join(f"{key}={value}" for key, value in constants.items())
    learner = make_learner(f"logdet-ftrl:preset=paper,budget=60,eps_cov=0.5,{listing}")
    arena, task = arena_and_task(mdp, 1000, "phased", solver="native:accuracy=high")
    plays, initial_data, played, epochs = learner.learn(task), [[], [], []], [], []

    play = next(plays)
    while play.episodes != 24:  # CoverTraj gives each layer 20 episodes, the last layer first
        layer = 2 - arena.played // 20
        batch = arena.play(play)
        for episode in episodes_of(batch):
            after = episode[layer + 1][0] if layer < 2 else None
            initial_data[layer].append((*episode[layer][:2], after))
        play = plays.send(batch)
    for _ in range(4):
        played.append(play.policy.table(task.states))
        batch = arena.play(play)
        epochs.append(episodes_of(batch))
        play = plays.send(batch)

    phi = task.states.dense()
    expected, known = algorithm_3(phi, initial_data, epochs[:3], **constants)
    assert 0 < known[1:].mean() < 1
    assert np.abs(played[3] - played[0]).max() > 0.1
    assert_allclose(played, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("mdp", "shared"),
    [(signed_mdp(seed=2, actions=6), False), ("riverswim:states=3,horizon=3", True)],
)
def test_the_default_preset_equals_a_transcription_of_the_manual(mdp, shared):
    K, H, tau = 2500, 3, 25
    arena, task = arena_and_task(mdp, K, "phased", solver="native:accuracy=high")
    task.shared_transitions = task.shared_losses = shared
    refreshes, played, batches = [], [], []
    task.observer = refreshes.append
    plays = start(make_learner("logdet-ftrl"), task).plays
    play = next(plays)
    while len(refreshes) < 6:
        played.append(play.policy.table(task.states))
        batch = arena.play(play)
        batches.append(episodes_of(batch))
        play = plays.send(batch)

    d, whitened = task.dimension, refreshes[0].history.states.dense()
    is_table, gamma = mdp == "riverswim:states=3,horizon=3", 0.025 / tau
    beta = (gamma if is_table else gamma**0.5 / 8) / d**0.5
    rule = {"eta": 600 / H**0.5, "gamma": gamma, "beta": beta, "tau": tau, "is_table": is_table}
    rule |= {"alpha": 0.25 * (K / d) ** 0.5, "rho": 3 * K**-0.25, "damping": 0.2}
    explored = [episode for batch in batches[:-6] for episode in batch]
    expected, lengths = practical(whitened, explored, batches[-6:], K, shared=shared, **rule)
    assert_allclose(played[-6:], expected, atol=1e-6)
    for batch, length in zip(batches[-6:], lengths, strict=True):
        assert 2 / 3 * length <= len(batch) <= 4 / 3 * length + 2


def test_the_paper_s_constants_and_what_they_are_told_to_mean():
    result = optmdp.run("random", "stationary", "logdet-ftrl:preset=paper", episodes=10_000)
    settled = [result.parameters[key] for key in ["eta", "gamma", "beta", "alpha", "tau", "rho"]]
    assert_allclose(settled, [1.67e-6, 8.22, 0.2, 3e3, 100, 0.0408], rtol=2e-3)
    assert result.parameters["exploration_episodes"] <= 5000
    assert "precondition" in result.notes[0]
    assert "short schedule" in result.notes[1]


@pytest.mark.parametrize("adversary", ["stationary", "switching", "phased", "trap"])
@pytest.mark.parametrize(
    ("mdp", "most"),
    [("random:actions=16", 0.08), ("lock", 0.1), ("FrozenLake-v1:horizon=8,is_slippery=0", 0.15)],
)
def test_it_learns(mdp, most, adversary):
    assert optmdp.run(mdp, adversary, episodes=1e5).ratio < most


@pytest.mark.parametrize("mdp", [no_constant_mdp(), signed_mdp()])
def test_it_learns_without_simplex_features(mdp):
    assert optmdp.run(mdp, "stationary", episodes=1e5).ratio < 0.1


def test_a_policy_acts_on_plain_features_as_on_its_table():
    arena, task = arena_and_task("riverswim", 10_000)
    plays = make_learner("logdet-ftrl:exploration=none").learn(task)
    play = next(plays)
    for _ in range(20):
        play = plays.send(arena.play(play))
    table = play.policy.table(task.states)
    assert np.ptp(table[4]) > 0.1
    assert_allclose(play.policy(4, task.states.dense()[4]), table[4], atol=1e-6)


@pytest.mark.parametrize("episodes", [1, 2, 30])
@pytest.mark.parametrize("preset", ["paper", "practical"])
@pytest.mark.parametrize("mdp", ["random:dimension=1,horizon=1,actions=1,states=1", "lock"])
def test_the_smallest_runs_finish(mdp, preset, episodes):
    result = optmdp.run(mdp, "stationary", f"logdet-ftrl:preset={preset}", episodes=episodes)
    assert -1e-9 <= result.regret <= 5 * episodes


class Kinked(LogdetStep):
    @staticmethod
    def regulariser(p, log_det):
        return cp.max(p) - log_det


@pytest.mark.parametrize(
    ("options", "solver", "cause"),
    [
        ({"step": Kinked, "regulariser": "log-barrier"}, "auto", "step does nothing"),
        ({"minimiser": "force"}, "auto", "minimiser does nothing"),
        ({"budget": 10, "exploration": "none"}, "auto", "budget does nothing"),
        ({"eta": 1, "damping": 2}, "auto", "damping does nothing"),
        ({"regulariser": "entropy"}, "scs", "scs does nothing"),
        ({"step": Kinked}, "native", "native cannot solve Kinked"),
    ],
)
def test_what_cannot_take_effect_is_refused_before_the_first_episode(options, solver, cause):
    played = []
    with pytest.raises(optmdp.InputError, match=cause):
        optmdp.run("random", "trap", LogdetFTRL(**options), solver, 1000, progress=played.append)
    assert not played


def test_a_run_says_when_no_state_is_known():
    def notes(learner):
        return " ".join(optmdp.run("random", "stationary", learner, episodes=300).notes)

    assert "known set empty" in notes("logdet-ftrl:preset=paper")
    assert "known set empty" not in notes("logdet-ftrl")
