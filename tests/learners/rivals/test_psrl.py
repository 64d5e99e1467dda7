"""`psrl`, and the forgetting that it shares with `lsvi-ucb`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optmdp
from optmdp.learners import Play
from optmdp.learners.parts.history import History
from optmdp.learners.rivals.psrl import _dirichlet
from optmdp.learners.rivals.regression import LossRegression
from optmdp.mdp import uniform_policy
from tests.instances import no_constant_mdp, signed_mdp
from tests.learners.driver import arena_and_task


@pytest.mark.parametrize(
    "mdp", ["riverswim", "lock", signed_mdp(), no_constant_mdp(), "continuous"]
)
def test_it_is_quick_on_a_fixed_loss(mdp):
    assert optmdp.run(mdp, "stationary", "psrl", episodes=2000).ratio < 0.05


@pytest.mark.parametrize("learner", ["psrl:hope=0", "lsvi-ucb:beta=0.1"])
def test_forgetting_follows_a_drift(learner):
    specs = learner, f"{learner},forget=0.02"
    plain, forgetful = (optmdp.run("random", "drifting", s, episodes=2000) for s in specs)
    assert forgetful.dynamic_regret < 0.75 * plain.dynamic_regret


def test_forgetting_is_weighted_least_squares_however_episodes_are_batched():
    arena, task = arena_and_task(signed_mdp(), 30, "drifting")
    regression, batch = (
        LossRegression(task, History(task), 0.1),
        arena.play(Play(uniform_policy(), 30)),
    )
    for part in batch[:1], batch[1:12], batch[12:]:
        regression.add(part)
    x, weights = batch.features.dense()[1], 0.9 ** np.arange(30)[::-1]
    expected = np.linalg.solve(x.T * weights @ x + 0.5 * np.eye(3), x.T * weights @ batch.losses[1])
    assert_allclose(regression.fit(0.5, level=0)[0][1], expected)


@pytest.mark.parametrize("shared", [True, False])
def test_the_drawn_transitions_have_the_dirichlet_s_moments(shared):
    arena, task = arena_and_task("riverswim:states=3,horizon=3", 20)
    task.shared_transitions = shared
    history, rng = History(task), np.random.default_rng(0)
    history.add(arena.play(Play(uniform_policy(), 20)))
    draws = [_dirichlet(rng, history, 0.5, shared) for _ in range(1500)]
    rows = np.array([inverse[0] * drawn.dense(0, 6, 3) for drawn, inverse in draws])
    counts = history.transitions.dense(0, 6, 3)
    total = counts.sum(axis=1, keepdims=True) + 0.5
    mean = counts / total
    assert_allclose(rows.mean(axis=0), mean, atol=0.02)
    assert_allclose(rows.var(axis=0), mean * (1 - mean) / (total + 1), rtol=0.25)
