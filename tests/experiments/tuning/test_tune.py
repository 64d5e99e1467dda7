import shutil
from pathlib import Path

import pandas as pd
import pytest

import optmdp
from optmdp.experiments.tuning.ranges import Choices, Interval, read_range
from optmdp.learners import LEARNERS, make_learner
from tests.experiments.samples import TABLE, count_runs, numbers

pytest.importorskip("optuna")

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "tuning"

# Plays the worse of two arms with probability |turn - 0.3|.
DIAL = """
import numpy as np
from optmdp.learners import Learner, Play
from optmdp.mdp import Policy

class Dial(Learner):
    turn: float = 0.9
    fragile: bool = False

    def learn(self, task):
        assert not (self.fragile and self.turn < 0.5)
        wrong = abs(self.turn - 0.3)
        policy = Policy.of(lambda h, phi: np.tile([1 - wrong, wrong], (len(phi), 1)))
        while True:
            yield Play(policy, task.episodes)
"""
STUDY = """
mdp = "test.csv:horizon=1"
adversary = "stationary"
learner = [{ 'a "b"' = "my_dial:Dial" }, "my_dial:Dial:fragile=true", "uniform"]
episodes = 10
[tune]
mdp = "train.csv:horizon=1"
seeds = 1
trials = 14
[tune.ranges]
'a "b"'.turn = [0, 1]
"my_dial:Dial:fragile=true".turn = [0, 1]
"""


@pytest.fixture
def study():
    Path("s").mkdir()
    Path("s/my_dial.py").write_text(DIAL)
    for name, reward in ("test", 0.5), ("train", 0.7):
        Path(f"s/{name}.csv").write_text(TABLE.format(reward=reward))
    Path("s/study.toml").write_text(STUDY)
    return Path("s/study.toml")


def test_equal_trials_find_a_known_optimum_and_never_see_the_test(study):
    tuning = optmdp.tune(study)
    trials = pd.read_csv("results/study/trials.csv")
    assert trials.groupby("learner", sort=False).size().tolist() == [14, 14, 1]
    assert trials.score[0] == pytest.approx(0.6 / 0.5)
    free, fragile, _ = tuning.winners.values()
    assert float(free.spec.split("=")[1]) == pytest.approx(0.3, abs=0.08)
    assert 0.5 <= float(fragile.spec.split("=")[2]) < 0.7
    assert trials.error.notna().any()

    tuned, tested = (optmdp.load_results(f"results/study{x}").table() for x in ("/tuning", ""))
    assert (set(tuned.mdp), set(tested.mdp)) == ({"train.csv:horizon=1"}, {"test.csv:horizon=1"})
    assert not set(tuned.seed) & set(tested.seed)
    done, again = count_runs(tuning.file)
    assert (done, numbers(again)) == (0, numbers(tuning.results))
    assert again.table().learner[0] == 'a "b"'


def test_tuning_resumes_and_is_the_same_in_parallel(study):
    first = optmdp.tune(study, trials=8, jobs=2)
    saved = {p: p.read_bytes() for p in Path("results").rglob("*.json") if "failed" not in p.name}
    longer = optmdp.tune(study, trials=9)
    assert longer.attempts[:-2] == first.attempts
    assert all(path.read_bytes() == content for path, content in saved.items())


def test_the_manuals_plug_in_reaches_a_pdf_and_a_latex_table_in_two_commands(cli):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    done = cli("tune", "compare.toml", "--trials", 3, "--episodes", 100, "--seeds", 2)
    assert done.status == 0
    assert "mine:Greedy" in done.out
    assert cli("report", "results/compare").status == 0
    figure = Path("results/compare/figures/regret-k100-random-seed-1-stationary.pdf")
    assert figure.read_bytes().startswith(b"%PDF")
    assert "Algorithm 3 & ours & PO-LSBE" in Path("results/compare/tables/regret.tex").read_text()


def test_without_a_tune_table_families_are_drawn_anew_and_fixed_options_stay():
    Path("a.toml").write_text('mdp = "random"\nlearner = "logdet-ftrl:eta=5"\nepisodes = 50')
    spec = optmdp.tune("a.toml", trials=2).attempts[1].spec
    assert spec.startswith("logdet-ftrl:eta=5,")
    assert "damping" not in spec  # which does nothing beside a fixed eta
    assert set(optmdp.load_results("results/a/tuning").table().mdp) == {"random:seed=1000000"}


def test_the_flag_s_feedback_holds_for_the_trials_the_test_and_the_winners_file(cli):
    text = 'mdp = "random"\nlearner = "psrl"\nepisodes = 20\n[tune]\nfeedback = "delayed:by=1"'
    Path("a.toml").write_text(text)
    assert cli("tune", "a.toml", "--trials", 2, "--feedback", "total").status == 0
    for folder in "results/a", "results/a/tuning":
        assert set(optmdp.load_results(folder).table().feedback) == {"total"}
    assert count_runs("results/a/tuned.toml")[0] == 0


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "uniform"])
def test_every_built_in_learner_declares_ranges_that_it_accepts(name):
    learner = make_learner(name)
    assert len(learner.ranges) >= 2
    for option, given in learner.ranges.items():
        found = read_range(learner, option, given)
        assert all(make_learner(f"{name}:{option}={found.text(end)}") for end in found.ends)


def test_the_forms_of_a_range():
    learner = make_learner("logdet-ftrl")
    assert read_range(learner, "memory", [10, 50]) == Interval(10, 50, False, True, False)
    assert read_range(learner, "eta", [1, 100]) == Interval(1, 100, True, False, False)
    assert read_range(learner, "tau", ["0.5x", "2x"]) == Interval(0.5, 2, True, False, True)
    assert not read_range(learner, "eta", {"low": 1, "high": 100, "log": False}).log
    assert read_range(learner, "eta", {"choices": [1, 2]}) == Choices((1, 2))
    assert read_range(learner, "ramp", [True, False]) == Choices((True, False))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("train.csv", "./test.csv", "both tuned and tested"),
        ("train.csv", "copy.csv", "both tuned and tested"),
        ('mdp = "train.csv:horizon=1"', "", "name the instances"),
        ("trials", "trails", "did you mean 'trials'"),
        ("trials = 14", "trials = 0", "whole number"),
        ("'.turn", "'.trun", "did you mean 'turn'"),
        ("'a \"b\"'.turn", "b.turn", "unknown learner"),
        ("[0, 1]", "[1, 0]", "low below high"),
        ("[0, 1]", '["0.1x", "10x"]', "valid number"),
        ("[0, 1]", "3", "give [low, high]"),
        ('true".turn', 'true".fragile', "fixed in its spec"),
    ],
)
def test_a_bad_file_gets_one_line_before_anything_runs(cli, study, old, new, message):
    shutil.copy("s/test.csv", "s/copy.csv")
    study.write_text(STUDY.replace(old, new))
    done = cli("tune", study)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err
    assert not Path("results").exists()
