import numpy as np
import pytest

from optmdp.mdp import Features
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies
from optmdp.solvers import Solvers

# Three actions with the same feature, which logdet would not tell apart. The last is missing.
STATE = Features.of(np.ones((1, 1, 3, 1)), np.array([[[True, True, False]]]))


def test_exponential_weights_by_hand_and_without_overflow():
    policy = EntropyPolicies()(lambda *_: np.array([[[-1e4, np.log(3) - 1e4, -1e9]]]))
    assert policy.table(STATE).ravel() == pytest.approx([0.75, 0.25, 0])


def test_the_log_barrier_by_hand():
    # 1/p(a) = cost(a) + constant, and 1/0.25 - 1/0.75 = 8/3.
    policies = LogBarrierPolicies(Solvers("native", ["logdet-step"], accuracy="high"))
    policy = policies(lambda *_: np.array([[[0, 8 / 3, -5]]]))
    assert policy.table(STATE).ravel() == pytest.approx([0.75, 0.25, 0])
