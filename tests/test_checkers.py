import itertools
import sys

import numpy as np
import pytest

import optmdp
from optmdp import InputError, check_adversary, check_learner, check_mdp
from optmdp.adversaries import ADVERSARIES, Adversary, LossSequence, VectorAdversary
from optmdp.learners import Learner, Play
from optmdp.mdp import Features, Policy, greedy_policy, uniform_policy
from optmdp.mdp.families.continuous import Circle, Continuous

CALLS = itertools.count()


def test_the_built_ins_pass():
    for learner in "uniform", "logdet-ftrl", "lsvi-ucb":
        check_learner(learner, episodes=60)
    for adversary in ADVERSARIES:
        check_adversary(adversary, episodes=20)
    for mdp in "continuous", "lock", "FrozenLake-v1:horizon=9":
        check_mdp(mdp, episodes=5000)


def stops(task):
    yield Play(uniform_policy(), 1)


def returns(task):
    return Play(uniform_policy(), task.episodes)


def unnormalised(task):
    yield Play(Policy(lambda states, _: np.ones(states.shape)), task.episodes)


def plays_missing_actions(task):
    yield Play(Policy(lambda states, _: np.full(states.shape, 1 / task.actions)), task.episodes)


def unseeded(task):
    sign = (-1) ** next(CALLS)
    yield Play(greedy_policy(lambda states, _: sign * states.values[..., 0]), task.episodes)


def changes_its_policy(task):
    theta = np.eye(task.horizon, task.dimension)
    policy = greedy_policy(lambda states, layers: states.dot(theta[layers]))
    while True:
        yield Play(policy, 5)
        theta *= -1


def scribbles(task):
    task.states.values[:] /= 2
    yield Play(uniform_policy(), task.episodes)


@pytest.mark.parametrize(
    ("plays", "message"),
    [
        (stops, "stopped after 1"),
        (returns, "generator"),
        (unnormalised, "layer 0, state 0 is not valid"),
        (plays_missing_actions, "missing actions: the policy at layer 0, state 0 plays action 0"),
        (unseeded, "one seed"),
        (changes_its_policy, "changed a policy"),
        (scribbles, "wrote into"),
    ],
)
def test_faulty_learners(plays, message):
    class Faulty(Learner):
        def learn(self, task):
            return plays(task)

    with pytest.raises(InputError, match=message):
        check_learner(Faulty, episodes=20)


def squared(mdp, table):
    return Features.of(table.values**2)


@pytest.mark.parametrize(
    ("features", "block", "message"),
    [
        (None, lambda: np.zeros((5, 3, 4)), "ran out after 5"),
        (None, lambda: np.zeros((20, 4)), r"give \(n, 3, 4\)"),
        (None, lambda: np.full((20, 3, 4), np.inf), "episode 0 has inf"),
        (None, lambda: np.full((20, 3, 4), next(CALLS) % 2), "one seed"),
        (squared, lambda: np.ones((20, 1, 4)), "not linear"),
    ],
)
def test_faulty_adversaries(features, block, message):
    class Faulty(Adversary):
        def losses(self, mdp, episodes, rng):
            return LossSequence(features or (lambda _, table: table), iter([block()]))

    with pytest.raises(InputError, match=message):
        check_adversary(Faulty(), episodes=20)


def test_an_adversary_that_reuses_its_array_is_read_correctly():
    class InPlace(VectorAdversary):
        def vectors(self, mdp, episodes, rng):
            theta = np.zeros(4)
            for k in range(episodes):
                theta[:] = np.eye(4)[k % 3]
                yield theta

    adversaries = InPlace(), lambda k: np.eye(4)[k % 3]
    first, second = (optmdp.run("random", each, "uniform", episodes=9) for each in adversaries)
    assert first.regret == second.regret


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"move": lambda self, h, states, a, u: 2 * np.pi * u}, "layer 1 averages"),
        ({"begin": lambda self, u: u * 0 + next(CALLS) % 2}, "one seed"),
        ({"quadratures": lambda self: None}, "list of MDPs"),
    ],
)
def test_faulty_mdps(methods, message):
    with pytest.raises(InputError, match=message):
        check_mdp(type("Faulty", (Circle,), methods)(Continuous()), episodes=5000)


PLUG_INS = """
from optmdp.learners import Learner, Play
from optmdp.mdp import from_table, uniform_policy

def bandit(horizon="1"):
    return from_table([[[1]], [[1]]], horizon=int(horizon))

def second_is_worse(k):
    return [0, 1]

class Mine(Learner):
    batch: int = 1

    def learn(self, task):
        while True:
            yield Play(uniform_policy(), self.batch)

class Unfinished(Learner):
    pass
"""


@pytest.fixture
def plug_ins(tmp_path, monkeypatch):
    (tmp_path / "plugged.py").write_text(PLUG_INS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    sys.modules.pop("plugged", None)


def test_the_command_line_finds_plug_ins_in_the_current_folder(plug_ins, cli):
    assert cli("inspect", "plugged:bandit", "--json").json()["dimension"] == 2
    flags = "--mdp plugged:bandit:horizon=3 --adversary plugged:second_is_worse --episodes 10"
    [result] = cli("run", *flags.split(), "--learner", "plugged:Mine:batch=4", "--json").json()
    assert result["regret"] == pytest.approx(15)


@pytest.mark.parametrize(
    ("flag", "spec", "message"),
    [
        ("--mdp", "plugged:bandit:size=3", "cannot call plugged:bandit"),
        ("--mdp", "plugged:Missing", "cannot load"),
        ("--learner", "plugged:Unfinished", "define learn"),
        ("--learner", "plugged:Mine:bach=2", "did you mean 'batch'"),
        ("--adversary", "plugged:Mine", "not an adversary"),
    ],
)
def test_a_faulty_plug_in_gets_one_line(plug_ins, cli, flag, spec, message):
    answer = cli("run", flag, spec, "--episodes", 10)
    assert answer.status == 2
    assert message in answer.err


def test_a_learner_is_checked_under_each_feedback_that_it_claims():
    class Careless(Learner):
        learns_from = "bandit", "delayed"

        def learn(self, task):
            batch = yield Play(uniform_policy(), 5)
            even = batch.losses.mean() * 0 + 1 / task.actions  # NaN, if the losses are late
            yield Play(Policy.of(lambda _, phi: np.full(phi.shape[:2], even)), task.episodes)

    check_learner(Careless(), ["random"], feedback="bandit")
    with pytest.raises(InputError, match="under delayed"):
        check_learner(Careless(), ["random"])
    with pytest.raises(InputError, match="does not learn from total"):
        check_learner(Careless(), feedback="total")
    Careless.learns_from = "delayed"
    with pytest.raises(InputError, match="give a tuple"):
        check_learner(Careless())
