"""The three main learners learn under every setting, in any units."""

from functools import cache, partial

import numpy as np
import pytest

import optmdp
from optmdp.learners import Learner, Play
from optmdp.mdp import Policy, from_arrays, from_table, make_mdp

LEARNERS = "logdet-ftrl", "tracker", "exp-weights"
LATE = "delayed:by=20,jitter=20,lost=0.3"


@cache
def ratio(learner, feedback):
    mdp = "random:dimension=6,seed=41"
    return optmdp.run(mdp, "stationary", learner, episodes=20_000, feedback=feedback).ratio


@pytest.mark.parametrize("learner", LEARNERS)
def test_on_fixed_losses(learner):
    assert ratio(learner, "total") < 0.15
    assert ratio(learner, "full") < 0.1
    assert 300 / 20_000 < ratio(learner, "delayed:by=300") < ratio(learner, "bandit") + 0.06


def test_full_information_helps_algorithm_3():
    assert ratio("logdet-ftrl", "full") < ratio("logdet-ftrl", "bandit")


@pytest.mark.parametrize("learner", ["tracker", "logdet-ftrl"])
def test_full_information_finds_a_gain_on_an_arm_that_is_not_played(learner):
    arms = from_arrays(np.eye(8)[None, None])
    losses = np.ones((2000, 8))
    losses[:, 0], losses[200:, 7] = 0.5, 0
    assert optmdp.run(arms, losses, learner, feedback="full").ratio < 0.15


@pytest.mark.parametrize("feedback", ["total", LATE, "full"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_units_of_the_losses_do_not_matter(learner, feedback):
    mdp = make_mdp("random:seed=5")
    thetas = np.tile(mdp.theta, (3000, 1, 1))
    first, second = (
        optmdp.run(mdp, each, learner, feedback=feedback).ratio
        for each in (thetas, 1e4 * thetas - 3e6)
    )
    assert first < 0.35
    assert second == pytest.approx(first, abs=0.05)


@pytest.mark.parametrize("learner", [*LEARNERS, "psrl"])
@pytest.mark.long
def test_states_that_cannot_be_listed(learner):
    for feedback in "total", LATE:
        assert (
            optmdp.run("continuous", "stationary", learner, episodes=600, feedback=feedback).ratio
            < 0.9
        )
    never = optmdp.run(
        "continuous", "stationary", learner, episodes=60, feedback="delayed:by=0,lost=1"
    )
    assert np.isfinite(never.regret)


def test_routing_from_totals(public_mdps):
    data = public_mdps.parent / "series"
    network = f"{data}/network.csv:horizon=3"
    assert optmdp.run(network, data / "delays.csv", "tracker", feedback="total").ratio < 0.1


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_pair_out_of_reach_does_not_set_the_scale(learner):
    moves = np.zeros((2, 3, 3))
    moves[0, :, 0] = moves[1, :, 1] = 1
    costs = np.array([[100.0, 100.5], [101, 100.2], [0, 1e4]])
    mdp = from_table(moves, costs=costs, horizon=2)
    assert optmdp.run(mdp, "stationary", learner, episodes=5000, feedback="full").ratio < 0.1


@pytest.mark.parametrize(("learner", "late"), [("psrl", 0), ("lsvi-ucb", 0), ("tracker", 100)])
def test_a_try_whose_loss_was_lost_is_made_again(learner, late):
    run = partial(optmdp.run, "lock", "stationary", learner, episodes=5000)
    assert max(run(seed=s, feedback=f"delayed:by={late},lost=0.8").ratio for s in range(5)) < 0.6


def test_fixed_units_follow_the_losses_that_arrive():
    thetas = np.tile(make_mdp("random").theta + 100, (3000, 1, 1))
    late = optmdp.run("random", thetas, "logdet-ftrl:scale=false", feedback="delayed:by=0")
    assert late.ratio < 0.3


def test_unplayed_losses_far_outside_the_scale_stay_linear():
    phi, shown = np.array([[1.0, 0], [0.99, 0.01], [0, 1]]), []

    class TwoOfThree(Learner):
        units, learns_from = "natural", ("full",)

        def learn(self, task):
            policy = Policy.of(lambda _, features: np.tile([0.5, 0.5, 0], (len(features), 1)))
            while True:
                shown.append((yield Play(policy, 20)).observed.losses[0])

    optmdp.run(
        from_arrays(phi[None, None]), np.tile([0, 1.0], (61, 1)), TwoOfThree(), feedback="full"
    )
    assert shown[-1][1] == pytest.approx(1, rel=0.01)
    assert shown[-1][2] > 50  # clipping gives 2
