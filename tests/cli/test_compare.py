import pytest

from optmdp.comparison import Recording
from optmdp.models import MODELS

KEYS = {"model", "solver", "problems", "solved", "max_gap", "build_seconds", "solve_seconds"}


@pytest.mark.long
def test_all_models_on_two_backends_each_and_then_their_recording(cli, tmp_path):
    small = "--mdp", "random:states=3,actions=6,horizon=2", "--episodes", 200, "--keep", 2
    solvers = "--solver", "native", "--solver", "clarabel", "--solver", "highs"
    rows = cli("compare", *small, *solvers, "--batch", 2, "--out", tmp_path, "--json").json()
    assert all(row.keys() >= KEYS and row["solved"] == row["problems"] > 0 for row in rows)
    assert len({(row["model"], row["solver"]) for row in rows}) == len(rows)
    assert all(sum(row["model"] == model for row in rows) >= 2 for model in MODELS)

    again = cli("compare", tmp_path / "recording.npz", "--solver", "native", "--batch", 2)
    for row in rows:
        if row["solver"] == "native":
            line = [row["model"], "native", f"{row['solved']}/{row['problems']}"]
            assert line in [printed.split()[:3] for printed in again.out.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.npz"], "cannot read missing.npz"),
        (["run.npz", "--mdp", "lock"], "brings its own problems"),
        (["--solver", "nativ"], "did you mean 'native'"),
        (["--solver", "highs", "--learner", "logdet-ftrl"], "highs cannot solve logdet-step"),
        (["--learner", "uniform"], "no problem was recorded"),
        (["--mdp", "nowhere"], "nowhere"),
        (["--keep", 0], "keep is 0"),
        (["--time-limit", -1], "time_limit is -1"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, message):
    done = cli("compare", "--episodes", 100, *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


def test_a_run_records_what_it_solves_and_is_not_changed_by_that(cli, tmp_path):
    run = "run", "--mdp", "random:states=3,actions=6", "--episodes", 500, "--json"
    (plain,), (recorded,) = cli(*run).json(), cli(*run, "--record", tmp_path / "run.npz").json()
    assert recorded["regret"] == plain["regret"]
    solves = Recording.load(tmp_path / "run.npz").solves
    assert sum(one.model.problems for one in solves) == plain["solved"][0]["problems"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--record", "mine.npz", "--mdp", "./mine.npz"], "is an input"),
        (["--record", "mine.npz/run.npz"], "cannot save in mine.npz"),
        (["--record", "run.npz", "--jobs", 2], "drop --jobs"),
        (["--record", "run.npz", "--learner", "uniform"], "nothing was recorded"),
    ],
)
def test_a_recording_that_cannot_be_made_is_refused(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.npz").write_text("mine")
    done = cli("run", "--mdp", "random", "--episodes", 100, *arguments)
    assert done.status == 2
    assert message in done.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
