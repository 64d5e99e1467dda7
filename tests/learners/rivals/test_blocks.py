import numpy as np
import pytest

import optmdp
from optmdp.learners.rivals.blocks import resampled_inverse, resampling_steps
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features


def test_resampling_by_hand():
    # With gamma = 0.2, a visit multiplies Z by 0.4 and a miss by 0.9.
    visits = Features.one_hot([[0, 1]], 2)
    sums = [1 + 0.4 + 0.4 * 0.9, 1 + 0.9 + 0.9 * 0.4]
    assert resampled_inverse(visits, 0.2, steps=2).ravel() == pytest.approx(np.divide(sums, 2))


def test_resampling_tends_to_the_inverse():
    features = Features.of(np.random.default_rng(0).dirichlet(np.ones(3), (2, 100_000)))
    inverse = ridge_inverse(features.gram() / 100_000, 0.1)
    found = resampled_inverse(features, 0.1, resampling_steps(0.1, bias=1e-3))
    assert found == pytest.approx(inverse, abs=0.1)


@pytest.mark.parametrize("learner", ["po-lsbe", "dilated-bonus"])
@pytest.mark.parametrize("estimator", ["resampled", "plain"])
def test_the_sources_estimators_learn_too(learner, estimator):
    spec = f"{learner}:estimator={estimator},gamma=0.02,tau=500,eta=3"
    assert optmdp.run("random", "stationary", spec, episodes=50_000).ratio < 0.4
