"""Dynamic regret and values, against a plan for every episode."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import optmdp
from optmdp.adversaries import ADVERSARIES
from optmdp.episodes import Result
from optmdp.episodes import dynamic_regret as dynamic
from optmdp.learners import Learner, Play
from optmdp.mdp import Policy, from_arrays, make_mdp, uniform_policy
from tests.instances import loss_tables, signed_mdp

ARMS = from_arrays([[np.eye(3)]], theta=[[0, 1, 0.5]])


def odd_decoy(seed):
    """A decoy unrelated to the own loss, so that many policies are the best at some blend."""
    mdp = make_mdp(f"random:seed={seed}")
    return replace(mdp, decoy=np.random.default_rng(seed).random(mdp.theta.shape))


def uniform_gaps(mdp, tables):
    return [mdp.value(uniform_policy(), losses) - mdp.plan(losses)[1] for losses in tables]


@pytest.mark.parametrize("pieces", [2, 256])
@pytest.mark.parametrize("adversary", sorted(ADVERSARIES.keys() - {"reacting"}))
def test_built_in_adversaries(adversary, pieces, monkeypatch):
    monkeypatch.setattr(dynamic, "MOST_PIECES", pieces)
    mdp = odd_decoy(1)
    result = optmdp.run(mdp, adversary, "uniform", episodes=150)
    expected = np.cumsum(uniform_gaps(mdp, loss_tables(adversary, mdp, 150)))
    assert_allclose(result.curve.dynamic_regret, expected[result.curve.episodes - 1], 1e-10)
    assert_allclose(result.curve.uniform_dynamic_regret, result.curve.dynamic_regret, 1e-10)
    assert result.dynamic_regret_error is None


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([(3,), (3, 3)]))
def test_the_user_s_vectors(seed, episodes, shape):
    mdp, rng = signed_mdp(seed), np.random.default_rng(seed)
    thetas = rng.normal(size=(9, *shape))[rng.integers(9, size=episodes)] * 1000
    tables = [mdp.features.dot(theta + np.zeros((3, 3))) for theta in thetas]
    result = optmdp.run(mdp, thetas, "uniform")
    assert result.dynamic_regret == pytest.approx(sum(uniform_gaps(mdp, tables)))
    assert result.best_value == pytest.approx(mdp.plan(np.mean(tables, axis=0))[1])
    assert result.value == pytest.approx(mdp.value(uniform_policy(), np.mean(tables, axis=0)))


def test_few_distinct_vectors_are_exact_in_a_long_run():
    rng = np.random.default_rng(0)
    thetas = rng.random((700, 3))[rng.integers(700, size=200_000)]
    result = optmdp.run(ARMS, thetas, "uniform", episodes=len(thetas))
    assert result.dynamic_regret == pytest.approx((thetas.mean(1) - thetas.min(1)).sum(), 1e-10)
    assert result.dynamic_regret_error is None


SERIES = {
    "independent": lambda k, rng: rng.random((len(k), 3)),
    "smooth": lambda k, rng: np.sin(k / [700, 1900, 3100]),
    "periodic": lambda k, rng: np.sin(2 * np.pi * k / 25 + [0, 2, 4]) + k / 1e6,
    "rare spikes": lambda k, rng: rng.random((len(k), 3)) * (1 + 1e4 * (k % 1999 < 2)),
    "spikes on a high level": lambda k, rng: 1e6 + SERIES["rare spikes"](k, rng),
    "three spikes": lambda k, rng: rng.random((len(k), 3)) + 1e7 * (k == [99_001, 99_002, 99_300]),
    "calm at first": lambda k, rng: rng.random((len(k), 3)) * (k > 120_000) + [0, 0.1, 0.2],
}


@pytest.mark.parametrize("series", SERIES)
def test_an_estimate_is_within_its_error(series):
    thetas = SERIES[series](np.arange(200_000)[:, None], np.random.default_rng(0))
    exact = (thetas.mean(1) - thetas.min(1)).sum()
    result = optmdp.run(ARMS, thetas, "uniform", episodes=len(thetas))
    assert abs(result.dynamic_regret - exact) <= result.dynamic_regret_error < 0.05 * exact


@pytest.mark.parametrize("seed", range(4))
def test_a_learner_that_foresees_every_loss_has_none_even_when_it_is_estimated(seed):
    thetas = np.random.default_rng(seed).random((90_000, 3))

    class Seer(Learner):
        def learn(self, task):
            arms = [Policy(lambda *_, row=row: row[None, None]) for row in np.eye(3)]
            yield Play(optmdp.mdp.Mixture(arms, thetas.argmin(axis=1)), len(thetas))

    result = optmdp.run(ARMS, thetas, Seer(), seed=seed)
    assert result.regret < 0 <= result.curve.dynamic_regret.min()
    assert result.dynamic_regret <= result.dynamic_regret_error


def test_values_are_in_the_units_of_the_source():
    mdp = make_mdp("CliffWalking-v1:horizon=20")
    result = optmdp.run(mdp, "stationary", "lsvi-ucb", episodes=50)
    assert result.best_value == pytest.approx(-13)
    assert result.uniform_value == pytest.approx(optmdp.mdp.describe(mdp)["uniform_return"])
    assert result.value == pytest.approx(-13 - 100 * result.regret / 50)
    assert result.dynamic_regret == pytest.approx(result.regret)
    # The user's own losses are the source, whatever the table had.
    assert optmdp.run(mdp, np.full((5, mdp.dimension), 7.0), "uniform").value == pytest.approx(140)


@pytest.mark.parametrize("episodes", [400, 10_000, 10_050, 99_999])
@pytest.mark.parametrize("adversary", ["alternating", "alternating:period=7"])
def test_losses_that_cancel_have_no_ratio(adversary, episodes):
    result = optmdp.run(ARMS, adversary, "uniform", episodes=episodes)
    assert np.isnan(result.ratio)
    assert result.dynamic_ratio == pytest.approx(1)
    assert "losses cancel" in result.notes[0]


def test_losses_that_do_not_cancel_keep_their_ratio():
    coins = np.random.default_rng(0).random((100_000, 3)) < [0.48, 0.5, 0.5]
    for mdp, adversary, episodes in [("lock", "alternating", 900), (ARMS, coins, len(coins))]:
        assert optmdp.run(mdp, adversary, "uniform", episodes=episodes).ratio == pytest.approx(1)


def test_a_result_opens_with_or_without_the_dynamic_fields():
    data = optmdp.run("random", "drifting", "uniform", episodes=20).to_data()
    assert Result.from_data(data).to_data() == data
    older = {key: v for key, v in data.items() if "dynamic" not in key and "value" not in key}
    older["curve"] = {key: v for key, v in data["curve"].items() if "dynamic" not in key}
    opened = Result.from_data(older)
    assert (opened.dynamic_regret, opened.ratio) == (None, pytest.approx(1))
    assert opened.to_data() == older
