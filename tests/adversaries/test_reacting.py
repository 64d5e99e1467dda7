"""Adversaries that look at the learner, and `corrupted`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optmdp
from optmdp import InputError
from optmdp.adversaries import VectorAdversary
from optmdp.learners import Learner, Play
from optmdp.mdp import Policy, from_arrays, make_mdp, uniform_policy
from tests.instances import loss_tables, no_constant_mdp

ARMS = from_arrays(np.eye(3)[None, None], theta=[[0.0, 0.5, 1.0]])


def arm(number):
    return Policy.of(lambda _, features: np.eye(3)[np.full(len(features), number)])


def losses_met(mdp, adversary, plays, episodes):
    batches = []

    class Scripted(Learner):
        units = "raw"

        def learn(self, task):
            while True:
                for play in plays:
                    batches.append((yield play))

    result = optmdp.run(mdp, adversary, Scripted(), episodes=episodes)
    return np.hstack([batch.losses for batch in batches]), result


def test_reacting_charges_each_action_its_share_of_the_last_window():
    plays = [Play(arm(0), 3), Play(arm(1), 1)]
    losses, result = losses_met(ARMS, "reacting:window=4,strength=0.4", plays, 12)
    first, later = 0.6 * ARMS.theta[0], 0.6 * ARMS.theta[0] + 0.4 * np.array([0.75, 0.25, 0])
    assert_allclose(losses[0, :8], np.r_[first[[0, 0, 0, 1]], later[[0, 0, 0, 1]]], atol=1e-12)
    total = 4 * first + 8 * later
    assert result.regret == pytest.approx(total @ [0.75, 0.25, 0] - total.min())
    assert "theorems do not cover" in result.notes[-1]


@pytest.mark.parametrize("mdp", ["random", "lock", "continuous"])
def test_it_reacts_within_a_play_as_between_plays(mdp):
    short, long = ([Play(uniform_policy(), length)] for length in (1, 25))
    first, second = (losses_met(mdp, "reacting:window=7", each, 51)[0] for each in (short, long))
    assert_allclose(first, second, atol=1e-12)
    assert 0 <= first.min() <= first.max() <= 1


def test_its_stated_range_holds_where_no_constant_is_linear():
    mdp, plays = no_constant_mdp(), [Play(arm(a), 1) for a in (0, 0, 1, 2, 2, 0, 2, 1)]
    adversary = optmdp.adversaries.make_adversary("reacting:window=1,strength=1")
    low, high = adversary.losses(mdp, 9, np.random.default_rng(0)).loss_range
    losses, _ = losses_met(mdp, adversary, plays, 9)
    assert low <= losses.min() < losses.max() <= high


class Echo(VectorAdversary):
    """The last episode's features are the next loss vector."""

    reacts = True

    def vectors(self, mdp, episodes, rng):
        theta = np.zeros(mdp.finest.dimension)
        for _ in range(50):
            episode = yield theta
            assert isinstance(episode.policy, Policy)
            if mdp.table:
                steps = np.arange(mdp.horizon), episode.states, episode.actions
                assert_array_equal(episode.features, mdp.table.dense()[steps])
            theta = episode.features


def test_a_plug_in_is_sent_each_episode_before_it_chooses_the_next_loss():
    losses, _ = losses_met(ARMS, Echo(), [Play(arm(2), 3), Play(arm(0), 2)], 11)
    assert losses[0].tolist() == [0, 1, 1, 0, 1, 0, 1, 1, 0, 1]


@pytest.mark.parametrize("mdp", ["lock", "continuous"])
def test_a_reacting_plug_in_is_checked_and_played(mdp):
    optmdp.check_adversary(Echo(), mdp, episodes=20)
    for learner in "logdet-ftrl", "exp-weights", "uniform":
        assert np.isfinite(optmdp.run(mdp, Echo(noise=True), learner, episodes=50).regret)


def test_faults_of_a_reacting_plug_in_are_named():
    class Listed(Echo):
        def vectors(self, mdp, episodes, rng):
            return [np.zeros(3)] * episodes

    with pytest.raises(InputError, match="must be a generator"):
        optmdp.run(ARMS, Listed(), episodes=5)
    with pytest.raises(InputError, match="ends after 50 episodes"):
        optmdp.run(ARMS, Echo(), episodes=51)


@pytest.mark.parametrize(("spec", "first"), [("budget=7.5", 0), ("budget=7.5,at=0.5", 20)])
def test_corrupted_spends_its_budget_and_no_more(spec, first):
    mdp = make_mdp("random")
    own, decoy = (mdp.features.dot(theta) for theta in (mdp.theta, mdp.decoy))
    moved = abs(loss_tables(f"corrupted:{spec}", mdp, 40) - own).max(axis=(1, 2, 3))
    expected = np.r_[np.zeros(first), np.ones(7), 0.5, np.zeros(32 - first)]
    assert_allclose(moved / abs(decoy - own).max(), expected, atol=1e-12)
