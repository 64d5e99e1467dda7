"""The quantities that checks compare, against independent computations."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize

from optmdp.learners import Batch
from optmdp.learners.parts.history import History
from optmdp.lemmas import Instance, Trial, make_lemma
from optmdp.lemmas.paper import bonuses, coverage
from optmdp.lemmas.paper.barrier import Barrier
from optmdp.lemmas.paper.runs import TAU, real_run
from optmdp.mdp import make_mdp, uniform_policy
from optmdp.solvers import Solvers
from tests.instances import random_policy_table


def trial_on(mdp="random"):
    return Trial(Instance.of(make_mdp(mdp)), 0, Solvers(accuracy="high"))


def test_counts_follow_the_occupancy_and_are_whole_episodes():
    instance, rng = trial_on().instance, np.random.default_rng(0)
    policy = random_policy_table(instance.mdp, rng)
    counts = instance.draw_counts(policy, 10**12, rng)
    assert counts.sum(axis=-1) / 1e12 == pytest.approx(instance.mdp.occupancy(policy), abs=1e-5)
    assert (counts[:-1].sum(axis=(1, 2)) == counts[1:].sum(axis=(2, 3))).all()


def test_a_history_of_counts_is_that_of_their_episodes():
    instance = trial_on().instance
    task, rng = bonuses._task(instance, 500), np.random.default_rng(0)
    paths = instance.mdp.rollout([uniform_policy()], np.zeros(500, np.int64), rng)
    counts = np.zeros((3, 20, 4, 20), np.int64)
    successors = np.vstack([paths.states[1:], np.zeros(500, np.int64)])
    np.add.at(counts, (np.arange(3)[:, None], paths.states, paths.actions, successors), 1)
    played, counted = History(task), History(task)
    played.add(Batch(*paths, np.zeros((3, 500))))
    bonuses._add(counted, counts)
    losses = rng.random((3, 20, 4))
    assert counted.backup(losses).weights == pytest.approx(played.backup(losses).weights)


def test_the_runs_policies_are_ftrl_on_the_losses_kept():
    trial = trial_on()
    run, features = real_run(trial), trial.instance.mdp.features
    costs = sum(loss(features) for loss in run.losses[: -2 * TAU]) / (2 * TAU)
    last, barrier = run.episodes[-1], Barrier(trial.instance.features[1, 3], trial.solvers)
    assert barrier.gaps(last.policy[1, [3]], last.constants.eta * costs[1, [3]]) < 1e-8
    assert abs(last.policy - 0.25).max() > 0.05


def test_the_worst_policy_for_leaving_z_is_that_of_brute_force(monkeypatch):
    trial = trial_on("random:states=3,actions=2")
    mdp, known = trial.instance.mdp, np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1]], bool)
    cover = coverage.Cover(mdp, "", "", 0.5, 0.1, None, None, known)
    monkeypatch.setattr(coverage.Coverage, "covers", lambda *_: [cover])
    leaves, outside = [], []
    for actions in itertools.product(range(2), repeat=6):
        first, second = (mdp.transition_matrix(h)[range(3), actions[3 * h :][:3]] for h in (0, 1))
        leaves.append(1 - (first[0] * known[1]) @ second @ known[2])
        outside.append([0, first[0] @ ~known[1], first[0] @ second @ ~known[2]])
    assert next(make_lemma(20).trial(trial)).left == pytest.approx(max(leaves))
    assert next(make_lemma(15).trial(trial)).left == pytest.approx(np.max(outside, axis=0))


def test_the_penalty_is_the_ratio_of_determinants():
    *_, bound = make_lemma("28:episodes=5").trial(trial_on())
    z = np.pad(bound.witness["features"], [(0, 0), (0, 1)], constant_values=1)
    least = z.T * bound.witness["minimiser"] @ z
    mixed = [(1 - 5**-3) * np.outer(point, point) + 5**-3 * least for point in z]
    assert bound.left == pytest.approx(np.log(np.linalg.det(least) / np.linalg.det(mixed)))


def test_stability_is_the_maximum_that_scipy_finds():
    rng = np.random.default_rng(0)
    phi, centre, loss = rng.normal(size=(5, 2)), rng.dirichlet([3] * 5), rng.normal(size=5)
    z = np.column_stack([phi, np.ones(5)])

    def negated(p):
        ratio = np.linalg.solve(z.T * centre @ z, z.T * p @ z)
        return (p - centre) @ loss + (np.trace(ratio) - np.log(np.linalg.det(ratio)) - 3) / 0.3

    simplex = {"type": "eq", "fun": lambda p: p.sum() - 1}
    found = minimize(negated, centre, bounds=[(1e-9, 1)] * 5, constraints=simplex, tol=1e-12)
    value, _ = Barrier(phi, Solvers(accuracy="high")).stability(centre[None], loss[None], 0.3)
    assert value == pytest.approx([-found.fun], abs=1e-6)


def test_the_counterexample_to_lemma_34_has_its_closed_form():
    *_, bound = make_lemma(34).trial(trial_on())
    mean = math.sqrt(2) - 1  # maximises m + log(1 - m^2)
    assert (bound.left, bound.right) == (pytest.approx([mean + math.log(1 - mean**2)]), [0])
