"""Both of the paper's algorithms finish on every installed backend that takes their models."""

import runpy
from pathlib import Path

import pytest

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "studies" / "whole_runs.py"))
MDPS = ["random:states=4,horizon=2,seed={seed}", "riverswim:states=3,horizon=3"]
PAIRS = STUDY["pairs"](["exp-weights:policies=4", "logdet-ftrl:tau=5"])


def test_the_standard_backends_are_among_them():
    assert {"native", "highs", "clarabel", "scs"} <= {solver for _, solver in PAIRS}


@pytest.mark.parametrize("seeds", [[0], pytest.param([1, 2], marks=pytest.mark.long)], ids=str)
@pytest.mark.parametrize(("learner", "solver"), PAIRS)
def test_runs_finish(learner, solver, seeds):
    for mdp, seed, solved, error in STUDY["runs"](learner, solver, MDPS, seeds, episodes=40):
        assert (error, solved > 0) == (None, True), f"{mdp}, seed {seed}"


def test_a_run_in_which_scs_once_fell_short_on_estom_finishes():
    runs = STUDY["runs"]("exp-weights:policies=8", "scs", ["random:states=6,seed=5"], [0], 100)
    assert [error for *_, error in runs] == [None]
