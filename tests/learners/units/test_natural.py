"""What a learner is told, whether it is built in or a plug-in."""

import numpy as np
import pytest

import optmdp
from optmdp.learners import Learner, make_learner
from tests.learners.units.streams import bandit, play


class Borrowing(Learner):
    units = "natural"
    inner: str

    def learn(self, task):
        yield from make_learner(self.inner).learn(task)


@pytest.mark.parametrize("inner", ["lsvi-ucb", "logdet-ftrl"])
def test_a_plug_in_can_ask_for_exactly_what_a_built_in_learner_gets(inner):
    features, theta = bandit(0, 200)
    features, losses = 1e3 * features, 50 + features @ theta
    both = inner, Borrowing(inner=inner)
    assert np.array_equal(*(play(learner, features, losses)[1] for learner in both))
    assert len({optmdp.run("lock", "trap", each, episodes=500).regret for each in both}) == 1


def test_an_unknown_kind_of_units_is_named():
    class Misspelt(Borrowing):
        units = "naturel"

    with pytest.raises(optmdp.InputError, match="did you mean 'natural'"):
        optmdp.run("lock", "trap", Misspelt(inner="psrl"), episodes=1)


def test_only_a_learner_in_fixed_units_starts_again_and_it_says_so():
    features, theta = bandit(0, 50)
    features[30:] *= 1e3
    for learner, restarts in ("lsvi-ucb", False), ("lsvi-ucb:scale=false", True):
        notes = play(learner, features, features @ theta)[0].task.notes
        assert any("started again" in note for note in notes) == restarts


@pytest.mark.parametrize(
    "learner",
    [
        "logdet-ftrl",
        "po-lsbe",
        "dilated-bonus",
        "exp-weights:policies=8,grow=false",
        "glap:policies=8",
    ],
)
def test_constants_are_renewed_when_an_agent_raises_its_k(learner):
    features, theta = bandit(0, 250)
    grown = play(learner, features, features @ theta, episodes=50)[0].task
    fresh = play(learner, features[:1], features[:1] @ theta, episodes=400)[0].task
    assert grown.episodes == 400
    assert grown.parameters["gamma"] == pytest.approx(fresh.parameters["gamma"])
