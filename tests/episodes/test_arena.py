"""The problem's side does not depend on units, and tells the learner only what is true."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import optmdp
from optmdp.adversaries import ADVERSARIES, LossFunction, make_adversary
from optmdp.episodes import Arena, losses
from optmdp.learners import Play
from optmdp.mdp import describe, from_arrays, from_table, make_mdp, uniform_policy
from optmdp.mdp.families.continuous import Circle, Continuous
from optmdp.mdp.sampled import Sampled
from optmdp.solvers import Solvers
from tests.instances import loss_tables

SIZES = st.sampled_from([1e-3, 1.0, 1e3])
RANGES = st.sampled_from([(-1e-15, 3e-15), (-4000.0, 9000.0), (1e6, 1e6 + 1), (-3.0, -2.0)])


def distortion(size, seed, dimension=4):
    """A linear map of condition number 1e6."""
    left, right = np.linalg.qr(np.random.default_rng(seed).normal(size=(2, dimension, dimension))).Q
    return size * left * np.geomspace(1e-3, 1e3, dimension) @ right


def restated(mdp, change, low=0.0, high=1.0):
    """`mdp`, whose features sum to 1, through `change`, with losses that fill [low, high]."""
    theta = low + (high - low) * (mdp.theta - mdp.losses.min()) / np.ptp(mdp.losses)
    psi = [mdp.psi.dense(h, mdp.dimension, mdp.states) for h in range(mdp.horizon - 1)]
    psi, theta = np.linalg.solve(change, psi), np.linalg.solve(change, theta.T).T
    return from_arrays(mdp.features.dense() @ change, psi, theta, start=mdp.start)


def task_of(mdp, adversary, episodes=10):
    return Arena(make_mdp(mdp), make_adversary(adversary), episodes, 0).task(Solvers("auto"))


@given(st.integers(0, 99), SIZES, RANGES, st.sampled_from(list(ADVERSARIES)))
def test_built_in_losses_and_regrets_follow_the_units(seed, size, bounds, adversary):
    (low, high), base = bounds, make_mdp(f"random:seed={seed}")
    plain = restated(base, np.eye(4))
    other = restated(base, size * np.eye(4) if low == 1e6 else distortion(size, seed), low, high)
    expected = loss_tables(adversary, plain, 30)
    assert_allclose((loss_tables(adversary, other, 30) - low) / (high - low), expected, atol=1e-7)
    assert_array_equal(other.plan()[0], plain.plan()[0])
    one, two = (optmdp.run(mdp, adversary, "uniform", episodes=30) for mdp in (plain, other))
    assert two.dynamic_regret / (high - low) == pytest.approx(one.dynamic_regret, rel=1e-5)
    assert two.ratio == pytest.approx(one.ratio, rel=1e-4, nan_ok=True)


@pytest.mark.parametrize("level", [1e-9, -7.3, 1e9])
def test_equal_losses_have_no_ratio_at_any_level(level):
    result = optmdp.run("random", np.full((1000, 4), level), "uniform")
    assert np.isnan([result.ratio, result.dynamic_ratio]).all()
    assert "uniform policy is optimal" in result.notes[0]


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_samples_diagnostics_and_checkers_survive_a_distortion(size):
    base, change = make_mdp("random:states=3000"), distortion(size, 0)
    plain, other = restated(base, np.eye(4)), restated(base, change, -4000, 9000)
    one, two = (optmdp.run(Sampled(mdp), "trap", "uniform", episodes=20) for mdp in (plain, other))
    assert two.dynamic_regret / 13_000 == pytest.approx(one.dynamic_regret, rel=1e-5)

    base = make_mdp("random")
    plain, other = restated(base, np.eye(4)), restated(base, change, -4000, 9000)
    blurred = base.features.dense() ** 2
    zeta = describe(plain.with_features(blurred))["zeta"]
    assert describe(other.with_features(blurred @ change))["zeta"] > zeta / 10 > 0
    assert describe(other.with_features(base.features.dense() * [1e8, 1, 1e-8, 1]))["zeta"] < 1e-6
    optmdp.check_adversary("phased", other, episodes=20)
    optmdp.check_mdp(other, episodes=2000)


def test_the_checker_finds_a_faulty_simulator_with_tiny_features():
    class Tiny(Circle):
        def features(self, layer, states):
            return super().features(layer, states) / 1000

        def quadratures(self):
            return [restated(rule, np.eye(4) / 1000) for rule in Circle(Continuous()).quadratures()]

    optmdp.check_mdp(Tiny(Continuous()), episodes=2000)
    faulty = type("Faulty", (Tiny,), {"move": lambda self, h, states, a, u: 2 * np.pi * u})
    with pytest.raises(optmdp.InputError, match="layer 1 averages"):
        optmdp.check_mdp(faulty(Continuous()), episodes=2000)


def test_a_fit_keeps_a_column_however_small_it_is():
    features = optmdp.mdp.Features.of(np.random.default_rng(0).random((1, 40, 3)) * [1e9, 1, 1e-9])
    assert_allclose(features.fit(features.dot(np.array([[1e-9, 2, 3e9]]))), [[1e-9, 2, 3e9]])


@pytest.mark.parametrize("own", [True, False])
def test_noise_draws_the_ends_of_the_range_with_the_right_mean(own):
    theta = np.array([-300.0, 100, 700])
    mdp = from_arrays([[np.eye(3)]], theta=[theta])
    noisy = "stationary:noise=true" if own else LossFunction(function=lambda _: theta, noise=True)
    batch = Arena(mdp, make_adversary(noisy), 9000, 0).play(Play(uniform_policy(), 9000))
    assert set(batch.losses.ravel()) == {-300, 700}
    assert_allclose([batch.losses[batch.actions == a].mean() for a in range(3)], theta, atol=40)


def equal_layers(**changes):
    phi, psi, theta = np.random.default_rng(0).dirichlet([1] * 3, (3, 3))
    arrays = {"features": [phi[:, None]] * 3, "psi": [psi] * 2, "theta": [theta[0]] * 3}
    return from_arrays(**arrays | changes)


@pytest.mark.parametrize(
    ("mdp", "adversary", "transitions", "losses"),
    [
        ("riverswim", "trap", True, True),
        ("riverswim:features=low-rank", "phased:noise=true", True, True),
        ("riverswim", np.ones((10, 12)), True, True),
        ("riverswim", np.ones((10, 12, 12)), True, False),
        ("riverswim", lambda _: np.ones(12), True, False),
        ("riverswim", LossFunction(function=lambda _: [1] * 12, shared_losses=True), True, True),
        (equal_layers(), "phased", True, True),
        (equal_layers(theta=np.eye(3)), "stationary", True, False),
        (equal_layers(decoy=np.eye(3)), "switching", True, False),
        (equal_layers(psi=[np.eye(3), np.eye(3)[::-1]]), "stationary", False, False),
        (equal_layers().with_features(np.arange(9.0).reshape(3, 3, 1, 1)), "trap", False, False),
        ("lock", "stationary", False, False),
        ("deepsea", "stationary", False, False),
        ("continuous", np.ones((10, 4)), False, True),
    ],
)
def test_layers_are_called_alike_only_if_that_is_certain(mdp, adversary, transitions, losses):
    task = task_of(mdp, adversary)
    assert (task.shared_transitions, task.shared_losses) == (transitions, losses)
    assert (task.sample is None) != (task.states is None)


def test_a_data_frame_of_loss_vectors_is_an_array():
    thetas = np.random.default_rng(0).normal(size=(20, 4))
    one, two = (optmdp.run("random", each, "uniform") for each in (thetas, pd.DataFrame(thetas)))
    assert (one.episodes, one.regret) == (two.episodes, two.regret)


def test_a_false_promise_of_shared_losses_is_refused():
    adversary = LossFunction(function=lambda k: np.eye(3, 4) * (k == 6), shared_losses=True)
    with pytest.raises(optmdp.InputError, match="differ in episode 6"):
        optmdp.run("random", adversary, "uniform", episodes=10)


@pytest.mark.parametrize("spec", ["random", "lock"])
@pytest.mark.parametrize("in_memory", [True, False])
def test_the_range_is_found_without_asking_a_function_twice(spec, in_memory, monkeypatch):
    monkeypatch.setattr("optmdp.adversaries.vectors._BLOCK_NUMBERS", 100)
    mdp = make_mdp(spec)
    thetas = np.random.default_rng(0).normal(size=(50, mdp.horizon, 4))
    thetas[-1] *= 10
    if not in_memory:
        monkeypatch.setattr(losses, "READ_AHEAD", 200)
    stream = iter(thetas)
    function, array = (
        Arena(mdp, make_adversary(each), 50, 0) for each in (lambda _: next(stream), thetas)
    )
    tables = np.array([mdp.features.dot(theta) for theta in thetas])
    found, whole = (arena.task(Solvers("auto")).loss_range() for arena in (function, array))
    assert_allclose(whole, [tables.min(), tables.max()])
    assert np.allclose(found, whole) == in_memory
    assert_array_equal(*(a.play(Play(uniform_policy(), 50)).losses for a in (function, array)))


def with_a_sixth_state(pay, form):
    """Five states, and unless `pay` is None, a sixth that nothing leads to."""
    rng, size = np.random.default_rng(3), 5 if pay is None else 6
    moves = np.pad(rng.dirichlet([0.5] * 5, (3, 6)), [(0, 0), (0, 0), (0, 1)])[:, :size, :size]
    pays = np.vstack([rng.random((5, 3)), np.full(3, pay or 0)])[:size]
    if form == "arrays":
        features = np.eye(3 * size).reshape(size, 3, -1)
        psi = moves.swapaxes(0, 1).reshape(-1, size)
        return from_arrays([features] * 4, [psi] * 3, [pays.ravel()] * 4)
    if form == "discounted":
        return from_table(moves, pays, horizon=4, discount=0.8)
    return from_table(moves, horizon=4, **{form: pays})


@pytest.mark.parametrize("form", ["rewards", "costs", "discounted", "arrays"])
@pytest.mark.parametrize("adversary", [*ADVERSARIES, "stationary:noise=true"])
def test_what_is_paid_out_of_reach_changes_no_loss_that_is_met(form, adversary):
    def met(pay):
        mdp = with_a_sixth_state(pay, form)
        seen = Arena(mdp, make_adversary(adversary), 40, 0).play(Play(uniform_policy(), 40)).losses
        return mdp.rewards.total_reward(seen, 1) if mdp.rewards else seen

    assert_allclose([met(-5000), met(5000)], [met(None)] * 2, atol=1e-9)


def test_losses_inside_the_paper_s_range_keep_it():
    for adversary in "phased", np.full((10, 4), 0.5):
        assert task_of("random", adversary).loss_range() == (0, 1)
    wide_decoy = replace(make_mdp("lock"), decoy=np.full((5, 4), -2.0))
    assert task_of(wide_decoy, "switching").loss_range() == (-2, 1)


FRESH_PROCESS = """
import optmdp
from threadpoolctl import threadpool_info

assert optmdp.mdp.from_table and not hasattr(optmdp, "nothing")

def threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

class Late(optmdp.learners.Learner):
    def learn(self, task):
        import scipy.linalg
        assert threads() == {1}
        yield optmdp.learners.Play(optmdp.mdp.uniform_policy(), 1)

before = threads()
optmdp.run("random", learner=Late(), episodes=1)
assert threads() == before
"""


def test_a_fresh_process_finds_subpackages_and_runs_on_one_blas_thread():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], check=True, env=environment)
