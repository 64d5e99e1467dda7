"""The logdet step at a context, where each action has a coordinate of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optmdp.models import LogdetStep
from optmdp.solvers import Solvers, lone_step


@pytest.mark.parametrize("wrong", [None, [0.5, 0, 0.5], [1, 0, 0], [0.6, 0.1, 0.3], [0.7, 0, 0.4]])
def test_a_wrong_answer_of_the_kernel_is_never_returned(wrong, monkeypatch):
    if wrong:
        monkeypatch.setattr(lone_step, "solve_independent", lambda _, __, p: np.copyto(p, wrong))
    step = lone_step.LoneStep(Solvers("native"), LogdetStep)
    # On two actions p_a = 1 / (c_a + level), and here their costs differ by 1.
    answer = step(None, np.array([2.0, -5.0, 3.0]), np.array([True, False, True]))
    assert_allclose(answer, [(5**0.5 - 1) / 2, 0, (3 - 5**0.5) / 2], atol=1e-6)
