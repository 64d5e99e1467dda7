import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.forecast import HYPOTHESES, Forecaster
from optmdp.learners.tracker.kalman import (
    HEAD_START,
    LEAST_DRIFT,
    RHO,
    VAGUE,
    KalmanFilter,
    Motion,
)
from optmdp.mdp import Features, from_arrays
from tests.learners.driver import arena_and_task


def evidence(features, losses):
    return Evidence.of(Features.of(features[None]), np.array([losses], float), shared=False)


@given(st.integers(0, 999), st.integers(1, 12))
def test_evidence_has_the_squared_errors_of_its_steps(seed, steps):
    rng = np.random.default_rng(seed)
    features, losses = rng.dirichlet(np.ones(4), steps), rng.normal(size=steps)
    seen, theta, level = evidence(features, losses), rng.normal(size=4), rng.normal()
    errors = seen.targets - seen.rows @ theta - seen.loadings * level
    expected = np.square(losses - features @ theta - level).sum()
    assert errors @ errors + seen.scatter == pytest.approx(expected, rel=1e-5)


@given(st.integers(0, 999), st.sampled_from([m for m in HYPOTHESES if not m.level]))
def test_each_filter_is_the_gaussian_process_that_it_stands_for(seed, motion):
    rng, kalman = (
        np.random.default_rng(seed),
        KalmanFilter(motion, layers=1, blocks=1, prior=np.full(3, VAGUE)),
    )
    sizes, moments = rng.integers(1, 6, 8), rng.integers(1, 9, 8).cumsum().astype(float)
    x, losses = rng.dirichlet(np.ones(3), sizes.sum()), rng.normal(size=sizes.sum())
    for now, end, size in zip(moments, sizes.cumsum(), sizes, strict=True):
        kalman.update(evidence(x[end - size : end], losses[end - size : end]), now)

    drifts = np.maximum(motion.drift, LEAST_DRIFT * (1 + motion.swing) / (HEAD_START + moments))
    walked = np.cumsum(drifts * np.diff(moments, prepend=moments[0])).repeat(sizes)
    times, prior = moments.repeat(sizes), VAGUE * (1 + motion.swing)
    kernel = prior + np.minimum.outer(walked, walked)
    kernel += motion.swing * RHO ** abs(times[:, None] - times)
    ahead = prior + walked + motion.swing * RHO ** (times[-1] + 2 - times)
    expected = x.T * ahead @ np.linalg.solve(kernel * (x @ x.T) + np.eye(len(x)), losses)
    assert_allclose(kalman.forecast(times[-1] + 2)[0][0], expected, atol=1e-6)


@given(st.integers(0, 999))
def test_one_update_with_a_level_is_exact(seed):
    rng, kalman = (
        np.random.default_rng(seed),
        KalmanFilter(Motion(level=50.0), 1, 3, np.full(1, VAGUE)),
    )
    arms, losses = rng.permutation(np.arange(7) % 3), rng.normal(size=7)
    kalman.update(Evidence.of(Features.one_hot(arms[None], 3), losses[None], False), now=100.0)
    x = np.c_[np.eye(3)[arms], np.ones(7)]
    covariance = np.linalg.inv(x.T @ x + np.diag(1 / np.array([VAGUE] * 3 + [5000])))
    means, variances = kalman.forecast(100.0)
    assert_allclose(means.ravel(), (covariance @ x.T @ losses)[:3], atol=1e-8)
    assert_allclose(variances.ravel(), np.diag(covariance)[:3], rtol=1e-6)


def test_a_level_that_moves_is_not_taken_for_a_gap():
    kalman = KalmanFilter(Motion(level=100.0), layers=1, blocks=1, prior=np.full(2, VAGUE))
    for k, arm in enumerate([0] * 5 + [1] * 5 + [0] * 200):
        kalman.update(evidence(np.eye(2)[[arm]], [k / 100 + arm]), float(k))
    assert np.diff(kalman.slow_part[0]) == pytest.approx(1, abs=0.1)  # the level has risen by 2


@pytest.mark.parametrize(("step", "noise"), [(0, 1), (1, 0), (0.1, 1)])
def test_it_forecasts_a_random_walk_nearly_as_well_as_the_best_filter(step, noise):
    _, task = arena_and_task(from_arrays(np.ones((1, 1, 1, 1)), theta=[[0.0]]), 10)
    rng, forecaster = np.random.default_rng(0), Forecaster(task, width=1)
    for loss in step * rng.normal(size=1500).cumsum() + noise * rng.normal(size=1500):
        forecaster.update(evidence(np.ones((1, 1)), [loss]), 1, np.ones(1, bool), 1.0, None)
    least = (step + np.hypot(step, 2 * noise)) / 2  # the steady state of the Riccati equation
    assert forecaster.error == pytest.approx(least, rel=0.05)
