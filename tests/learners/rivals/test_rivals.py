"""What holds for every rival."""

import pytest

import optmdp
from optmdp.mdp import from_arrays
from tests.instances import signed_mdp

ADVERSARIAL = ["po-lsbe", "dilated-bonus", "log-barrier", "uob-reps", "glap"]
RIVALS = ["lsvi-ucb", *ADVERSARIAL]


@pytest.mark.parametrize("learner", ADVERSARIAL)
@pytest.mark.parametrize("mdp", ["random", "lock"])
def test_it_learns_against_losses_that_trap_lsvi_ucb(learner, mdp):
    assert optmdp.run(mdp, "trap", learner, episodes=50_000).ratio < 0.3


@pytest.mark.parametrize("learner", RIVALS)
def test_it_learns_with_signed_features(learner):
    assert optmdp.run(signed_mdp(), "stationary", learner, episodes=10_000).ratio < 0.3


@pytest.mark.parametrize("learner", [name for name in RIVALS if name != "uob-reps"])
@pytest.mark.long
def test_it_learns_on_infinitely_many_states(learner):
    assert optmdp.run("continuous", "stationary", learner, episodes=3000).ratio < 0.5


@pytest.mark.parametrize("learner", RIVALS)
def test_one_layer_two_starts_and_a_missing_action(learner):
    features, available = [[[[1, 0], [0, 1]], [[0, 1], [0, 0]]]], [[[True, True], [True, False]]]
    mdp = from_arrays(features, theta=[[0.9, 0.2]], start=[0.5, 0.5], available=available)
    assert 0 <= optmdp.run(mdp, "stationary", learner, episodes=5000).ratio < 0.3


@pytest.mark.parametrize("learner", RIVALS)
@pytest.mark.parametrize("preset", ["practical", "paper"])
@pytest.mark.parametrize("episodes", [1, 200])
def test_both_presets_run_and_repeat(learner, preset, episodes):
    spec = f"{learner}:preset={preset}"
    first, second = (optmdp.run("lock", "stationary", spec, episodes=episodes) for _ in range(2))
    assert 0 <= first.regret == second.regret <= episodes
