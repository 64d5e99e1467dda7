"""One wild loss costs next to nothing, and recurring ones count in full."""

from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import optmdp
from optmdp.learners.units.losses import LossUnits
from optmdp.mdp import from_table, make_mdp
from tests.learners.units.streams import FROM_LOGS, LEARNING, bandit, last_ratio, play, watcher

K = 1000
SPIKES = st.sampled_from([1e2, -1e2, 1e9, -1e9])


@cache
def instance(seed):
    """A dense MDP, whose features sum to 1, or a table."""
    if seed % 2:
        return make_mdp(f"random:states=5,horizon=2,seed={seed}")
    rng = np.random.default_rng(seed)
    return from_table(rng.dirichlet([0.5] * 3, (3, 3)), losses=rng.random((3, 3)), horizon=2)


@cache
def spiked_ratio(learner, seed, episode=0, size=0.0):
    mdp = instance(seed)
    losses = np.tile(mdp.theta, (K, 1, 1))
    losses[episode] += size  # to every action alike, so that no policy's regret changes
    return optmdp.run(mdp, losses, learner).ratio


@pytest.mark.parametrize("learner", LEARNING)
@settings(max_examples=2)
@given(st.integers(0, 3), st.sampled_from([1, 2, 5, 50, 500]), SPIKES)
@example(0, 0, -1e9)
def test_one_wild_loss_costs_next_to_nothing(learner, seed, episode, size):
    assert spiked_ratio(learner, seed, episode, size) < 2 * spiked_ratio(learner, seed) + 0.03


@pytest.mark.parametrize("learner", FROM_LOGS)
def test_a_wild_loss_on_the_only_try_of_the_best_arm_does_not_bury_it(learner):
    agent = optmdp.Agent(learner, dimension=4, horizon=1, actions=4)
    losses, taken = [0.9, 0.5, 0.1, 0.6], []
    for _ in range(400):
        taken.append(agent.act(np.eye(4)))
        agent.observe(1e6 if taken[-1] == 2 and taken.count(2) == 1 else losses[taken[-1]])
    assert taken[-100:].count(2) > 75
    assert agent.total_loss > 1e6  # only what the learner sees is clipped


@pytest.mark.parametrize("learner", FROM_LOGS)
@pytest.mark.parametrize("size", [1e9, -1e9])
def test_an_agent_survives_a_wild_first_loss(learner, size):
    features, theta = bandit(0, 400)
    losses = features @ theta
    losses[0] += size
    assert last_ratio(play(learner, features, losses)[1], losses, 200) < 0.1


@pytest.mark.parametrize("learner", ["psrl", "lsvi-ucb"])
def test_a_pair_that_is_dear_and_avoided_does_not_blur_the_others(learner):
    arms = from_table(np.ones((4, 1, 1)), costs=[[1e6, 3, 1, 2]], horizon=1)
    policy = optmdp.run(arms, "stationary", learner, episodes=K).policy
    assert policy.table(arms.features)[0, 0, 2] > 0.9


@pytest.mark.parametrize("learner", ["logdet-ftrl", "tracker"])
def test_a_large_reward_that_comes_only_now_and_then_is_found(learner):
    arms, ratios = from_table(np.ones((4, 1, 1)), costs=[[0, 1, 2, 3]], horizon=1), []
    for seed in range(5):
        losses = np.tile([0.0, 1, 2, 3], (K, 1))
        losses[:, 3] -= 1000 * (np.random.default_rng(seed).random(K) < 0.3)
        ratios.append(optmdp.run(arms, losses, learner, seed=seed).ratio)
    assert np.median(ratios) < (0.5 if learner == "logdet-ftrl" else 0.3)


def test_a_learner_is_sent_each_loss_once_and_exactly_but_for_a_wild_one():
    rng, confirmed = np.random.default_rng(0), []
    losses = 500 + rng.random(60) * np.where(np.isin(range(60), [10, 40]), 1e4, 1)
    losses[[10, 40, 0]] = 9000, 8000, -1e9  # the first waits until the second confirms it
    learner = watcher(lambda _: lambda batch: confirmed.extend(batch.confirmed.losses[0]))
    play(learner, np.ones((60, 1, 1)), losses[:, None])
    shown, real = np.sort(confirmed), np.sort(losses)[1:]
    assert_allclose((shown - shown[0]) / np.ptp(shown), (real - real[0]) / np.ptp(real))


@given(st.integers(0, 999), st.floats(1, 3), st.integers(1, 40))
def test_all_that_is_clipped_is_a_few_times_the_range_whatever_the_sequence(seed, growth, batch):
    rng, units = np.random.default_rng(seed), LossUnits(horizon=1, shared=False)
    sizes = growth ** np.minimum(np.arange(400) / rng.integers(1, 20), 30)
    losses = sizes * rng.choice([-1, 0, 1], 400) * rng.random(400)
    units.meet(np.array([[0.0, 0.0, 1e-3, 1e-3]]))  # so that the level is 0, and the unit 1e-3
    lost = 0.0
    for first in range(0, 400, batch):
        some = losses[None, first : first + batch]
        units.meet(some)
        lost += abs(1e-3 * units.clipped(some) - some).sum()
    assert lost <= 2 * 3 * np.ptp(losses)  # twice the witnesses, of which there are three


@given(st.integers(0, 999), st.integers(1, 300))
def test_the_spread_is_the_widest_layers_range_less_its_extremes(seed, batch):
    rng, units = np.random.default_rng(seed), LossUnits(horizon=3, shared=False)
    losses = rng.standard_cauchy((3, 1200)) + 1e3 * rng.normal(size=(3, 1))
    for first in range(0, 1200, batch):
        units.meet(losses[:, first : first + batch])
    low, high = np.sort(units.exact(losses))[:, [2, -4]].T  # the witnesses from episode 1,000
    assert_allclose(units.scale.least[:, 0], low, atol=1e-9)
    assert units.scale.spread == pytest.approx(max(high - low))
