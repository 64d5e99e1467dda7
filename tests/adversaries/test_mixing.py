import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp import InputError
from optmdp.adversaries import ADVERSARIES
from optmdp.mdp import from_arrays, make_mdp
from tests.instances import loss_tables, no_constant_mdp, signed_mdp


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("mdp", ["lock", signed_mdp(), no_constant_mdp()])
def test_losses_are_linear_and_in_range(adversary, mdp):
    mdp = make_mdp(mdp)
    losses = loss_tables(adversary, mdp, 40)
    assert len(losses) == 40
    assert 0 <= losses.min() <= losses.max() <= 1 + 1e-12
    for h, phi in enumerate(mdp.features.dense().reshape(mdp.horizon, -1, mdp.dimension)):
        targets = losses[:, h].reshape(40, -1).T
        assert_allclose(phi @ np.linalg.lstsq(phi, targets)[0], targets, atol=1e-12)


def test_the_schedules():
    mdp = from_arrays([[[[1.0]]]], theta=[[0.2]], decoy=[[0.6]])
    played = {name: loss_tables(name, mdp, 10).ravel() for name in ["switching", "phased", "trap"]}
    assert_allclose(played["switching"], [0.6] * 3 + [0.2] * 7)
    assert_allclose(played["phased"], [0.1] * 1 + [0.6] * 2 + [0.1] * 3 + [0.6] * 4)
    assert_allclose(played["trap"], [0.8] + [0.1] * 9)
    assert_allclose(loss_tables("alternating", mdp, 9).ravel(), np.repeat([0.2, 0.6, 0.2], 3))
    assert_allclose(loss_tables("alternating", mdp, 10).ravel()[3:5], [0.2, 0.6])
    assert_allclose(loss_tables("alternating:period=1", mdp, 4).ravel(), [0.2, 0.6] * 2)
    assert_allclose(loss_tables("drifting:cycles=1", mdp, 4).ravel(), [0.34, 0.2, 0.34, 0.48])


def test_an_mdp_without_losses_needs_an_adversary_of_the_user_s():
    with pytest.raises(InputError, match="file of losses as the adversary"):
        loss_tables("trap", from_arrays([[[[1.0]]]]), 10)
