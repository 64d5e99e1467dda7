"""Wide features that are mostly 0 take shorter paths, which must give the same answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features


def tiles(rng, states, tilings, size):
    """A table (3, S, 2) whose two actions have a block each, and whose last layers are equal."""
    cells = np.eye(size)[rng.integers(size, size=(2, states, tilings))].reshape(2, states, -1)
    phi = np.einsum("ab,hsi->hsabi", np.eye(2), cells).reshape(2, states, 2, -1)
    return Features.of(phi[[0, 1, 1]] / tilings**0.5)


@pytest.mark.parametrize(("states", "tilings", "size"), [(3, 2, 8), (40, 4, 9), (400, 3, 40)])
def test_sums_and_inverses_agree_with_dense_algebra(states, tilings, size):
    table = tiles(np.random.default_rng(states), states, tilings, size)
    phi = table.dense().reshape(3, -1, table.dimension)
    gram = phi.mT @ phi
    inverse = np.linalg.inv(gram + 0.3 * np.eye(table.dimension))
    assert table.is_sparse
    assert_allclose(table.gram(), gram, atol=1e-12)
    assert_allclose(table.gram_added_to(inverse), gram + inverse, atol=1e-12)
    local = table.local()
    assert local.shape[-1] == 2 * tilings
    assert_allclose(local @ local.mT, table.dense() @ table.dense().mT)
    assert_allclose(ridge_inverse(gram, 0.3), inverse, atol=1e-11)
    assert_allclose(table.squared_norm(inverse).reshape(3, -1), np.vecdot(phi @ inverse, phi))
    assert_allclose(table.dot(table.constant_fit), 1)


def test_sparse_features_of_no_constant_sum_are_fitted_by_least_squares():
    rng = np.random.default_rng(0)
    values = tiles(rng, 60, 2, 8).values
    table = Features.of(values * rng.random(values.shape))
    residuals = 1 - table.dot(table.constant_fit)
    assert_allclose(table.sum(residuals), 0, atol=1e-9)
