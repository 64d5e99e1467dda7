"""Regret against losses that swing, in units of H K^(3/4)."""

import numpy as np
import pytest

import optmdp
from optmdp.mdp import from_arrays, make_mdp

K = 10_000
TWO_ARMS = from_arrays(np.eye(2)[None, None])


def wave(period, corner=(0, 1), until=K):
    """`corner` and its opposite in turn, and from `until` on the opposite alone."""
    k, corner = np.arange(K), np.array(corner, float)
    return np.array([corner, 1 - corner])[(k // period % 2) | (k >= until)]


def regret(losses, learner="logdet-ftrl", mdp=TWO_ARMS):
    return optmdp.run(mdp, losses, learner, episodes=K).regret / (mdp.horizon * K**0.75)


@pytest.mark.parametrize("period", [25, 100, 200, 800])
def test_square_waves_on_two_arms(period):
    assert regret(wave(period)) < 0.35


def test_a_wave_that_slows_the_step_and_then_stops():
    assert regret(wave(100, until=6000)) < 0.5


def test_a_step_that_the_user_sets_stays_fixed_and_follows_the_wave():
    learner = "logdet-ftrl:eta=100"
    assert max(regret(wave(period), learner) for period in (100, 200, 300)) > 0.8


def test_opposite_corners_on_a_dense_mdp():
    mdp = make_mdp("random:seed=11")
    corner = np.random.default_rng(0).integers(2, size=mdp.theta.shape)
    assert max(regret(wave(period, corner), mdp=mdp) for period in (200, 400)) < 0.35


def test_rare_large_losses_are_the_signal():
    losses = np.c_[np.random.default_rng(0).random(K) < 0.04, np.full(K, 0.004)]
    assert regret(losses) < 0.1  # uniform play has 0.18, and a learner that clips them 0.36


@pytest.mark.parametrize(
    "learner", ["po-lsbe", "dilated-bonus", "log-barrier", "uob-reps", "glap", "exp-weights"]
)
def test_the_other_steps_adapt_too(learner):
    assert max(regret(wave(period), learner) for period in (100, 300)) < 0.5


@pytest.mark.parametrize(
    "learner", ["logdet-ftrl", "po-lsbe", "dilated-bonus", "log-barrier", "glap", "exp-weights"]
)
def test_faint_losses_that_turn_loud(learner):
    losses = np.where(np.arange(K)[:, None] < 4000, [0, 0.02], [0, 1])
    assert regret(losses, learner) < 0.3


@pytest.mark.parametrize("estimator", ["backups", "returns"])
def test_without_a_baseline_a_dropped_pair_is_retried_when_everything_gets_cheaper(estimator):
    learner = f"logdet-ftrl:baseline=false,estimator={estimator}"
    assert optmdp.run("lock", "trap", learner, episodes=10 * K).ratio < 0.2
