import numpy as np
import pytest

import optmdp
from optmdp.learners import Batch, Play
from optmdp.learners.parts.epochs import Half, estimate_q
from optmdp.learners.rivals.dilated_bonus import dilated_sum, weighted
from optmdp.learners.rivals.policy_cover import Cover
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features, greedy_policy, uniform_policy
from tests.learners.driver import arena_and_task


def test_the_dilated_bonus_by_hand():
    zeros = np.zeros((3, 1), int)
    batch = Batch(Features.one_hot(zeros[..., None], 1), zeros, zeros, np.ones((3, 1)))
    bonus = np.reshape([5.0, 3, 9], (3, 1, 1))
    expected = [4 / 3 * 3 + 16 / 9 * 9, 4 / 3 * 9, 0]
    assert dilated_sum(bonus, batch).ravel() == pytest.approx(expected)


def test_exploring_with_the_cover_leaves_the_estimate_of_q_unbiased():
    arena, task = arena_and_task("random:dimension=3", 10**6)
    mdp, episodes = arena.mdp, 100_000
    policy = greedy_policy(lambda states, layers: states.dot(arena.mdp.theta[layers]))
    cover = Cover([uniform_policy()], inverse=None, level=None)
    depths = task.rng.integers(-1, mdp.horizon, size=episodes)
    batch = arena.play(Play(cover.mixed_with(policy, depths, task.rng), episodes))
    half = Half(batch, batch, ridge_inverse(batch.gram / episodes, 0.0))
    q = estimate_q(weighted(half, lambda batch: batch.losses_to_go, depths, baseline=False))
    assert mdp.features.dot(q) == pytest.approx(mdp.q_values(mdp.losses, policy), abs=0.05)


@pytest.mark.parametrize("learner", ["dilated-bonus", "log-barrier"])
def test_the_sources_cover_outlasts_the_run_and_it_says_so(learner):
    result = optmdp.run("random", "stationary", f"{learner}:preset=paper", episodes=1000)
    assert "cover outlasts" in result.notes[0]
