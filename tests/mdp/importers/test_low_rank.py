import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls

import optmdp
from optmdp import InputError
from optmdp.mdp import describe, from_table, limits, make_mdp


@given(st.integers(0, 1000), st.integers(1, 40))
def test_a_planted_rank_is_found_and_is_exactly_linear(seed, rank):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(rank), (2, 45))
    transitions = weights @ rng.dirichlet(np.ones(45), rank)
    mdp = from_table(transitions, rng.normal(size=(45, 2)), horizon=2, features="low-rank")
    assert mdp.dimension == rank + 1
    phi = mdp.features.dense()[0].reshape(90, -1)
    targets = np.c_[transitions.swapaxes(0, 1).reshape(90, -1), mdp.losses[0].ravel(), np.ones(90)]
    fitted = np.linalg.lstsq(phi, targets)[0]
    assert_allclose(phi @ fitted, targets, atol=1e-9)
    assert np.linalg.norm(fitted, axis=0).max() <= np.sqrt(mdp.dimension) + 1e-6


@pytest.mark.parametrize(
    ("spec", "rank"),
    [
        ("FrozenLake-v1:horizon=20", 13),
        ("CliffWalking-v1:horizon=20", 39),
        ("riverswim:horizon=12", 8),
    ],
)
def test_the_same_problem_in_johns_position(spec, rank):
    mdp = make_mdp(f"{spec},features=low-rank")
    facts, one_hot = describe(mdp), describe(make_mdp(spec))
    assert facts["dimension"] == rank
    assert facts["zeta"] < 1e-10
    assert facts["theta_norm"] <= facts["norm_bound"]
    for key in "optimal_return", "uniform_return":
        assert facts[key] == pytest.approx(one_hot[key], abs=1e-9)
    # John's condition: the points that touch the sphere decompose the identity.
    phi = mdp.features.dense()[0].reshape(-1, rank)
    contact = phi[np.linalg.norm(phi, axis=1) > 1 - 1e-7]
    outer = np.einsum("ni,nj->ijn", contact, contact).reshape(rank**2, -1)
    assert nnls(outer, np.eye(rank).ravel())[1] < 1e-6


@pytest.mark.parametrize(("file", "rank"), [("ruin", 12), ("inventory1", 22)])
def test_published_tables(public_mdps, file, rank):
    assert make_mdp(f"{public_mdps}/{file}.csv:horizon=3,features=low-rank").dimension == rank


def test_one_layer_needs_only_the_loss_and_the_constant():
    assert make_mdp("CliffWalking-v1:horizon=1,features=low-rank").dimension == 2


def test_a_rank_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_DIMENSION", 50)
    with pytest.raises(InputError, match=r"rank above 50.*one-hot"):
        from_table([sparse.eye_array(3000)], horizon=2, features="low-rank")


def test_it_learns():
    mdp = "FrozenLake-v1:horizon=8,is_slippery=false,features=low-rank"
    assert optmdp.run(mdp, "stationary", "lsvi-ucb", episodes=5000).ratio < 0.7


def test_the_rounding_of_single_precision_adds_no_rank():
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(4), (3, 50)) @ rng.dirichlet(np.ones(50), 4)
    mdp = from_table(transitions.astype(np.float32), horizon=2, features="low-rank")
    assert mdp.dimension == 4
    assert describe(mdp)["zeta"] < 1e-6
