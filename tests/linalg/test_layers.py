"""A layer that is stored once gives what its written-out copies give."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp.linalg import layers
from optmdp.linalg.transitions import Transitions
from optmdp.mdp import Features, from_table, make_mdp, uniform_policy


@pytest.mark.parametrize("width", [1, 3, 16])
def test_every_sum_over_features(monkeypatch, width):
    rng, d = np.random.default_rng(0), max(width, 3)
    layer = Features.of(rng.normal(size=(5, 2, d)))
    if width == 1:
        layer = Features.one_hot(rng.integers(-1, d, size=(5, 2)), d)
    written_out = layer.repeated(4)
    monkeypatch.setattr(layers, "WRITTEN_OUT", 0)
    once = layer.repeated(4)
    assert (len(once.stored[0]), len(written_out.stored[0])) == (1, 4)
    weights, states = rng.random((4, 5, 2)), rng.integers(5, size=(4, 7))
    for method, arguments in [
        ("dot", [rng.normal(size=(4, d))]),
        ("squared_norm", [rng.normal(size=(4, d, width))]),
        ("squared_norm", [rng.normal(size=(4, d, d))]),
        ("sum", [weights]),
        ("gram", []),
        ("gram", [weights]),
        ("fit", [weights]),
        ("local", []),
    ]:
        assert_allclose(getattr(once, method)(*arguments), getattr(written_out, method)(*arguments))
    assert_allclose(once.at(states, states % 2).dense(), written_out.at(states, states % 2).dense())


@pytest.mark.parametrize("written_out", [0, 2**22])
@pytest.mark.parametrize(("states", "has_matrix"), [(7, False), (41, True)])
def test_planning_and_occupancy_match_plain_matrices(monkeypatch, written_out, states, has_matrix):
    monkeypatch.setattr(layers, "WRITTEN_OUT", written_out)
    rng = np.random.default_rng(0)
    transitions, losses = rng.dirichlet(np.ones(states), (3, states)), rng.random((states, 3))
    mdp = from_table(transitions, losses=losses, horizon=5)
    assert bool(mdp.psi.matrix.size) == has_matrix
    best, uniform = np.zeros((2, states))
    for _ in range(5):
        best = (losses.T + transitions @ best).min(axis=0)
        uniform = (losses.T + transitions @ uniform).mean(axis=0)
    assert mdp.plan()[1] == pytest.approx(best[0])
    assert mdp.value(uniform_policy()) == pytest.approx(uniform[0])


def test_a_long_horizon_costs_a_table_no_memory():
    make_mdp("riverswim")
    tracemalloc.start()
    try:
        make_mdp("riverswim:states=1000,horizon=5000")
        assert tracemalloc.get_traced_memory()[1] < 8e6  # one array over all pairs is 8e7
    finally:
        tracemalloc.stop()


def test_repeated_entries_add_up():
    psi = Transitions.repeated(np.array([[0.25], [0.75]]), np.zeros(2, int), np.ones(2, int), 2)
    assert psi.dense(1, 1, 2).tolist() == [[0, 1]]
