import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_array_equal

from optmdp import InputError
from optmdp.mdp import from_gymnasium, make_mdp, uniform_policy


class OldNames(gymnasium.Env):
    """A table alone, whose start distribution is called `isd`."""

    action_space = observation_space = gymnasium.spaces.Discrete(2)
    isd = np.array([1.0, 0.0])

    def __init__(self):
        gamble, ended = [(0.5, 0, 0.0, False), (0.5, 1, 4.0, True)], [(1.0, 1, 0.0, True)]
        self.P = {0: {0: [(1.0, 0, 0.0, False)], 1: gamble}, 1: {0: ended, 1: ended}}


class ListTable(OldNames):
    def __init__(self):
        super().__init__()
        self.P = [list(actions.values()) for actions in self.P.values()]


class TollLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward - 1, *rest


class JackpotLake(FrozenLakeEnv):
    """Differs at the goal alone, which random play on the large map seldom reaches."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class GrippyLake(FrozenLakeEnv):
    """Has the outcomes that its table lists, with other probabilities."""

    def __init__(self, **options):
        super().__init__(**options)
        self.true = FrozenLakeEnv(success_rate=0.5, **options)

    def step(self, action):
        self.true.s, self.true.np_random = self.s, self.np_random
        self.s, *rest = self.true.step(action)
        return self.s, *rest


class HeadStartLake(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 2
        return 2, {}


class ImpatientLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, terminated, _, info = super().step(action)
        return state, reward, terminated, True, info


class Corridor(gymnasium.Env):
    """Keeps its table as gym-classics does, lists no start, and steps as the old Gym did."""

    def states(self):
        return range(3)

    def actions(self):
        return range(2)

    def model(self, state, action):
        return [min(state + action, 2)], [-1], [state + action >= 2], [1.0]

    def reset(self):
        self.state = 0
        return 0

    def step(self, action):
        [self.state], [reward], [done], _ = self.model(self.state, action)
        return self.state, reward, done, {}


@pytest.mark.parametrize(
    ("lake", "options", "horizon", "message"),
    [
        (TollLake, {"desc": ["SFFG"], "is_slippery": False}, 4, "reward -1"),
        (JackpotLake, {"map_name": "8x8"}, 60, "gave state 63, reward 10"),
        (GrippyLake, {}, 20, "other probabilities"),
        (HeadStartLake, {"desc": ["SFFG"], "is_slippery": False}, 2, "reset gave state 2"),
        (HeadStartLake, {"desc": ["SFSG"]}, 2, "reset draws its states with other probabilities"),
        (ImpatientLake, {}, 2, "limit of 1 steps"),
    ],
)
def test_an_environment_that_disagrees_with_its_table_is_refused(lake, options, horizon, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(lake(**options), horizon)


def test_the_check_passes_a_true_table_and_leaves_the_environment_as_it_was():
    lake = FrozenLakeEnv(desc=["SFS", "FHG"])
    lake.reset(seed=1)
    before = lake.s, lake.np_random.bit_generator.state
    from_gymnasium(lake, 10)
    assert (lake.s, lake.np_random.bit_generator.state) == before


def test_a_time_limit_put_on_by_hand_is_seen():
    limited = gymnasium.wrappers.TimeLimit(FrozenLakeEnv(desc=["SG"]), 7)
    assert make_mdp(limited).horizon == 7
    with pytest.raises(InputError, match="limit of 7 steps"):
        from_gymnasium(limited, 8)


def test_a_model_function_is_read_and_the_start_comes_from_reset():
    mdp = from_gymnasium(Corridor(), 5)
    assert mdp.optimal_return() == pytest.approx(-2)
    assert "every reset" in mdp.notes[0]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("FrozenLake-v1:horizon=20", 0.19913270083486323),
        ("FrozenLake-v1:horizon=8,is_slippery=false", 1.0),
        ("FrozenLake-v1:horizon=500,max_episode_steps=500", 0.823525125581881),
        ("FrozenLake-v1:horizon=4,desc=[SF,HG],is_slippery=no,reward_schedule=(10,-10,-1)", 9),
        ('FrozenLake-v1:horizon=1,desc=["SFG"],is_slippery=false,start=1', 1),
        (f"{__name__}:OldNames:horizon=3", 3.5),
        (f"{__name__}:ListTable:horizon=3", 3.5),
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
    mdp = from_gymnasium(environment, horizon=10, check=False)
    exact = mdp.rewards.total_reward(mdp.value(uniform_policy()), 10)
    assert abs(np.mean(returns) - exact) < 4 * np.std(returns) / 1500**0.5


def test_a_state_that_only_sometimes_ends_the_episode_gets_a_sink():
    environment = gymnasium.make("FrozenLake-v1").unwrapped
    environment.P = {0: {0: [(0.5, 0, 1.0, True), (0.5, 0, 1.0, False)]}}
    assert from_gymnasium(environment, 3, check=False).optimal_return() == pytest.approx(
        1 + 0.5 + 0.25
    )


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
        ("CliffWalking-v1:horizon=100000", "past the limit"),
        ("FrozenLake-v1:horizon=500", "limit of 100 steps.*max_episode_steps=500"),
        ("FrozenLake-v1:horizon=5,desc=[SF,,]", "write a list"),
        ("absent:Walk-v0:horizon=5", "cannot import absent"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(InputError, match=message):
        make_mdp(spec)
