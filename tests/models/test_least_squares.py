import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optmdp.errors import InputError
from optmdp.models import BallLeastSquares
from optmdp.solvers import solve


@pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])
def test_known_answers_inside_and_on_the_ball(solver):
    model = BallLeastSquares.of(np.eye(2), [[0.3, 0.4], [3, 4], [0, 0]], radius=1)
    expected = np.array([[0.3, 0.4], [0.6, 0.8], [0, 0]])
    assert solve(model, solver).x == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 6), st.sampled_from([1e-4, 1, 1e4]))
def test_the_kernel_equals_the_formulation(seed, samples, dimension, scale):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(samples, dimension)) * rng.choice([1e-2, 1], dimension)
    model = BallLeastSquares.of(scale * features, scale * rng.normal(size=samples))
    native, conic = solve(model, "native"), solve(model, "clarabel")
    assert native.objective == pytest.approx(conic.objective, abs=1e-5 * scale**2)


def test_wrong_answers_fail():
    model = BallLeastSquares.of(np.eye(2), [3, 4], radius=1)
    for answer in [[0.8, 0.6], [3, 4], [np.nan, 0], [0.6]]:
        assert model.certify(np.array(answer)).gap > 1e-2


def test_statistics_of_no_data_set_are_refused():
    with pytest.raises(InputError, match="positive semidefinite"):
        BallLeastSquares([[1, 0], [0, -1]], [0, 0])
    with pytest.raises(InputError, match="leave the span"):
        BallLeastSquares([[1, 0], [0, 0]], [0, 1])
