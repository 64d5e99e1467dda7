import pytest

from optmdp.comparison.instances import POSES

KEYS = {"model", "solver", "problems", "solved", "max_gap", "build_seconds", "solve_seconds"}


def test_six_models_on_two_backends_each_and_then_their_recording(cli, tmp_path):
    small = "--mdp", "random:states=3,actions=6,horizon=2", "--episodes", 200, "--keep", 2
    solvers = "--solver", "native", "--solver", "clarabel", "--solver", "highs"
    rows = cli("compare", *small, *solvers, "--batch", 2, "--out", tmp_path, "--json").json()
    assert all(row.keys() >= KEYS and row["solved"] == row["problems"] > 0 for row in rows)
    assert len({(row["model"], row["solver"]) for row in rows}) == len(rows)
    assert all(sum(row["model"] == model for row in rows) >= 2 for model in POSES)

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
