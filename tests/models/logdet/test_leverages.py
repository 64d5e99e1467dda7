import numpy as np
import pytest

from optmdp.solvers.native.logdet.padded_rows import padded
from optmdp.solvers.native.logdet.whitening import whiten


@pytest.mark.parametrize(("rank", "size"), [(1, 1), (3, 7), (8, 8), (9, 33), (41, 70), (70, 200)])
def test_whitening_agrees_with_lapack_across_vector_boundaries(rank, size):
    rng = np.random.default_rng(0)
    z, weights = rng.normal(size=(rank, size)), rng.dirichlet(np.ones(size))
    points = padded(rank, size)
    points[:, :size] = z
    log_det = whiten(points, np.arange(size), weights)
    factor = np.linalg.cholesky((z * weights) @ z.T)
    assert log_det == pytest.approx(2 * np.log(factor.diagonal()).sum())
    assert points[:, :size] == pytest.approx(np.linalg.solve(factor, z), abs=1e-8)
    assert not points[:, size:].any()
