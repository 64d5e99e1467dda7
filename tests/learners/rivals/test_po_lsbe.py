import numpy as np
import pytest

from optmdp.learners import Batch
from optmdp.learners.rivals.po_lsbe import Dataset, PoLsbe, olspe
from optmdp.mdp import Features, uniform_policy


@pytest.mark.parametrize(("gamma", "last_layer"), [(0.01, [6, 8.5]), (1 / 16, [6, 8])])
def test_the_bonus_by_hand(gamma, last_layer):
    # Two layers of one state. The other half took action 0 three times, so Lambda = diag(4, 1).
    table = Features.one_hot([[[0, 1]], [[0, 1]]], 2)
    zeros = np.zeros((2, 3), int)
    batch = Batch(table, zeros, zeros, np.zeros((2, 3)))
    sigma_inverse = np.tile([[4.0], [9.0]], (2, 1, 1))
    c = PoLsbe(eta=1, gamma=gamma, beta=1, beta_p=3, tau=3, estimator="plain")
    immediate = np.array([2, 3]) + 2.5 + 3 * np.array([0.5, 1])
    bonus = olspe(Dataset.of(batch), sigma_inverse, uniform_policy(), c).q[:, 0]
    assert bonus[1] == pytest.approx(last_layer)  # clipped at 2 / sqrt(gamma)
    assert bonus[0] == pytest.approx(immediate + np.array([0.75, 0]) * np.mean(last_layer))
