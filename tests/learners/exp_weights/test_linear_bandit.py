import numpy as np
import pytest

from optmdp.learners.exp_weights.linear_bandit import ROUGHNESS, Arms, Weights
from optmdp.learners.parts.step_size import StepSize
from optmdp.linalg.distributions import draw
from optmdp.solvers import Solvers
from tests.learners.driver import arena_and_task


def fixed_weights(count):
    task = arena_and_task("random", 1)[1]
    return Weights(count, StepSize(task, damping=0))


def flat_points(count, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, rank)) @ rng.normal(size=(rank, rank + 3))


@pytest.mark.parametrize(("count", "rank"), [(50, 5), (6, 5), (80, 30)])
def test_estimates_equal_the_pseudo_inverse_formula(count, rank):
    points, rng = flat_points(count, rank), np.random.default_rng(1)
    played, choices, losses = rng.dirichlet([2] * count), np.array([3, 0, 3]), rng.random(3)
    arms = Arms(points, Solvers())
    kernel = points @ np.linalg.pinv((points.T * played) @ points, 1e-12) @ points.T
    estimates, leverages = arms.estimate(played, choices, losses)
    assert arms.rank == rank
    assert estimates == pytest.approx(kernel[:, choices] @ losses)
    assert leverages == pytest.approx(np.diag(kernel))


def test_with_the_constant_a_baseline_shifts_all_arms_alike():
    arms, played = Arms(flat_points(9, 3), Solvers(), constant=True), np.full(9, 1 / 9)
    assert arms.estimate(played, np.arange(9), played)[0] == pytest.approx(1)


def test_a_rough_design_explores_every_direction():
    points, solvers = flat_points(300, 30) * np.geomspace(1e-2, 1, 300)[:, None], Solvers()
    arms = Arms(points, solvers, support=100)
    leverages = arms.estimate(arms.design, np.zeros(0, int), np.zeros(0))[1]
    assert 30 <= leverages.max() <= ROUGHNESS * 30
    assert not solvers.usage()


def test_a_weight_comes_back_from_far_below_the_smallest_float():
    weights = fixed_weights(2)
    weights.charge(np.array([1e6, 0]), np.zeros(2), eta=1)
    assert draw(weights.mixed_with(np.zeros(2), 0)[None], np.array([1e-99, 0.999])).tolist() == [
        1,
        1,
    ]
    weights.charge(np.array([0, 1e6]), np.zeros(2), eta=1)
    assert weights.mixed_with(np.zeros(2), 0).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(("guess", "weight"), [(1, 1 / 2), (-1, 2), (99, 1 / 3), (-99, 3)])
def test_a_new_arm_starts_at_its_guess_within_a_factor_n_of_the_leader(guess, weight):
    weights = fixed_weights(2)
    weights.charge(np.array([3.0, 5]), np.array([0.0, 3]), eta=np.log(2))
    weights.admit([2], np.array([-50.0, 0, guess]), eta=np.log(2))
    assert weights.q / weights.q[1] == pytest.approx([1 / 2, 1, weight])


@pytest.mark.parametrize(("guess", "weight"), [(2, 1 / 4), (9, 1 / 32)])
def test_a_guess_raises_an_old_arm_and_never_lowers_it(guess, weight):
    weights = fixed_weights(2)
    weights.charge(np.array([0.0, 5]), np.zeros(2), eta=np.log(2))
    weights.admit([1], np.array([0.0, guess]), eta=np.log(2))
    assert weights.q[1] / weights.q[0] == pytest.approx(weight)


@pytest.mark.parametrize("rank", [5, 30])
def test_several_sums_are_estimated_at_once(rank):
    arms, played = Arms(flat_points(50, rank), Solvers()), np.full(50, 1 / 50)
    choices, losses = np.array([3, 0, 7]), np.random.default_rng(0).random((2, 3))
    singly = np.array([arms.estimate(played, choices, row)[0] for row in losses])
    assert arms.estimate(played, choices, losses)[0] == pytest.approx(singly)
