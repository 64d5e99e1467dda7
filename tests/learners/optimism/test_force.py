import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from optmdp.episodes import drive
from optmdp.learners.optimism import exploration
from optmdp.learners.optimism.force import Force, catoni, robust_regression
from optmdp.learners.parts.history import History
from tests.learners.driver import arena_and_task
from tests.learners.optimism.test_exploration import largest_chance_of_an_unknown_state


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.1, 3]))
def test_catoni_is_the_root_of_its_equation(seed, alpha):
    rng = np.random.default_rng(seed)
    samples, offsets = rng.standard_t(2, (30, 1)), rng.integers(2, size=30)

    def equation(z, coordinate):
        y = alpha * (samples[:, 0] * (offsets == coordinate) - z)
        return np.sum(np.sign(y) * np.log(1 + abs(y) + y**2))

    roots = [brentq(equation, -1e4, 1e4, (coordinate,)) for coordinate in range(2)]
    assert catoni(samples, offsets, np.full(2, float(alpha))) == pytest.approx(roots, abs=1e-4)


def test_catoni_resists_an_outlier():
    samples = np.append(np.ones(99), 1e6)[:, None]
    assert 1 < catoni(samples, np.zeros(100, int), np.ones(1))[0] < 1.3


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_small_scale_gives_ridge_regression(blocks):
    rng = np.random.default_rng(0)
    phi, targets, block = rng.normal(size=(50, 3)), rng.random(50), rng.integers(blocks, size=50)
    parts = [(phi[block == b], targets[block == b]) for b in range(blocks)]
    ridge = np.concatenate([np.linalg.solve(np.eye(3) + x.T @ x, x.T @ y) for x, y in parts])
    gram = np.vstack([x.T @ x for x, _ in parts])
    found = robust_regression(gram, phi * targets[:, None], 3 * block, beta=1e-4)
    assert found == pytest.approx(ridge, abs=1e-4)


def test_cover_traj_with_force_covers_a_lock_that_uniform_play_would_not():
    arena, task = arena_and_task("lock:horizon=7", 10**6)
    history, schedule = History(task), exploration.cover_schedule(task, 0.3, 0.2, budget=10**6)
    drive(exploration.cover_layers(task, history, 0.3, schedule, Force), arena)
    assert largest_chance_of_an_unknown_state(arena.mdp, history, 0.3) == 0
