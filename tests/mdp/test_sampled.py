from dataclasses import replace

import numpy as np
import pytest

import optmdp
from optmdp.mdp import from_arrays, make_mdp, sampled, uniform_policy
from optmdp.mdp.sampled import Sampled, as_played
from tests.instances import signed_mdp

LARGE = "random:states=20000"


def test_only_large_mdps_with_dense_features_are_sampled():
    assert isinstance(as_played(make_mdp(LARGE)), Sampled)
    for spec in [f"{LARGE},exact=true", "random:states=16384", "riverswim:states=20000,horizon=2"]:
        mdp = make_mdp(spec)
        assert as_played(mdp) is mdp


def test_an_mdp_that_no_sample_represents_stays_exact(monkeypatch):
    monkeypatch.setattr(sampled, "SAMPLES", (1,))
    mdp = make_mdp(LARGE)
    assert as_played(mdp) is mdp


@pytest.mark.parametrize("misspecified", [False, True])
def test_episodes_are_those_of_the_whole_mdp(misspecified):
    whole = replace(signed_mdp(states=50), start=np.full(50, 0.02))
    if misspecified:
        whole = whole.with_features(whole.features.dense()[..., :2])
    mdp, seen = Sampled(whole), []
    for each in whole, mdp:
        paths = each.rollout([uniform_policy()], np.zeros(200, int), np.random.default_rng(0))
        tables = paths.table, each.true_features(paths.table)
        seen.append(np.concatenate([t.at(paths.states, paths.actions).values for t in tables], -1))
    np.testing.assert_array_equal(*seen)


@pytest.mark.parametrize("adversary", ["stationary", "trap"])
def test_the_stated_error_covers_the_exact_regret(adversary):
    learner = "lsvi-ucb:memory=256,scale=false"
    estimate = optmdp.run(LARGE, adversary, learner, episodes=60)
    exact = optmdp.run(f"{LARGE},exact=true", adversary, learner, episodes=60)
    assert exact.regret_error is None
    assert "exact=true" in estimate.notes[-1]
    assert abs(estimate.regret - exact.regret) <= estimate.regret_error < 0.2 * exact.regret
    assert estimate.uniform_regret == pytest.approx(exact.uniform_regret, rel=1e-6)


def test_equal_layers_are_measured_on_each_layer_s_own_sample():
    base = make_mdp("random:states=3000")
    phi, psi = base.features.dense()[0], base.psi.dense(0, 4, 3000)
    whole = from_arrays([phi] * 3, [psi] * 2, [base.theta[0]] * 3)
    sampled_mdp = Sampled(whole)
    assert sampled_mdp.shared_transitions
    exact, estimate = (
        optmdp.run(m, "stationary", "uniform", episodes=5) for m in (whole, sampled_mdp)
    )
    assert estimate.regret == pytest.approx(exact.regret, rel=1e-6)
