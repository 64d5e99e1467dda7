import numpy as np
import pytest

import optmdp
from optmdp.learners.rivals import glap
from optmdp.mdp import from_arrays
from tests.learners.driver import arena_and_task


def test_one_step_on_a_bandit_by_hand(monkeypatch):
    played = []
    monkeypatch.setattr(glap, "draw", lambda p, _: played.append(p[0]) or np.zeros(1, np.int64))
    arena, task = arena_and_task(from_arrays([[np.eye(2)]], theta=[[0.6, 0.6]]), 100)
    learner = glap.Glap(preset="paper", policies=-np.eye(2), eta=2, gamma=0.1, bonus=0.5, budget=2)
    plays = learner.learn(task)
    play = next(plays)
    while len(played) < 2:
        play = plays.send(arena.play(play))
    # Both arms get the bonus 0.5 / 0.5, and the first the estimate 0.6 / 0.5.
    weight = np.exp(-2 * 0.6 / 0.5)
    assert played[1][0] == pytest.approx(0.9 * weight / (1 + weight) + 0.1 / 2)


def test_the_sources_first_phase_outlasts_the_run_and_it_says_so():
    result = optmdp.run("random", "stationary", "glap:preset=paper,policies=8", episodes=1000)
    assert "outlast" in result.notes[0]
