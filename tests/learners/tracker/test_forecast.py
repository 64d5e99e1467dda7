import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from optmdp.learners import Batch
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.forecast import BANK, UNSEEN, VAGUE, Forecaster
from optmdp.mdp import from_arrays
from tests.learners.driver import arena_and_task


def bandit(features):
    """A forecaster on one state, and a function that shows it a batch of actions and losses."""
    _, task = arena_and_task(from_arrays(features[None, None], theta=0 * features[:1]), 10)
    history = History(task)
    forecaster = Forecaster(task, history, hazard=0)

    def show(actions, losses):
        actions, losses = np.array([actions]), np.array([losses], float)
        batch = Batch(task.states, 0 * actions, actions, losses)
        task.scale.spread = max(task.scale.spread, np.ptp(losses))
        history.add(batch)
        forecaster.update(batch)

    return forecaster, show


@given(st.integers(0, 999), st.integers(0, len(BANK) - 1))
def test_each_filter_is_the_gaussian_process_that_it_stands_for(seed, index):
    rng, (drift, swing, rho, _) = np.random.default_rng(seed), BANK[index]
    features = rng.dirichlet(np.ones(3), 5)
    forecaster, show = bandit(features)
    sizes = rng.integers(1, 6, 8)
    actions, losses = rng.integers(5, size=sizes.sum()), rng.normal(size=sizes.sum())
    for end, size in zip(sizes.cumsum(), sizes, strict=True):
        show(actions[end - size : end], losses[end - size : end])

    def kernel(s, t):
        walked = np.minimum(s, t) - times[0]
        return VAGUE * (1 + swing) + drift * walked + swing * rho ** abs(s - t)

    times = np.repeat(sizes.cumsum() - (sizes + 1) / 2, sizes)
    x = features[actions]
    covariance = kernel(times[:, None], times) * (x @ x.T) + np.eye(len(x))
    expected = x.T * kernel(times, len(x)) @ np.linalg.solve(covariance, losses)
    assert_allclose(forecaster.forecast(index)[0][0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "noise", "filters"), [(0, 1, {0, 1}), (1, 0, {5}), (0.1, 1, {2, 3})]
)
def test_it_finds_the_time_scale(step, noise, filters):
    rng, (forecaster, show) = np.random.default_rng(0), bandit(np.eye(1))
    for loss in step * rng.normal(size=800).cumsum() + noise * rng.normal(size=800):
        show([0], [loss])
    assert forecaster.best in filters


def test_a_surprise_casts_doubt_on_what_was_not_seen_since():
    forecaster, show = bandit(np.eye(3))
    for _ in range(20):
        show([0, 1], [10, 30])
    assert_allclose(forecaster.doubt.ravel(), [0, 0, UNSEEN], atol=1e-3)
    show([0], [0])  # half the unit, which is 20
    show([0], [0])
    assert_allclose(forecaster.doubt.ravel(), [0, 0.5, UNSEEN + 0.5], atol=0.05)
