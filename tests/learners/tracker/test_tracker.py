import itertools
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import optmdp
from optmdp.learners import make_learner
from optmdp.mdp import from_arrays, from_table
from tests import hard_losses as hard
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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("problem", [hard.stale_mean, hard.small_unit])
@pytest.mark.long
def test_an_arm_that_was_given_up_is_found_again(problem, seed):
    assert hard.scaled_regret(problem(10_000, seed), 10_000, "tracker", seed) < 0.5


def roads(closed, noise=0.0):
    """Each episode's actions, on three legs with roads of cost 1, 2 and 3, and one of 0.

    In the episodes `closed`, that fourth road costs a million.
    """
    costs = np.tile([1.0, 2, 3, 0], (len(K), 3, 1))
    costs[closed, :, 3] = 1e6
    costs += noise * np.random.default_rng(0).normal(size=costs.shape)
    agent, actions = optmdp.Agent("tracker", dimension=4, horizon=3, actions=4), []
    for legs in costs:
        for leg in legs:
            actions.append(agent.act(np.eye(4)))
            agent.observe(leg[actions[-1]])
    return np.reshape(actions, (-1, 3))


@pytest.mark.parametrize(("first", "noise"), [(0, 0), (0, 0.3), (300, 0.3)])
def test_a_closed_road_does_not_blur_the_others(first, noise):
    actions = roads(first <= K, noise)[first:]
    assert actions[actions < 3].mean() < 0.1  # a blind choice has 1
    assert (actions == 3).mean() < 0.02


def test_a_closed_road_is_found_when_it_opens():
    assert (roads(K < 300)[-300:] == 3).mean() > 0.9


@pytest.mark.parametrize(
    "moving", [lambda k: 100 * (k >= 20), lambda k: k / 100, lambda k: -k / 100]
)
@pytest.mark.parametrize("dense", [True, False])
def test_a_level_that_moves_costs_little(moving, dense):
    rng = np.random.default_rng(0)
    table = from_table(rng.dirichlet([0.5] * 3, (3, 3)), losses=rng.random((3, 3)), horizon=3)
    mdp = optmdp.make_mdp("random") if dense else table
    losses = rng.random(mdp.theta.shape) + moving(np.arange(4000))[:, None, None]
    assert optmdp.run(mdp, losses, "tracker").ratio < 0.1


def test_features_with_heavy_tails():
    features = np.random.default_rng(0).lognormal(0, 1.5, (1000, 5, 3))
    agent, gaps = optmdp.Agent("tracker", dimension=3, horizon=1, actions=5), []
    for offered, losses in zip(features, features @ [1, -0.5, 0.3], strict=True):
        agent.observe(loss := losses[agent.act(offered)])
        gaps.append([loss - losses.min(), losses.mean() - losses.min()])
    assert np.divide(*np.sum(gaps, axis=0)) < 0.1


@pytest.mark.long
def test_it_balances_a_pole_on_features_in_which_the_moves_are_not_linear():
    limits = np.array([2.4, 3, 0.21, 3])
    waves = np.array([c for c in itertools.product(range(3), repeat=4) if sum(c) <= 3])

    def fourier(state):
        return np.kron(np.eye(2), np.cos(np.pi * waves @ ((state / limits + 1) / 2).clip(0, 1)))

    shared = {"shared_transitions": True, "shared_losses": True}
    pole = gymnasium.make("CartPole-v1")
    live = optmdp.run_live(pole, fourier, horizon=200, episodes=35, learner="tracker", **shared)
    assert live.returns.mean() > 27  # the uniform policy lasts 22 steps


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
