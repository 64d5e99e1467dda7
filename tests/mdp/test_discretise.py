import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optmdp.errors import InputError
from optmdp.mdp import from_arrays, make_mdp, uniform_policy
from optmdp.mdp.discretise import discretise
from tests.instances import signed_mdp


@given(st.integers(0, 10**6), st.sampled_from([1e-6, 0.01, 0.3, 1]))
def test_definition_3_holds_with_the_reported_zeta(seed, epsilon):
    mdp = signed_mdp(seed, dimension=2, actions=2, states=12)
    coarse, zeta, states, _ = discretise(mdp, epsilon)
    phi = coarse.features.dense()
    moved = phi[np.arange(3)[:, None], states] - mdp.features.dense()
    assert np.linalg.norm(moved, axis=-1).max() <= epsilon
    assert abs(coarse.features.dot(mdp.theta) - coarse.losses).max() <= zeta
    for h in range(2):
        errors = phi[h] @ coarse.psi.dense(h, 2, coarse.states) - coarse.transition_matrix(h)
        assert abs(errors).sum(axis=-1).max() <= zeta + 1e-12
    assert zeta <= 2 * epsilon


def test_equal_states_merge_and_the_process_stays_the_same():
    base = make_mdp("random:states=5")
    phi = np.tile(base.features.dense(), (1, 2, 1, 1))
    phi[1, 1] = phi[1, 0]
    psi = [np.tile(base.psi.dense(h, 4, 5), 2) / 2 for h in range(2)]
    doubled = from_arrays(phi, psi, base.theta, start=np.full(10, 0.1))
    coarse, _, states, sizes = discretise(doubled, 1e-9)
    assert (coarse.states, sizes.tolist()) == (5, [5, 5, 5])
    assert states[1].tolist() == [0, 0, 1, 2, 3, 0, 4, 1, 2, 3]
    assert coarse.value(uniform_policy()) == pytest.approx(doubled.value(uniform_policy()))


def test_a_table_keeps_its_value_and_a_circle_shrinks():
    river = make_mdp("riverswim")
    assert discretise(river, 0.25).mdp.plan()[1] == pytest.approx(river.plan()[1])
    circle = make_mdp("continuous")
    coarse, zeta, _, _ = discretise(circle, 0.2)
    assert coarse.states < circle.finest.states / 2
    assert coarse.plan()[1] == pytest.approx(circle.finest.plan()[1], abs=zeta)


def test_a_bad_epsilon_is_refused():
    with pytest.raises(InputError, match="epsilon is 0"):
        discretise(make_mdp("lock"), 0)


def test_one_hot_features_stay_exact_on_any_grid():
    assert discretise(make_mdp("riverswim"), 0.3).zeta == 0
