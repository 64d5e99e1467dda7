from itertools import product

import numpy as np
import pytest

import optmdp
from optmdp.errors import InputError
from optmdp.learners import Play, make_learner
from optmdp.learners.rivals.confidence import ConfidenceSet
from optmdp.mdp import from_arrays, uniform_policy
from tests.instances import random_policy_table
from tests.learners.driver import arena_and_task


def test_on_a_bandit_one_step_is_that_of_exp3_ix():
    arena, task = arena_and_task(from_arrays([[np.eye(2)]], theta=[[0.6, 0.6]]), 10)
    plays = make_learner("uob-reps:preset=paper,eta=2,gamma=0.1").learn(task)
    batch = arena.play(next(plays))
    weight = np.exp(-2 * 0.6 / (0.5 + 0.1))
    policy = plays.send(batch).policy.table(task.states)
    assert policy[0, 0, batch.actions.item()] == pytest.approx(weight / (1 + weight))


def test_the_upper_occupancy_is_the_best_over_the_corners_of_the_set():
    arena, task = arena_and_task("random:states=2,actions=2,horizon=3", 1000)
    confidence = ConfidenceSet(task.states, iota=1.0, growth=2.0)
    batch = arena.play(Play(uniform_policy(), 1000))
    confidence.add_starts(batch)
    confidence.add_transitions(batch)
    (lower, upper, start), policy = confidence.limits, random_policy_table(arena.mdp, task.rng)

    best = np.zeros(policy.shape)
    for corner in product([False, True], repeat=8):
        # With two next states, a pair's transitions are the ends of an interval.
        most = np.minimum(upper, 1 - lower[..., ::-1])[:2]
        p = np.where(np.reshape(corner, (2, 2, 2)), most[..., 0], 1 - most[..., 1])
        reach = [start]
        for h in range(2):
            first = reach[h] @ np.vecdot(policy[h], p[h])
            reach.append(np.array([first, 1 - first]))
        best = np.maximum(best, np.array(reach)[..., None] * policy)
    bound = confidence.upper_occupancy(policy, task.states.available)
    assert bound == pytest.approx(best)
    assert (arena.mdp.occupancy(policy) <= bound + 1e-12).all()


def test_huge_steps_are_still_certified():
    result = optmdp.run("riverswim", "phased", "uob-reps:eta=1e6", "native", episodes=1000)
    assert result.solved[0]["max_gap"] < 1e-4


def test_a_conic_solver_gives_the_same_run():
    mdp, spec = "lock:horizon=2,actions=2", "uob-reps:batch=50,adapt=false,scale=false"
    native, conic = (optmdp.run(mdp, "trap", spec, name, 500) for name in ("native", "clarabel"))
    assert conic.solved[0]["solver"] == "clarabel"
    assert conic.regret == pytest.approx(native.regret, rel=0.02)


@pytest.mark.parametrize(
    ("mdp", "cause"), [("continuous", "table"), ("random:states=400", "limit")]
)
def test_it_refuses_what_it_cannot_list(mdp, cause):
    with pytest.raises(InputError, match=cause):
        optmdp.run(mdp, "stationary", "uob-reps", episodes=10)
