import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.jumps import UNSEEN, Jumps
from optmdp.learners.tracker.stakes import Stakes
from optmdp.mdp import Features, from_arrays
from tests.learners.driver import arena_and_task


def arms(count):
    return Features.one_hot(np.arange(count)[None, None], count)


def looks(*tried):
    return Evidence.of(Features.one_hot(np.array([tried]), 3), np.zeros((1, len(tried))), False)


def jumps(rate):
    _, task = arena_and_task(from_arrays(np.eye(3)[None, None], theta=np.zeros((1, 3))), 10)
    return Jumps(task, width=1, rate=rate)


@pytest.mark.parametrize(
    ("losses", "unit"),
    [([1, 2, 3, 1e6], 2), ([7, 8, 1e6, 1e6, 1e6], 1), ([0, 0, 0, -5], 5), ([4, 4, 4], 1e7)],
)
def test_the_unit_leaves_out_dear_pairs_but_not_cheap_ones(losses, unit):
    stakes = Stakes.of(arms(len(losses)), np.array([losses], float), error=0, spread=1e7)
    assert stakes.unit == unit
    assert_allclose(stakes.excess[0], np.subtract(losses, min(losses)))


def test_a_pairs_bonus_grows_with_its_own_excess_alone():
    belief, stakes = jumps(rate=3.0), Stakes(2.0, 1.0, np.array([[0, 2, 1e6]]))
    belief.update(looks(0, 1, 2), np.zeros(3), stakes, episodes=1, k=100)
    assert_allclose(belief.bonus(stakes).ravel(), 0.1 * (2 + stakes.excess[0]), rtol=0.01)


def test_a_surprise_casts_doubt_on_what_was_not_seen_since():
    belief, stakes = jumps(rate=0.0), Stakes(20.0, 1.0, np.zeros((1, 3)))
    for seen, surprises in (looks(0, 1), [0, 0]), (looks(0), [10]), (looks(0), [0]):
        belief.update(seen, np.array(surprises, float), stakes, episodes=1, k=1)
    assert_allclose(belief.bonus(stakes).ravel() / 20, [0, 0.5, UNSEEN + 0.5], atol=1e-3)
