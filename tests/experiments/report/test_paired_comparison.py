from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from optmdp.experiments.report.paired_comparison import Contest
from optmdp.experiments.report.replicates import Problem, Replicates, exponent

PROBLEM = Problem("mdp", "adversary", "bandit")


def series(regrets, episodes=100, unit=1.0, first_seed=0):
    runs = [
        SimpleNamespace(seed=seed, regret=regret * unit, uniform_dynamic_regret=episodes * unit)
        for seed, regret in enumerate(regrets, first_seed)
    ]
    return Replicates(*PROBLEM, "learner", episodes, [SimpleNamespace(result=r) for r in runs])


def winner(*members):
    found = Contest(PROBLEM, 100, members).winner
    return found and members.index(found)


@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([1e-12, 1, 1e9]))
def test_a_winner_is_one_that_passes_a_paired_test_against_every_rival(seed, count, unit):
    rng = np.random.default_rng(seed)
    regrets = rng.normal(size=(3, count)) + 3 * rng.normal(size=(3, 1)) + 9 * rng.normal(size=count)
    first, *others = regrets.mean(axis=1).argsort()
    clear = all(stats.ttest_rel(regrets[first], regrets[other]).pvalue < 0.05 for other in others)
    assert winner(*(series(row, unit=unit) for row in regrets)) == (first if clear else None)


def test_equal_learners_rarely_have_a_winner():
    draws = np.random.default_rng(0).normal(size=(1000, 2, 5))
    assert 30 < sum(winner(*map(series, pair)) is not None for pair in draws) < 70


def test_nothing_is_won_by_one_seed_by_rounding_or_without_shared_seeds():
    assert winner(series([1, 1]), series([9, 9])) == 0
    assert winner(series([1]), series([9])) is None
    assert winner(series([1, 1]), series([1 + 1e-13] * 2)) is None
    assert winner(series([1, 1]), series([9, 9], first_seed=2)) is None
    assert winner(series([1, 1])) is None


def test_the_exponent_of_power_laws_has_students_interval():
    slopes = [0.7, 0.75, 0.86]
    fit = exponent([series([3 * K**slope for slope in slopes], K, 1e-15) for K in (10, 1000, 5000)])
    interval = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert (fit.slope - fit.margin, fit.slope + fit.margin) == pytest.approx(tuple(interval))


def test_the_exponent_is_fitted_only_where_regret_is_positive():
    fit = exponent([series([5, -1], 1), series([10, 20], 100), series([100, 200], 10_000)])
    assert (fit.slope, fit.first, fit.seeds) == (pytest.approx(0.5), 100, 2)
    assert exponent([series([10], 100), series([0.0], 1000)]) is None
    assert exponent([series([10], 100), series([20], 1000)])[1::3] == (None, 1)
