import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import optmdp
from optmdp.adversaries import make_adversary
from optmdp.episodes import Arena
from optmdp.mdp import Policy, describe, greedy_policy, make_mdp, uniform_policy
from optmdp.mdp.policies.policy import greedy
from optmdp.solvers import Solvers


def jumpy_policy(mdp, seed):
    theta = np.random.default_rng(seed).normal(size=mdp.theta.shape)
    return greedy_policy(lambda states, layers: states.dot(theta[layers]))


def test_it_is_an_exactly_linear_mdp_within_the_papers_bounds():
    facts = describe(make_mdp("continuous"))
    assert (facts["dimension"], facts["horizon"], facts["actions"]) == (4, 3, 4)
    assert facts["states"] is None
    assert facts["zeta"] == 0
    assert max(facts["psi_norm"], facts["theta_norm"]) <= facts["norm_bound"] + 1e-9


def test_next_states_have_the_density_phi_times_psi():
    mdp, count = make_mdp("continuous"), 20_000
    here, uniforms = np.full(count, 0.7), np.random.default_rng(0).random(count)
    landed = mdp.move(1, here, np.full(count, 2), uniforms)
    edges, site = np.linspace(0, 2 * np.pi, 41), stats.wrapcauchy(np.exp(-0.6 / 4))
    psi = [np.roll(np.diff(site.cdf(edges)), 10 * i) for i in range(4)]
    expected = count * mdp.features(1, here[:1])[0, 2] @ psi
    assert stats.chisquare(np.histogram(landed, edges)[0], expected).pvalue > 0.01


@pytest.mark.parametrize("options", ["seed=0", "seed=1", "dimension=8,horizon=5,actions=6"])
def test_the_cheapest_action_at_each_step_is_a_poor_policy(options):
    mdp = make_mdp(f"continuous:{options}").finest
    best, myopic = mdp.plan()[1], mdp.value(greedy(mdp.losses, mdp.features.available))
    assert myopic - best > 0.5 * (mdp.value(uniform_policy()) - best) > 0.1


@pytest.mark.parametrize("seed", range(2))
def test_the_quadrature_agrees_with_monte_carlo(seed):
    mdp, count = make_mdp("continuous"), 50_000
    policy = jumpy_policy(mdp, seed)
    paths = mdp.rollout([policy], np.zeros(count, int), np.random.default_rng(seed))
    losses = paths.table.at(paths.states, paths.actions).dot(mdp.theta).sum(axis=0)
    assert losses.mean() == pytest.approx(mdp.finest.value(policy), abs=4 * stats.sem(losses))


def test_each_episode_follows_its_own_policy_however_it_is_batched():
    mdp = make_mdp("continuous")
    always = [Policy.of(lambda _, phi, a=a: np.eye(4)[[a] * len(phi)]) for a in range(4)]
    choices = np.array([3, 0, 3, 1, 0])
    whole = mdp.rollout(always, choices, np.random.default_rng(0))
    assert_array_equal(whole.actions, [choices] * 3)
    rng = np.random.default_rng(0)
    singly = [mdp.rollout(always, choices[i : i + 1], rng).table.values for i in range(5)]
    assert_allclose(np.concatenate(singly, axis=1), whole.table.values)


@pytest.mark.long
def test_logdet_ftrl_learns_and_the_stated_error_covers_a_much_finer_rule():
    result = optmdp.run("continuous", "stationary", "logdet-ftrl", episodes=3000)
    finer = optmdp.run("continuous:nodes=1500", "stationary", "logdet-ftrl", episodes=3000)
    assert result.ratio < 0.2
    assert abs(result.regret - finer.regret) <= result.regret_error < 0.05 * result.regret


def test_a_batch_of_wide_states_is_limited_by_its_size_in_memory():
    mdp = make_mdp("continuous:dimension=8,actions=50,nodes=16")
    task = Arena(mdp, make_adversary("stationary"), 10**6, 0).task(Solvers("auto"))
    assert 2**25 < task.largest_batch * 3 * 50 * 8 * 8 <= 2**26
