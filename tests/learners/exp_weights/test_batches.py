import numpy as np
import pytest

import optmdp
from optmdp.episodes import drive
from optmdp.learners.exp_weights import ExpWeights
from optmdp.mdp import from_arrays
from tests.learners.driver import arena_and_task

TWO_ARMS = from_arrays(np.eye(2)[None, None])


def wave(K, period):
    return np.eye(2)[np.arange(K) // period % 2]


def batch_lengths(losses, learner):
    (arena, task), lengths = arena_and_task(TWO_ARMS, len(losses), losses), []
    play = arena.play
    arena.play = lambda asked: lengths.append(asked.episodes) or play(asked)
    drive(learner.learn(task), arena)
    return np.array(lengths)


@pytest.mark.parametrize("calm", [0, 50_000])
@pytest.mark.long
def test_waves_cost_about_the_root_of_k(calm):
    K, losses = 100_000, wave(100_000, 316)
    losses[:calm] = 0.5
    assert optmdp.run(TWO_ARMS, losses, "exp-weights", episodes=K).regret < 2 * K**0.5


@pytest.mark.parametrize("means", [(0.5, 0.5), (0.3, 0.7), (0, 1)])
def test_fixed_losses_keep_long_batches_however_noisy(means):
    losses = 1.0 * (np.random.default_rng(0).random((40_000, 2)) < means)
    assert batch_lengths(losses, ExpWeights()).mean() > 50  # the longest is 100


def test_batches_lengthen_again_when_the_waves_stop():
    losses = wave(40_000, 200)
    losses[10_000:] = 0, 1
    lengths = batch_lengths(losses, ExpWeights())
    assert np.median(lengths) < 8 < 30 < lengths[-1]


@pytest.mark.parametrize("learner", [ExpWeights(batch=50), ExpWeights(adapt=False)])
def test_batches_that_do_not_adapt_keep_their_length(learner):
    assert set(batch_lengths(wave(10_000, 100), learner)) == {50}
