import numpy as np
import pytest

from optmdp.models import OptimalDesign
from optmdp.solvers import solve

QUADRATIC = np.vander(np.linspace(-1, 1, 5), 3, increasing=True)
THIRDS = [1 / 3, 0, 1 / 3, 0, 1 / 3]

every_backend = pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])


@every_backend
@pytest.mark.parametrize("scale", [1, 1e-3, 1e-4, [1e-4, 1, 1e4], [1e-60, 1, 1e60]])
def test_units_do_not_change_the_weights(solver, scale):
    design = solve(OptimalDesign(QUADRATIC * scale), solver)
    assert design.x == pytest.approx(THIRDS, abs=1e-4)
    shift = 2 * np.log(np.broadcast_to(scale, 3)).sum()
    assert design.objective == pytest.approx(np.log(27 / 4) - shift, abs=1e-4)


@every_backend
@pytest.mark.parametrize(
    ("points", "rank", "weights"),
    [
        ([[1, 0, 1], [0, 1, 1], [1, 1, 2]], 2, [1 / 3] * 3),
        (np.c_[QUADRATIC, np.zeros(5)], 3, THIRDS),
        ([[1, 0], [1, 0], [0, 2]], 2, [0.25, 0.25, 0.5]),
        ([[0, 0], [3, 4], [0, 0]], 1, [0, 1, 0]),
        ([[3, 4]], 1, [1]),
        (np.zeros((4, 2)), 0, [0.25] * 4),
    ],
    ids=["dependent", "zero column", "duplicates", "zero rows", "one row", "all zeros"],
)
def test_rank_deficient_points(solver, points, rank, weights):
    design = solve(OptimalDesign(points), solver)
    assert design.certificate.details["rank"] == rank
    assert design.x == pytest.approx(weights, abs=1e-4)


def test_a_design_of_lower_rank_fails_though_its_own_leverages_are_small():
    assert OptimalDesign(QUADRATIC).certify([0.5, 0, 0, 0, 0.5]).gap == np.inf
    dependent = OptimalDesign([[1, 2, 0], [2, 1, 3], [3, 3, 3], [0, 0, 1]])
    assert dependent.certify([0.3, 0.3, 0.4, 0]).gap > 1e12


@pytest.mark.parametrize(("size", "dimension"), [(4096, 12), (2000, 40), (150, 90), (20_000, 2)])
@pytest.mark.parametrize("on_sphere", [False, True])
def test_large_designs_satisfy_kiefer_wolfowitz(size, dimension, on_sphere):
    points = np.random.default_rng(0).normal(size=(size, dimension))
    if on_sphere:  # every point is then a candidate, and the weights are far from unique
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    design = solve(OptimalDesign(points), "native")
    information = (points.T * design.x) @ points
    assert np.vecdot(points @ np.linalg.inv(information), points).max() <= dimension + 1.1e-9
    assert design.objective == pytest.approx(-np.linalg.slogdet(information)[1])
