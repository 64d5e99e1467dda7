import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from optmdp import InputError, SolveError
from optmdp.lemmas import LEMMAS, Bound, Lemma, assert_holds, verify
from optmdp.lemmas.paper import slack
from optmdp.mdp import make_mdp, uniform_policy


class ValuesAreBounded(Lemma):
    def trial(self, trial):
        mdp = trial.instance.mdp
        yield Bound("Q <= H", mdp.q_values(trial.rng.random(mdp.features.shape)), mdp.horizon)


class Unsolvable(Lemma):
    def trial(self, trial):
        raise SolveError("no answer")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def transitions(episodes, mdp="random"):
    choices = np.zeros(episodes, np.int64)
    _, s, a = make_mdp(mdp).rollout([uniform_policy()], choices, np.random.default_rng(0))
    return np.vstack([np.column_stack([choices + h, s[h], a[h], s[h + 1]]) for h in range(2)])


def test_json_has_a_record_for_each_lemma_and_mdp(cli):
    done = cli(
        "verify", 9, 47, "--mdp", "random", "--mdp", "lock", "--trials", 2, "--search", 9, "--json"
    )
    keys = "lemma", "mdp", "trials", "violations", "verdict"
    assert [[row[key] for key in keys] for row in done.json()] == [
        [lemma, mdp, 2, 0, "holds"] for mdp in ("random", "lock") for lemma in (9, 47)
    ]
    assert done.status == 0
    assert not list(Path().iterdir())


def test_no_arguments_cover_every_lemma_and_say_what_is_corrected(cli):
    done = cli("verify", "--trials", 1, "--search", 0)
    assert done.status == 0
    assert set(LEMMAS) <= {line.split()[0] for line in done.out.splitlines() if line.strip()}
    assert "violated as printed; once corrected" in done.out
    assert f"{len(LEMMAS)} of {len(LEMMAS)}" in done.err


def test_a_violation_exits_with_1_and_its_command_replays_it(cli):
    done = cli("verify", 33, 5, "--scale", 1e-6, "--seed", 7, "--trials", 2, "--search", 9)
    (path,) = Path("counterexamples").glob("lemma-5-*.json")
    saved = json.loads(path.read_text())
    assert done.status == 1
    assert saved["command"] in done.err
    assert all(case["left"] > case["right"] for case in saved["counterexamples"].values())

    assert cli(*shlex.split(saved["command"])[1:], "--out", "again").status == 1
    again = json.loads(Path("again", path.name).read_text())
    assert again["counterexamples"] == saved["counterexamples"]


@pytest.mark.parametrize("file", ["lemma-34.json", "format-2.json"])
def test_a_counterexample_saved_by_an_earlier_release_still_replays(cli, file):
    saved = json.loads(Path(__file__).with_name(file).read_text())
    assert cli(*shlex.split(saved["command"])[1:]).status == 1
    now = json.loads(next(Path("counterexamples").iterdir()).read_text())
    for claim, case in saved["counterexamples"].items():
        assert now["counterexamples"][claim]["left"] == pytest.approx(case["left"])


def test_a_searched_counterexample_is_saved_and_its_command_replays_it(cli):
    spec = "tests.lemmas.textbook:NuclearNorm"
    assert cli("verify", spec, "--scale", 0.95, "--search", 0).status == 0
    done = cli("verify", spec, "--scale", 0.95, "--search", 500)
    assert done.status == 1
    assert "The worst case is found by the search" in done.out
    (path,) = Path("counterexamples").iterdir()
    saved = json.loads(path.read_text())
    (case,) = saved["counterexamples"].values()
    A = np.array(case["draws"][0]["normal"])
    assert np.linalg.norm(A, "nuc") == pytest.approx(case["left"])
    assert case["left"] > 0.95 * 6**0.5 * np.linalg.norm(A)

    assert cli(*shlex.split(saved["command"])[1:], "--out", "again").status == 1
    assert json.loads(Path("again", path.name).read_text())["claims"] == saved["claims"]


def test_a_users_own_lemma(cli):
    (report,) = assert_holds(ValuesAreBounded(), mdp="lock", search=50)
    assert (report.lemma, report.command) == ("ValuesAreBounded", None)
    with pytest.raises(AssertionError, match="Q <= H: violated"):
        assert_holds(ValuesAreBounded(), scale=0.1, search=0)
    assert cli("verify", f"{__name__}:ValuesAreBounded", "--scale", 0.1, "--search", 0).status == 1


def test_a_solvers_failure_is_undecided_and_fails_a_test():
    (report,) = verify(Unsolvable())
    assert (report.verdict, report.trials) == ("undecided", 1)
    with pytest.raises(AssertionError, match="no answer"):
        assert_holds(Unsolvable())


def test_data_from_a_learners_own_run():
    specs = "5:samples=1e5", "6:samples=1e5"
    (learnt, _), (uniform,) = (
        assert_holds(*specs, data="logdet-ftrl", trials=1),
        assert_holds(specs[0], trials=1, search=0),
    )
    assert learnt.ratio != uniform.ratio


def test_the_users_data_is_one_trial(cli):
    np.save("mine.npy", transitions(5000))
    (row,) = cli("verify", 5, "--data", "mine.npy", "--json").json()
    assert (row["verdict"], row["trials"]) == ("holds", 1)
    assert row["claims"][0]["claim"].endswith("n = 5,000")


def test_data_from_another_process_violates_lemma_5():
    rows = transitions(100_000)
    rows[:, 3] = make_mdp("random").transition_matrix(0).min(axis=(0, 1)).argmax()
    (report,) = verify("5:delta=0.99", data=rows[rows[:, 0] == 0].repeat(5, axis=0))
    assert report.verdict == "violated"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["48"], "unknown lemma '48'"),
        (["5", "--search", "-1"], "search is -1"),
        (["5:sample=3"], "did you mean 'samples'"),
        (["5", "--trials", "0"], "trials is 0"),
        (["5", "--scale", "-1"], "scale is -1"),
        (["5", "--scale", "nan"], "scale is nan"),
        (["5", "--zeta", "-1"], "zeta is -1"),
        (["28", "--solver", "highs"], "highs cannot solve logdet-step"),
        (["13:minimiser=fast"], "unknown regret minimiser"),
        (["5", "--mdp", "continuous"], "not finite"),
        (["5", "--mdp", "random:states=1000"], "too large"),
        (["5", "--data", "missing.npy"], "cannot read missing.npy"),
        (["5", "--data", "text.npy"], "not a .npy array"),
        (["5", "--plot", "slack.txt"], "end its name with .png"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    Path("text.npy").write_text("0,0,0,0")
    done = cli("verify", *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[0, 1, 0, 0]], "cannot happen"), ([[0, 0, 9, 0]], "has action 9"), ([], "no transitions")],
)
def test_bad_data_is_refused(rows, message):
    with pytest.raises(InputError, match=message):
        verify(5, mdp="lock", data=rows)


def test_the_slack_is_plotted(cli, monkeypatch):
    monkeypatch.setattr(slack, "SAMPLES", [10, 100])
    monkeypatch.setattr(slack, "DIMENSIONS", [2, 4])
    assert cli("verify", 5, "--trials", 1, "--search", 0, "--plot", "slack.svg").status == 0
    assert "needed by the true witnesses" in Path("slack.svg").read_text()
    radius, truth, solver = slack.slack_needed(4, 1000)
    assert 0 < solver < truth < radius / 100
