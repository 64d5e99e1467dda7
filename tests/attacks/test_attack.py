from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import optmdp
from optmdp.attacks.distil import distil
from optmdp.attacks.level import Level
from optmdp.attacks.openings import phases, waves
from optmdp.attacks.palette import Palette, shares_its_loss
from optmdp.attacks.patterns import Rhythm, Wave
from optmdp.learners import Learner, Play
from optmdp.mdp import Policy, from_arrays, from_table, uniform_policy
from tests.experiments.samples import write_plug_in

ARMS = from_arrays(np.eye(2)[None, None], theta=[[0.0, 1.0]])


class Alternator(Learner):
    """Plays each of two arms in turn, so an opponent who knows that costs it K / 2."""

    def learn(self, task):
        arms = [Policy.of(lambda h, phi, a=a: np.eye(2)[[a] * len(phi)]) for a in (0, 1)]
        for turn in range(task.episodes):
            yield Play(arms[turn % 2], 7 + turn // 2 % 5)


def test_distilling_finds_the_worst_sequence_for_a_learner_that_is_predictable():
    palette = Palette(ARMS, True, np.random.default_rng(0))
    found = distil(ARMS, Alternator(), "auto", 180, [0, 1], palette, palette.uniform)
    assert optmdp.run(ARMS, found.losses(), Alternator(), episodes=180).regret == 90


def test_a_mixture_that_the_run_cuts_short_may_leave_members_unplayed():
    palette = Palette(ARMS, True, np.random.default_rng(0))
    arms = [Policy.of(lambda h, phi, a=a: np.eye(2)[[a] * len(phi)]) for a in (0, 1)]
    both, first = (palette.mean_features(some, np.zeros(3, int)) for some in (arms, arms[:1]))
    assert np.array_equal(both, first)


@pytest.mark.long
def test_an_attack_on_a_fixed_step_is_as_bad_as_any_square_wave():
    learner, K = "logdet-ftrl:eta=100,tau=30", 600

    def regret(half, phase, seeds):
        wave = (np.arange(K) + phase) // half % 2.0
        runs = [optmdp.run(ARMS, np.c_[wave, 1 - wave], learner, episodes=K, seed=s) for s in seeds]
        return np.mean([run.regret for run in runs])

    waves = [(half, half * quarter // 4) for half in range(30, 331, 30) for quarter in range(4)]
    worst = max(waves, key=lambda wave: regret(*wave, [99]))
    found = optmdp.attack(ARMS, learner, K, budget=150)
    assert found.regret >= 0.95 * regret(*worst, range(16))
    assert found.regret > found.builtin_regret


def test_every_run_of_an_attack_is_under_its_feedback():
    met = set()

    class Witness(Alternator):
        learns_from = ("bandit", "total")

        def learn(self, task):
            met.add(task.feedback)
            return super().learn(task)

    [found] = optmdp.attack(ARMS, Witness(), [20], feedback="total", budget=20, seeds=8)
    assert met == {found.summary()["feedback"]} == {"total"}


def test_a_learner_that_cannot_take_a_feedback_is_refused_before_any_search(cli):
    write_plug_in()
    learners = ["--learner", "uniform", "--learner", "my_learners:Dice"]
    done = cli("attack", *learners, "--feedback", "total")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert "does not learn from total" in done.err


def test_the_command_saves_a_sequence_that_gives_its_regret_again(cli):
    setting = ["--mdp", "lock:horizon=3", "--learner", "lsvi-ucb:growth=1", "--episodes", 300]
    Path("worst.npy").write_text("named, so replaced")
    Path("worst.png").write_text("mine")
    [found] = cli("attack", *setting, "--budget", 30, "--out", "worst.npy", "--json").json()
    assert found["regret"] > found["builtin_regret"] > 0
    again = [
        optmdp.run("lock:horizon=3", "worst.npy", "lsvi-ucb:growth=1", episodes=300, seed=seed)
        for seed in range(32)
    ]
    assert np.mean([run.regret for run in again]) == pytest.approx(found["regret"])
    assert again[0].uniform_regret == found["uniform_regret"]
    assert Path("worst.png").read_text() == "mine"
    assert Path("worst.optmdp.png").read_bytes().startswith(b"\x89PNG")


def dense(rng, constant, own):
    """One layer with features of both signs, in very different units."""
    phi = rng.normal(size=(1, 100, 4, 3)) * [1e-3, 1, 1e4]
    phi[..., 0] = 1e-3 if constant else phi[..., 0]
    return from_arrays(phi, theta=rng.normal(size=(1, 3)) if own else None)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=6)
@given(st.integers(0, 99), st.booleans(), st.booleans())
def test_corners_are_the_furthest_valid_vectors(seed, constant, own):
    mdp = dense(np.random.default_rng(seed), constant, own)
    palette, phi = Palette(mdp, True, np.random.default_rng(0)), mdp.features.dense().reshape(-1, 3)
    (low, high), direction = palette.range, (palette.uniform - palette.means[0])[0]
    units, limits = abs(phi).max(axis=0), np.repeat([high, -low], len(phi))
    best = linprog(-direction / units, np.r_[phi, -phi] / units, limits, bounds=(None, None))
    assert direction @ palette.targets[0][0, 1, 0] == pytest.approx(-best.fun, rel=1e-6)
    assert -best.fun > 0


@pytest.mark.parametrize("spec", ["lock", "riverswim", "random:zeta=0.5", "continuous", "dense"])
def test_every_sequence_that_is_tried_has_losses_in_range(spec):
    rng = np.random.default_rng(0)
    mdp = dense(rng, False, True) if spec == "dense" else optmdp.make_mdp(spec)
    assert shares_its_loss(mdp) == (spec in ("riverswim", "dense"))
    palette, table = Palette(mdp, spec == "dense", rng), mdp.finest.features
    low, high = palette.range
    some_phases = [phases(palette, 40, rng) for _ in range(15)]
    for pattern in [*islice(waves(palette, 40, Rhythm(4, 1), rng), 15), *some_phases]:
        for _ in range(10):
            pattern = pattern.varied(rng, Rhythm(4, 1))
        vectors = pattern.stretched(60, 1.5, -3).losses().reshape(60, -1, table.dimension)
        vectors = np.broadcast_to(vectors, (60, table.shape[0], table.dimension))
        losses = np.einsum("hsad,khd->khsa", table.dense(), vectors)
        assert abs(losses - (low + high) / 2).max() <= (high - low) * (0.5 + 1e-9)
        assert str(pattern)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "a.csv"], "end its name in .npy"),
        (["--out", "th.npy", "--learner", "exp-weights:policies=th.npy"], "is an input"),
        (["--out", "a.npy", "--learner", "uniform", "--learner", "psrl"], "one sequence"),
        (["--learner", "uniform", "--learner", "lsvi"], "unknown learner"),
        (["--seeds", 5], "from 8"),
        (["--seed", 1, "--seed", 2], "--seed is given 2 times"),
        (["--solver", "auto", "--solver", "scs"], "--solver is given 2 times"),
        (["--episodes", 10, "--episodes", 20, "--out", "a.svg"], ".png, .pdf or .npy"),
        (["--episodes", 10, "--episodes", "1e9"], "past the limit"),
        (["--episodes", "1e9"], "past the limit"),
    ],
)
def test_bad_input_gets_one_line(cli, flags, message):
    np.save("th.npy", np.ones((2, 4)))
    done = cli("attack", *flags)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err


def test_a_wave_that_never_starts_is_called_a_fixed_loss():
    palette = Palette(ARMS, True, np.random.default_rng(0))
    levels = [Level.of(palette.targets[0], share, 0) for share in (0, 1, 1)]
    assert str(Wave(palette, levels, 200, period=1200, start=300)) == "a fixed loss"


def test_on_a_table_a_level_has_its_shares_in_each_layer_and_noise_keeps_them():
    rng, mdp = np.random.default_rng(0), optmdp.make_mdp("deepsea:size=3")
    palette, shares = Palette(mdp, False, rng), np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]])
    level, (low, high) = Level(palette.targets[0], shares), palette.range
    reached = mdp.occupancy(uniform_policy()) > 0
    losses = (mdp.features.dot(level.mean()) - low) / (high - low)
    for layer in range(3):
        assert np.unique(losses[layer][reached[layer]].round(9)) == pytest.approx(shares[layer])
    tossed = level.tossed(4000, rng)
    assert set(tossed.ravel()) == {low, high}
    assert tossed.mean(axis=0) == pytest.approx(level.mean(), abs=0.03)


def test_phases_hide_a_reward_behind_a_door_from_a_learner_that_has_stopped_looking():
    class Commits(Learner):
        """Explores for 60 episodes, and then keeps the first action that cost least."""

        def learn(self, task):
            batch = yield Play(uniform_policy(), 60)
            totals, first = batch.losses.sum(axis=0), batch.actions[0]
            best = np.argmin([totals[first == action].mean() for action in range(3)])
            policy = Policy.of(lambda h, phi: np.eye(3)[[best] * len(phi)])
            yield Play(policy, task.episodes)

    moves = np.zeros((3, 3, 3))
    moves[:, :, 2], moves[0, 0] = 1, [0, 1, 0]
    found = optmdp.attack(from_table(moves, horizon=2), Commits(), 1000, budget=40, seeds=8)
    assert found.regret > 1000
