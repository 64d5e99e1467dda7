import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from optmdp import InputError
from optmdp.mdp import from_gymnasium, make_mdp, uniform_policy


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("FrozenLake-v1:horizon=20", 0.19913270083486323),
        ("FrozenLake-v1:horizon=8,is_slippery=false", 1.0),
        ("CliffWalking-v1:horizon=20", -13.0),  # -20 if the goal did not absorb
        ("Taxi-v4:horizon=30", 7.93),  # 163.62 if deliveries did not end the episode
    ],
)
def test_optimal_returns(spec, expected):
    assert make_mdp(spec).optimal_return() == pytest.approx(expected, abs=1e-9)


def test_repeated_successors_add_up():
    assert make_mdp("FrozenLake-v1:horizon=2").transition_matrix(0)[0, 0, 0] == pytest.approx(2 / 3)
    cliff = make_mdp("CliffWalkingSlippery-v1:horizon=2")
    assert cliff.rewards.total_reward(cliff.losses[0, 36, 0], 1) == pytest.approx(-34)


def test_the_uniform_policy_earns_what_it_does_in_the_live_environment():
    environment, rng, returns = gymnasium.make("CliffWalking-v1"), np.random.default_rng(0), []
    for actions in rng.integers(4, size=(1500, 10)):
        environment.reset(seed=0)
        returns.append(sum(environment.step(action)[1] for action in actions))
    mdp = from_gymnasium(environment, horizon=10)
    exact = mdp.rewards.total_reward(mdp.value(uniform_policy()), 10)
    assert abs(np.mean(returns) - exact) < 4 * np.std(returns) / 1500**0.5


def test_a_state_that_only_sometimes_ends_the_episode_gets_a_sink():
    environment = gymnasium.make("FrozenLake-v1").unwrapped
    environment.P = {0: {0: [(0.5, 0, 1.0, True), (0.5, 0, 1.0, False)]}}
    assert from_gymnasium(environment, 3).optimal_return() == pytest.approx(1 + 0.5 + 0.25)


def test_only_wrappers_that_keep_the_table_true_are_accepted():
    made = gymnasium.make("FrozenLake-v1")
    assert_array_equal(from_gymnasium(made, 3).losses, from_gymnasium(made.unwrapped, 3).losses)
    with pytest.raises(InputError, match="TransformReward"):
        from_gymnasium(gymnasium.wrappers.TransformReward(made, lambda reward: -reward), 3)


def test_an_id_without_a_version_is_resolved():
    assert make_mdp("Taxi:horizon=2").name == "Taxi-v4:horizon=2"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("CartPole-v1:horizon=5", "no transition table"),
        ("Blackjack-v1:horizon=5", "no transition table"),
        ("LunarLander-v3:horizon=5", "no transition table"),
        ("CliffWalking-v0:horizon=5", "use CliffWalking-v1"),
        ("Taxi-v3:horizon=5", "use Taxi-v4"),
        ("Taxi-v4:horizon=5,fickle_passenger=true", "fickle passenger"),
        ("FrozenLake-v1", "needs a horizon"),
        ("FrozenLake-v1:horizon=5,slippery=false", "did you mean 'is_slippery'"),
        ("FrozenLake-v1:horizon=5,is_slippery=maybe", "give bool"),
        ("FrozenLake-v1:horizon=5,map_name=9x9", "9x9"),
        ("FrozenLake-v1:horizon=100000", "past the limit"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(InputError, match=message):
        make_mdp(spec)
