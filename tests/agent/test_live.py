import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TransformReward
from numpy.testing import assert_allclose, assert_array_equal

import optmdp
from optmdp import InputError

ONE_HOT = np.eye(16).reshape(4, 4, 16).__getitem__


def pond(**options):
    return gymnasium.make("FrozenLake-v1", desc=["SF", "HG"], **options)


def play(environment, **options):
    usual = {"horizon": 3, "rewards": (0, 1), "episodes": 100, "learner": "uniform"}
    return optmdp.run_live(environment, options.pop("features", ONE_HOT), **usual | options)


@pytest.mark.parametrize("rewards", [(0, 1), None])
def test_it_learns_to_reach_the_goal(rewards, tmp_path):
    result = play(pond(is_slippery=False), learner="logdet-ftrl", episodes=1500, rewards=rewards)
    assert result.returns[-200:].mean() > 0.7  # the uniform policy earns 1/8
    result.policy.save(tmp_path / "policy")
    table = [optmdp.load_policy(tmp_path / "policy")(h, ONE_HOT(slice(4))) for h in range(3)]
    right, down = np.array(table)[:, 0, 2], np.array(table)[:, 1, 1]
    assert (
        right[0] * down[1] + right[0] * down[2] + right[1] * down[2] > 0.7
    )  # the ways to the goal
    assert pickle.loads(pickle.dumps(result)).policy is None


class Lever(gymnasium.Env):
    """Action 1 pays 1. `shape` turns the reward into what `step` returns."""

    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, shape):
        self.shape = shape

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return self.shape(float(action))


def pull(shape):
    return play(Lever(shape), features=lambda _: np.eye(2), horizon=1, rewards=None)


def test_a_reward_of_one_entry_is_read():
    result = pull(lambda reward: (0, np.array([500 * reward]), True, False, {}))
    assert set(result.returns) == {0, 500}
    assert_array_equal(result.losses, -result.returns)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda reward: (0, np.full(2, reward), True, False, {}), r"the reward has shape \(2,\)"),
        (lambda reward: (0, reward, True, {}), "step returned 4 values"),
        (lambda reward: (0, np.nan, True, False, {}), "the reward is nan"),
    ],
)
def test_a_step_that_returns_something_else_gets_one_line(shape, message):
    with pytest.raises(InputError, match=message):
        pull(shape)


def test_returns_are_the_environments_own_and_an_ended_episode_earns_nothing():
    costly = TransformReward(pond(max_episode_steps=3), lambda reward: reward - 2)
    environment = RecordEpisodeStatistics(costly)
    result = play(environment, rewards=(-2, -1))
    assert_array_equal(result.returns, environment.return_queue)
    assert_allclose(result.losses, -result.returns / 2)
    assert result.terminated == sum(length < 3 for length in environment.length_queue) > 0
    assert result.truncated == 0


def test_truncated_episodes_are_counted_and_noted():
    class Impatient(gymnasium.Wrapper):
        def step(self, action):
            return *super().step(action)[:2], False, True, {}

    result = play(Impatient(pond()))
    assert (result.terminated, result.truncated) == (0, 100)
    assert "100 episodes were truncated" in result.notes[-1]


def test_the_seed_decides_the_run():
    first, again, other = (play(pond(), seed=seed).returns for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize(
    ("environment", "options", "message"),
    [
        (pond(), {"rewards": (0, 0.5)}, r"step \d is 1, outside \[0, 0.5\]"),
        (pond(), {"rewards": (1, 0)}, "least, greatest"),
        (pond(max_episode_steps=2), {}, "time limit of 2"),
        (pond(), {"features": lambda state: np.ones((1, 4, 4))}, r"\(A, d\)"),
        (gymnasium.make("Pendulum-v1"), {}, "Discrete"),
    ],
)
def test_refusals_name_the_cause(environment, options, message):
    with pytest.raises(InputError, match=message):
        play(environment, **options)


def test_run_takes_an_environment_with_a_table_up_to_its_time_limit():
    result = optmdp.run(pond(max_episode_steps=4), learner="uniform", episodes=10)
    assert result.mdp == "FrozenLake-v1:horizon=4"
    for name, message in [("CliffWalking-v1", "horizon=20"), ("CartPole-v1", "run_live")]:
        with pytest.raises(InputError, match=message):
            optmdp.run(gymnasium.make(name))


@pytest.mark.parametrize("available", ["action_mask", lambda state: {state % 2, 2}])
def test_it_takes_a_context_and_a_mask_of_actions(available):
    class Doors(gymnasium.Env):
        """One of the first two doors is locked. Door 2 pays 1 in the states 2 and 3, else -1."""

        action_space, observation_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(4)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.state = int(self.np_random.integers(4))
            return self.state, {"action_mask": np.int8([self.state % 2 == 0, self.state % 2, 1])}

        def step(self, action):
            assert action in (self.state % 2, 2)
            return 0, (action == 2) * np.sign(self.state - 1.5), True, False, {}

    result = optmdp.run_live(
        Doors(), lambda state: [state // 2], horizon=1, episodes=200, available=available
    )
    assert result.returns[100:].min() == 0 < result.returns[100:].mean() - 0.3
