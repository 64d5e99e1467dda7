import os
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import optmdp
from optmdp.adversaries import make_adversary
from optmdp.episodes import Arena, start
from optmdp.learners import Learner, Play, make_learner
from optmdp.mdp import Mixture, Policy, make_mdp, uniform_policy
from tests.instances import random_policy_table, signed_mdp
from tests.learners.driver import arena_and_task


def fixed(table):
    return Policy(lambda *_: table)


@pytest.mark.parametrize("adversary", ["phased", "drifting:noise=true"])
@pytest.mark.parametrize("spec", [signed_mdp(), "FrozenLake-v1:horizon=10"])
def test_exact_regret_agrees_with_monte_carlo(spec, adversary):
    mdp, rng, episodes = make_mdp(spec), np.random.default_rng(0), 200_000
    members = [fixed(mdp.plan(-mdp.losses)[0])]
    members += [fixed(random_policy_table(mdp, rng)) for _ in range(2)]

    def simulate(policies, seed):
        arena = Arena(mdp, make_adversary(adversary), episodes, seed)
        losses = [arena.play(Play(policy, 10_000)).losses.sum(axis=0) for policy in policies]
        return arena.ledgers[0].regret[-1], np.concatenate(losses)

    mixed = [Mixture(members, rng.integers(3, size=10_000)) for _ in range(10)]
    exact, learner = simulate(members * 3 + mixed + [uniform_policy()], seed=1)
    # Both adversaries favour the MDP's own loss, so its best policy is the best in hindsight.
    no_regret, best = simulate([fixed(mdp.plan()[0])] * 20, seed=2)
    assert no_regret == pytest.approx(0, abs=1e-6)
    error = np.std(learner - best) * episodes**0.5
    assert abs((learner - best).sum() - exact) < 4 * error < exact / 2


def test_the_curve_compares_with_the_best_policy_so_far():
    bandit = optmdp.mdp.from_arrays([[np.eye(2)]], theta=[[0, 1]])
    curve = optmdp.run(bandit, "switching", "uniform", episodes=1000).curve
    lead = np.where(curve.episodes <= 300, curve.episodes, abs(600 - curve.episodes))
    assert_allclose(curve.regret, lead / 2, atol=1e-9)
    assert_allclose(curve.uniform_regret, curve.regret, atol=1e-9)


def test_an_episode_does_not_depend_on_how_episodes_are_batched():
    def losses(sizes):
        arena = Arena(make_mdp("random"), make_adversary("phased:noise=true"), 40_000, seed=3)
        return np.hstack([arena.play(Play(uniform_policy(), n)).losses for n in sizes])

    assert_array_equal(losses([40_000]), losses([1, 7, 20_000, 10**9]))


def test_a_seed_identifies_a_run_and_results_pickle():
    first, again, other = (optmdp.run("random", episodes=2e3, seed=seed) for seed in (1, 1, 2))
    assert pickle.loads(pickle.dumps(first)).regret == again.regret != other.regret


class FirstAction(Learner):
    stop: bool = False
    scale: float = 1

    def learn(self, task):
        task.policy_class = [Policy.of(lambda _, phi: self.scale * np.eye(4)[[0] * len(phi)])]
        yield Play(task.policy_class[0], task.episodes - self.stop)


def test_a_user_s_policy_function_and_the_gap_of_its_class():
    result = optmdp.run("random", "stationary", FirstAction(), episodes=100)
    mdp = make_mdp("random")
    table = np.broadcast_to(np.eye(4)[0], mdp.features.shape)
    assert result.regret == pytest.approx(100 * (mdp.value(table) - mdp.plan()[1]))
    assert result.class_gap == pytest.approx(result.regret)
    assert "class gap" in result.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": FirstAction(stop=True)}, "stopped after 9"),
        ({"learner": FirstAction(scale=2)}, "sum to 1"),
        ({"learner": object()}, "not a learner"),
        ({"learner": "logdet-ftrl:preset=paper,minimiser=os:path"}, "not a regret minimiser"),
        ({"learner": "logdet-ftrl:rho=1e-200"}, "rho=1e-200"),
        ({"episodes": 2.5}, "whole number"),
        ({"episodes": 1e11}, "whole number from 1 to"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(optmdp.InputError, match=message):
        optmdp.run(**{"mdp": "random", "episodes": 10} | settings)


@pytest.mark.parametrize("table", [np.full((3, 20, 4), 0.2), np.full((3, 4), 0.25), np.nan])
def test_a_table_that_is_no_policy_is_not_charged_as_one(table):
    table = np.full((3, 20, 4), table) if np.isscalar(table) else table
    arena = Arena(make_mdp("random"), make_adversary("stationary"), 10, 0)
    with pytest.raises(optmdp.InputError, match="rows that sum to 1"):
        arena.play(Play(fixed(table), 10))


def test_a_run_says_when_its_numbers_could_mislead():
    assert not optmdp.run("random", episodes=10).notes
    out_of_reach = optmdp.run("FrozenLake-v1:horizon=2", episodes=10)
    assert "uniform policy is optimal" in out_of_reach.notes[0]


def test_runs_that_overlap_in_threads_leave_blas_as_they_found_it(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    both_began, first_ended = threading.Barrier(2), threading.Event()

    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    class Waiting(Learner):
        second: bool

        def learn(self, task):
            if not self.second:
                later.start()
            both_began.wait(60)
            if self.second:
                first_ended.wait(60)
            yield Play(Policy.of(lambda _, phi: np.eye(4)[[0] * len(phi)]), 1)

    later = threading.Thread(
        target=optmdp.run, args=("random", "trap", Waiting(second=True), "auto", 1)
    )
    with threadpool_limits(2):
        before = threads()
        optmdp.run("random", "trap", Waiting(second=False), episodes=1)
        first_ended.set()
        later.join()
        assert threads() == before
    assert "OPENBLAS_NUM_THREADS" not in os.environ


def test_the_logdet_steps_of_a_table_are_solved_in_the_learners_time():
    arena, task = arena_and_task("random", 100)
    play = next(start(make_learner("logdet-ftrl:exploration=none"), task).plays)
    [solved] = task.solvers.usage()
    arena.play(play)
    assert task.solvers.usage() == [solved]
