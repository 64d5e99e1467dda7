"""Regret against losses that swing or change, in units of H K^(3/4)."""

import numpy as np
import pytest

import optmdp
from optmdp.learners.logdet_ftrl import practical
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.mdp import from_arrays, make_mdp
from tests import hard_losses as hard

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
@pytest.mark.long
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


@pytest.mark.parametrize(("actions", "horizon"), [(16, 2), (32, 3)])
def test_a_room_that_was_given_up_is_searched_again(actions, horizon):
    room = hard.room(actions, horizon=horizon)
    assert hard.scaled_regret(room, 10 * K) < 0.6


def test_a_beta_that_is_set_too_small_for_the_baseline_gives_linear_regret():
    learner = f"logdet-ftrl:baseline=true,beta={0.7 / (48 * (10 * K) ** 0.5)}"
    assert hard.scaled_regret(hard.room(), 10 * K, learner) > 2


def test_a_state_far_below_the_mean_loss_is_searched_again():
    assert hard.scaled_regret(hard.cheap_state(), 10 * K) < 0.1  # 0.38 if it never is


def test_one_spike_does_not_bury_an_arm():
    assert hard.scaled_regret(hard.spike(10 * K), 10 * K) < 0.3


@pytest.mark.long
def test_swings_in_a_room_that_is_seldom_entered_slow_the_step_too():
    problem = hard.swinging_room(100 * K, period=2.5, corridor=0.53)
    assert hard.scaled_regret(problem, 100 * K) < 0.3  # 0.47 by staying out


def test_dense_features_need_a_beta_like_the_root_of_gamma():
    problem, as_on_tables = hard.alike_actions(0.08, change=0.1), "beta=3e-5"
    assert hard.scaled_regret(problem, 100 * K) < 0.3
    assert hard.scaled_regret(problem, 100 * K, f"logdet-ftrl:{as_on_tables}") > 1


def test_beta_keeps_up_with_the_ridge_as_epochs_shorten_unless_it_is_set(monkeypatch):
    def betas_and_lengths(learner):
        seen = []

        def spy(history, sigma_inverse, policy, known, beta, alpha):
            seen.append((beta, history.latest.shape[1]))
            return obme(history, sigma_inverse, policy, known, beta, alpha)

        monkeypatch.setattr(practical, "obme", spy)
        regret(wave(100), learner)
        return np.transpose(seen)

    betas, lengths = betas_and_lengths("logdet-ftrl")
    assert lengths.min() < lengths.max() / 4
    assert betas * lengths == pytest.approx(0.05 / 2**0.5)
    assert set(betas_and_lengths("logdet-ftrl:beta=0.01")[0]) == {0.01}
