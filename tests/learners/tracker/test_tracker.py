import runpy
from pathlib import Path

import numpy as np
import pytest

import optmdp
from optmdp.learners import make_learner
from optmdp.mdp import from_arrays
from tests.instances import no_constant_mdp, signed_mdp
from tests.learners.driver import arena_and_task

ARMS = from_arrays(np.eye(2)[None, None])
K = np.arange(2000)


def arms(first, second, seed=0):
    losses = np.stack([first + 0.0 * K, second + 0.0 * K], axis=1)
    return optmdp.run(ARMS, losses, "tracker", seed=seed)


@pytest.mark.parametrize(
    ("mdp", "adversary"),
    [("lock", "switching"), ("riverswim", "trap"), ("lock", "stationary:noise=true")],
)
def test_it_learns_changing_and_noisy_losses(mdp, adversary):
    assert optmdp.run(mdp, adversary, "tracker", episodes=3000).ratio < 0.2


@pytest.mark.parametrize(
    "mdp", [signed_mdp(), no_constant_mdp(), "continuous", "deepsea", "riverswim:features=low-rank"]
)
def test_it_learns_on_any_features(mdp):
    assert optmdp.run(mdp, "stationary", "tracker", episodes=1000).ratio < 0.15


def test_it_follows_a_slow_wave_and_is_not_misled_by_a_fast_one():
    assert arms(K // 100 % 2, 1 - K // 100 % 2).regret < -800
    assert arms(K // 2 % 2, 1 - K // 2 % 2).regret < len(K) ** 0.75 / 2


def test_rare_large_losses_are_the_signal():
    assert arms(np.random.default_rng(0).random(len(K)) < 0.04, 0.004).ratio < 0.3


@pytest.mark.parametrize("episode", [30, 300])
def test_a_lone_spike_is_forgotten(episode):
    spike = 1e6 * np.equal(K, episode)
    assert arms(spike, 1 + spike).ratio < 0.15


def test_it_never_reads_the_number_of_episodes():
    arena, task = arena_and_task("riverswim", 50)
    del task.episodes
    plays = make_learner("tracker").learn(task)
    play = next(plays)
    while arena.played < 50:
        play = plays.send(arena.play(play))


def test_a_new_action_is_tried_whatever_the_losses_level():
    agent, played = optmdp.Agent("tracker", dimension=6, horizon=1, actions=2), []
    for k in range(200):  # the best action is offered only from episode 100 on
        offered = [k % 4, 4 if k < 100 else 5]
        played.append(offered[agent.act(np.eye(6)[offered])])
        agent.observe([3, 3, 3, 3, 2, 1][played[-1]] - 1e4)
    assert played[110:].count(5) > 85


def test_its_steps_go_through_the_backends():
    (usage,) = optmdp.run("lock", "trap", "tracker", "clarabel", episodes=6).solved
    assert (usage["model"], usage["solver"]) == ("logdet-step", "clarabel")


def test_real_series(public_mdps, tmp_path):
    data = public_mdps.parent / "series"
    series = runpy.run_path(str(Path(__file__).parents[3] / "docs/studies/series.py"))
    routing = optmdp.run(f"{data}/network.csv:horizon=3", data / "delays.csv", "tracker")
    assert routing.ratio < 0
    battery = series["battery"](series["markets"](data)["NP"])
    assert optmdp.run(*series["write"](tmp_path, "b", *battery), "tracker").ratio < 0.15
