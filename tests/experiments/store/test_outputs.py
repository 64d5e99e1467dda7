"""No file of the user's is replaced unless they named it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from optmdp.experiments.store.outputs import Outputs
from tests.experiments.samples import TABLE

RUN = ["run", "--learner", "uniform", "--episodes", 20, "--out", "."]


def test_run_and_report_leave_the_users_files_and_their_own_input_alone(cli):
    Path("curves.csv").write_text(TABLE.format(reward=0.1))
    Figure().savefig("regret.png")
    for name in "runs.csv", "report.html", "finals.csv", "exponents.csv":
        Path(name).write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for seeds in 1, 2:
        ran, reported = (
            cli(*RUN, "--mdp", "curves.csv:horizon=5", "--seeds", seeds),
            cli("report", "."),
        )
        assert (ran.status, reported.status) == (0, 0)
        assert len(pd.read_csv("runs.optmdp.csv")) == seeds
    assert "regret.optmdp.png" in ran.out
    assert "report.optmdp.html" in reported.out
    assert all(path.read_bytes() == content for path, content in before.items())
    assert not list(Path().glob("*.optmdp.optmdp.*"))


def test_a_file_of_ours_becomes_the_users_once_edited_or_renamed():
    for name in "a.tex", "b.tex", "c.tex":
        Outputs(".").write(name, b"first")
    Path("a.tex").write_bytes(b"first, edited")
    shutil.copy("b.tex", "kept.tex")
    outputs = Outputs(".")
    with pytest.warns(UserWarning, match="left alone"):
        outputs.write("a.tex", b"second")
    outputs.write("b.tex", b"second")
    outputs.sweep("*.tex")
    assert {path.name: path.read_text() for path in Path().glob("*.tex")} == {
        "a.tex": "first, edited",
        "a.optmdp.tex": "second",
        "b.tex": "second",
        "kept.tex": "first",
    }


def test_a_folder_of_the_first_release_gives_its_runs_and_keeps_its_files(cli):
    shutil.copytree(Path(__file__).parent / "format-1", ".", dirs_exist_ok=True)
    old = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert (cli(*RUN, "--mdp", "random").status, cli("report", ".").status) == (0, 0)
    assert all(path.read_bytes() == content for path, content in old.items())
    assert pd.read_csv("runs.optmdp.csv").learner.tolist() == ["ours", "uniform"]
