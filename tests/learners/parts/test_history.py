from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp.learners import Play
from optmdp.learners.parts.history import History
from optmdp.mdp import uniform_policy
from tests.instances import signed_mdp
from tests.learners.driver import arena_and_task


def value_of_a_state(features):
    return np.cos(features @ np.arange(features.shape[-1])).sum(axis=-1)


def regression_error(mdp, *, finite, memory):
    """The history's backup of the last layer's values, against ridge regression on the samples."""
    arena, task = arena_and_task(mdp, 600)
    task.shared_transitions = False
    history = History(task if finite else replace(task, states=None), memory)
    batches = [arena.play(Play(uniform_policy(), n)) for n in (1, 99, 500)]
    for batch in batches:
        history.add(batch)
    phi = np.concatenate([batch.features.dense()[-2] for batch in batches])
    reached = np.concatenate([batch.action_features.dense()[-1] for batch in batches])
    ridge = np.linalg.solve(np.eye(task.dimension) + phi.T @ phi, phi.T @ value_of_a_state(reached))

    values = value_of_a_state(history.states.dense())[..., None] + np.zeros(history.states.shape)
    assert history.starts.sum() == history.episodes == 600
    return np.abs(history.backup(values).weights[-2] - ridge).max(), history.states.shape[1]


@pytest.mark.parametrize(
    ("mdp", "finite"),
    [
        (signed_mdp(states=40), False),
        (signed_mdp(), True),
        ("Taxi:horizon=4", True),
        ("lock", True),
    ],
)
def test_backups_are_ridge_regressions(mdp, finite):
    assert_allclose(regression_error(mdp, finite=finite, memory=100)[0], 0, atol=1e-11)


def test_states_beyond_the_memory_stand_as_their_nearest():
    error, size = regression_error(
        "random:states=5000,dimension=2,actions=2", finite=True, memory=99
    )
    assert size == 99
    assert 0 < error < 0.01


@pytest.mark.parametrize("finite", [True, False])
def test_layers_that_are_alike_regress_on_the_transitions_of_all(finite):
    arena, task = arena_and_task("riverswim:states=3,horizon=4,features=low-rank", 100)
    history = History(task if finite else replace(task, states=None))
    batch = arena.play(Play(uniform_policy(), 100))
    history.add(batch)
    phi = batch.features.dense()[:-1].reshape(-1, task.dimension)
    reached = value_of_a_state(batch.action_features.dense()[1:]).ravel()
    ridge = np.linalg.solve(np.eye(task.dimension) + phi.T @ phi, phi.T @ reached)
    values = value_of_a_state(history.states.dense())[..., None] + np.zeros(history.states.shape)
    assert_allclose(history.backup(values).weights[-2], ridge)
