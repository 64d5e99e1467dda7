import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import optmdp
from optmdp.cli import watch

SMALL = ["run", "--mdp", "random", "--episodes", "1e3"]


def test_json_has_a_row_for_each_run_of_the_grid(cli):
    runs = cli(*SMALL, "--mdp", "lock", "--seeds", 2, "--json", "--out", "out").json()
    assert [(run["mdp"], run["seed"]) for run in runs] == [
        (mdp, seed) for mdp in ("random", "lock") for seed in (0, 1)
    ]
    for run in runs:
        keys = ("mdp", "adversary", "learner", "solver", "episodes", "seed")
        alone = optmdp.run(*(run[key] for key in keys))
        assert (run["regret"], run["uniform_regret"]) == (alone.regret, alone.uniform_regret)


def test_a_run_prints_its_regret_and_notes_and_says_what_it_saved(cli):
    learner = "logdet-ftrl:preset=paper"
    done = cli("run", "--mdp", "random", "--episodes", 200, "--learner", learner, "--out", "out")
    alone = optmdp.run("random", learner=learner, episodes=200)
    for text in (f"{alone.regret:.4g}", f"{alone.uniform_regret:.4g}", alone.notes[0]):
        assert text in done.out
    assert "out/regret.png" in done.out
    assert Path("out/regret.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv("out/curves.csv").regret.tolist() == pytest.approx(alone.curve.regret)


def test_a_log_gets_plain_lines_of_progress(cli, monkeypatch):
    monkeypatch.setattr(watch, "QUIET_SECONDS", -1)
    err = cli(*SMALL, "--seeds", 2).err
    assert "1,000 of 1,000 episodes" in err
    assert "[2/2]" in err
    assert "\x1b" not in err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "flags",
    [
        ["--mdp", "FrozenLake-v1"],
        ["--mdp", "absent.npz"],
        ["--adversary", "absent.npy"],
        ["--solver", "highs"],
        ["--episodes", "many"],
        ["--seeds", "0"],
        ["--jobs", "0"],
        ["--jobs", "2", "--cluster", "tcp://127.0.0.1:0"],
        ["--out", "file/out"],
        ["absent.toml"],
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, flags):
    Path("file").touch()
    done = cli("run", "--out", "out", *flags)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert list(Path().iterdir()) == [Path("file")]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["run", "--help"], {"numpy", "numba", "cvxpy", "pyomo"}),
        (SMALL, {"pandas", "matplotlib", "joblib", "dask", "jinja2", "cvxpy", "gymnasium"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    script = f"import sys, optmdp.cli; assert not optmdp.cli.main({arguments}); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(done.stdout.splitlines()[-1].split())


def test_the_example_study_runs(cli):
    study = Path(__file__).parents[2] / "docs" / "examples" / "study.toml"
    runs = cli("run", study, "--episodes", 300, "--seeds", 1, "--json").json()
    assert len({run["labels"]["learner"] for run in runs}) == 3
    assert len(optmdp.load_results("results/study").table().regret.dropna()) == len(runs) == 12


def test_ctrl_c_inside_a_kernel_stops_the_grid_and_is_no_failed_run(cli, monkeypatch):
    def interrupted(*_):
        raise SystemError("a kernel returned a result with an exception set") from KeyboardInterrupt

    monkeypatch.setattr("optmdp.mdp.sampling._simulate", interrupted)
    assert cli(*SMALL, "--seeds", 2, "--out", "out").status == 130
    assert not Path("out").exists()
    monkeypatch.setattr("optmdp.linalg.transitions._backward", interrupted)
    assert cli("inspect", "random").status == 130


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), MemoryError("9 TiB")])
def test_tables_are_saved_even_if_the_output_fails(cli, monkeypatch, fault):
    def fail(_):
        raise fault

    monkeypatch.setattr("optmdp.cli.run.print_json", fail)
    done = cli(*SMALL, "--json", "--out", "out")
    assert done.status == 1
    assert str(fault) in done.err.splitlines()[-1]
    assert len(pd.read_csv("out/runs.csv")) == 1


def test_a_tilde_in_a_file_s_folder_is_the_home(cli, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    Path("study.toml").write_text('out = "~/kept"')
    optmdp.run_experiment("study.toml", mdp="random", episodes=10)
    assert len(optmdp.load_results("home/kept")) == 1
