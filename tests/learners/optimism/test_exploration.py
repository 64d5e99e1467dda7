import numpy as np
import pytest

from optmdp.episodes import drive
from optmdp.learners.optimism import exploration
from optmdp.learners.optimism.lsvi import LsviMinimiser
from optmdp.learners.parts.history import History
from tests.learners.driver import arena_and_task


def largest_chance_of_an_unknown_state(mdp, history, rho):
    unknown = (mdp.features.norm(history.inverse) > rho).any(axis=-1)
    layers = np.eye(mdp.horizon)[:, :, None, None]
    return max(-mdp.plan(-layer * unknown[..., None] * np.ones(mdp.actions))[1] for layer in layers)


@pytest.mark.parametrize("mdp", ["lock:horizon=8", "random", "riverswim:states=4,horizon=6"])
def test_pooled_exploration_stops_early_and_with_coverage(mdp):
    arena, task = arena_and_task(mdp, 50_000)
    history = History(task)
    drive(exploration.cover_pooled(task, history, rho=0.2, eps_cov=0.05, budget=50_000), arena)
    assert arena.played < 5000  # uniform play reaches the lock's last layer once in 2,187
    assert largest_chance_of_an_unknown_state(arena.mdp, history, 0.2) <= 0.1


def test_cover_traj_covers_the_lock_and_keeps_one_layer_an_episode():
    arena, task = arena_and_task("lock:horizon=5", 10**6)
    history, schedule = History(task), exploration.cover_schedule(task, 0.3, 0.2, budget=10**6)
    drive(exploration.cover_layers(task, history, 0.3, schedule, LsviMinimiser), arena)
    assert schedule == [88, 177, 355]  # 2^i d / rho^2, for i up to ceil(log2(5))
    assert history.gram.sum(axis=(1, 2)).tolist() == [sum(schedule)] * 5
    assert largest_chance_of_an_unknown_state(arena.mdp, history, 0.3) == 0


def test_the_short_schedule_keeps_to_its_budget_and_the_full_one_does_not():
    _, task = arena_and_task("random", 10**6)
    short, full = (exploration.cover_schedule(task, 0.013, 0.03, cap) for cap in (5e5, None))
    assert 4.99e5 < 3 * sum(short) <= 5e5
    assert 3 * sum(full) > 100 * task.episodes


def test_the_full_schedule_takes_the_larger_of_theorem_13s_terms():
    _, task = arena_and_task("random", 10**6)
    full, first = (
        exploration.cover_schedule(task, 0.013, 0.03, None, delta) for delta in (None, 1)
    )
    second = 4**4 * 3**3 * 6**3 * np.log(3e18) ** 3.5
    assert full == pytest.approx(second * 2.0 ** np.arange(1, 7))
    assert first[0] == pytest.approx(48 * 4 / 0.013**2 * np.log(96 * 4 / 0.013**2))
