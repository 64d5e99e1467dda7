from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from optmdp.learners.parts.visited import SpanningStates, VisitedStates
from optmdp.mdp import Features


def visited_states(memory, horizon=1, actions=1, dimension=2):
    task = SimpleNamespace(horizon=horizon, actions=actions, dimension=dimension, width=dimension)
    return VisitedStates(task, memory)


def rounding(visited, points):
    """How far each of the points (n, d), as a state with one action, is from its stand-in."""
    rows = visited.locate(Features.of(points[None, :, None]))[0]
    return np.linalg.norm(visited.table.values[0, rows, 0] - points, axis=1)


@given(st.integers(0, 1000), st.integers(1, 30))
def test_a_state_stands_as_the_nearest_one_kept_and_rows_never_move(seed, memory):
    rng, visited = np.random.default_rng(seed), visited_states(memory, dimension=3)
    before = np.empty((0, 3))
    for count in 1, 7, 100:
        points = rng.integers(-2, 3, (count, 3)) / 4
        gaps, kept = rounding(visited, points), visited.table.values[0, :, 0]
        assert_allclose(gaps, cdist(points, kept).min(axis=1), atol=1e-6)
        assert len(np.unique(kept, axis=0)) == len(kept) <= memory
        assert_array_equal(kept[: len(before)], before)
        before = kept


def test_states_that_differ_only_in_their_actions_are_kept_apart():
    visited = visited_states(9, actions=2)
    states = Features.of(np.zeros((1, 3, 2, 2)), np.array([[[1, 1], [1, 0], [1, 1]]], bool))
    assert visited.locate(states).tolist() == [[0, 1, 0]]
    assert visited.table.available[0].tolist() == [[True, True], [True, False]]


def test_the_table_is_the_same_object_until_it_grows():
    visited, points = visited_states(9), np.eye(2)
    rounding(visited, points)
    table = visited.table
    rounding(visited, points[::-1])
    assert visited.table is table


def test_a_region_first_reached_late_is_still_covered():
    rng, visited = np.random.default_rng(0), visited_states(4096)
    assert rounding(visited, 0.3 + 0.2 * rng.random((20_000, 2))).max() < 0.02
    assert visited.table.shape[1] < 1100
    assert rounding(visited, -0.3 - 0.2 * rng.random((2000, 2))).max() < 0.02
    assert visited.table.shape[1] < 1500


def test_one_layer_keeps_a_few_states_and_any_that_add_a_direction():
    rng, task = (
        np.random.default_rng(0),
        SimpleNamespace(horizon=1, actions=3, dimension=5, width=5),
    )
    visited, points = SpanningStates(task, 4096), rng.random((1, 500, 3, 5)) * [1, 1, 1, 1, 0]
    visited.locate(Features.of(points))
    assert visited.table.shape[1] < 40
    points[0, [70, 90]] = np.eye(3, 5, 2) / 100
    rows = visited.locate(Features.of(points))
    assert_array_equal(visited.table.values[0, rows[0, [70, 90]]], points[0, [70, 90]])
