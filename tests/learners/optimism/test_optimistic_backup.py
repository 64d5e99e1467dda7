import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp.learners import Play
from optmdp.learners.optimism.optimistic_backup import Optimism, optimistic_backup
from optmdp.learners.parts.history import History
from optmdp.linalg.matrices import full, ridge_inverse
from optmdp.mdp import uniform_policy
from tests.instances import signed_mdp
from tests.learners.driver import arena_and_task


@pytest.mark.parametrize("mdp", [signed_mdp(), "riverswim:states=4,horizon=4"])
def test_it_is_the_regression_on_the_raw_transitions(mdp):
    arena, task = arena_and_task(mdp, 40)
    task.shared_transitions = False
    history, batch = History(task), arena.play(Play(uniform_policy(), 40))
    history.add(batch)
    states, inverse = history.states, ridge_inverse(history.gram, 0.3)
    losses, bonuses, errors = np.random.default_rng(0).random((3, *states.shape))
    optimism = Optimism(bonuses, errors, np.zeros(states.shape))
    plan = optimistic_backup(states, history.transitions, inverse, losses, optimism)

    q = losses - bonuses - np.sqrt(errors)
    for h in reversed(range(task.horizon - 1)):
        ahead = q[h + 1].min(axis=-1)[batch.states[h + 1]]
        weights = full(inverse)[h] @ batch.features.dense()[h].T @ (ahead - ahead.min())
        assert_allclose(plan.weights[h], weights, atol=1e-12)
        q[h] += (states.dense()[h] @ weights).clip(0, np.ptp(ahead))


def test_a_dense_block_has_the_variance_of_its_residuals():
    arena, task = arena_and_task(signed_mdp(horizon=2), 500)
    history, batch = History(task), arena.play(Play(uniform_policy(), 500))
    history.add(batch)
    losses = np.random.default_rng(0).random(history.states.shape)
    inverse = ridge_inverse(history.gram, 1e-9)
    plan = optimistic_backup(history.states, history.transitions, inverse, losses)
    ahead = losses[1].min(axis=-1)[batch.states[1]]
    (squares,) = np.linalg.lstsq(batch.features.dense()[0], ahead)[1]
    assert_allclose(plan.variances[0], squares / 500, rtol=1e-6)
