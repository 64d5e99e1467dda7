import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from optmdp import InputError, load_results, run_experiment
from optmdp.experiments import Watcher, workers
from tests.experiments.samples import SMALL, TABLE, count_runs, numbers, write_plug_in


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "optmdp", "run", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )


@pytest.fixture
def grid():
    """Runs that need a table, a file of losses and a plug-in, and runs that need a solver."""
    write_plug_in()
    Path("m.csv").write_text(TABLE.format(reward=0.3))
    np.save("losses.npy", np.random.default_rng(0).random((300, 3, 4)))
    Path("study.toml").write_text("""
        learner = ["my_learners:Dice", "logdet-ftrl"]
        episodes = 300
        seeds = 2
        [[grid]]
        mdp = "m.csv:horizon=3"
        adversary = "losses.npy"
        [[grid]]
        mdp = "random:actions=8,states=4"
    """)
    return "study.toml"


@pytest.mark.long
def test_two_jobs_give_the_serial_numbers_on_every_kind_of_backend(grid):
    with Path(grid).open("a") as file:
        file.write("""
            [[grid]]
            mdp = "random:states=2,horizon=2"
            learner = "logdet-ftrl:tau=50,exploration=none"
            solver = "scs"
            [[grid]]
            mdp = "random:states=2,horizon=2"
            learner = "exp-weights:policies=4"
            solver = "highs"
            episodes = 40
        """)
    serial = numbers(run_experiment(grid, out="serial"))
    assert len({tuple(curve) for curve in serial.values()}) == 12
    assert numbers(run_experiment(grid, out="parallel", jobs=2)) == serial


def test_a_killed_worker_is_replaced_and_a_run_that_always_kills_is_recorded():
    write_plug_in()
    learners = ["my_learners:Dice:dies=once", "my_learners:Dice"]
    _, results = count_runs(jobs=2, learner=learners, seeds=2)
    curves = list(numbers(results).values())
    assert Path("died").exists()
    assert curves[:2] == curves[2:]
    _, results = count_runs(jobs=2, learner=["my_learners:Dice:dies=always", "uniform"])
    assert ["worker died" in (record.error or "") for record in results] == [True, False]


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_keeps_its_runs_and_leaves_no_worker(stop, jobs):
    write_plug_in()
    grid = SMALL | {"learner": ["my_learners:Dice", "my_learners:Dice:stalls=true"], "seeds": 2}
    Path("study.toml").write_text("".join(f"{key} = {value!r}\n" for key, value in grid.items()))
    command = start("study.toml", "--out", "out", "--jobs", jobs)
    try:
        wait_until(lambda: len(list(Path().glob("stalled-*"))) == int(jobs))
        # Ctrl-C reaches the whole group, and kill -9 the client alone.
        (os.killpg if stop == signal.SIGINT else os.kill)(command.pid, stop)
        _, err = command.communicate(timeout=60)  # returns once no worker holds the pipes
    finally:
        Path("go").touch()
    assert command.returncode == (130 if stop == signal.SIGINT else -9)
    assert "Traceback" not in err
    assert len(load_results("out")) == 2
    done, results = count_runs("study.toml", out="out")
    assert (done, numbers(results)) == (2, numbers(run_experiment(**grid)))


def test_two_commands_share_a_folder():
    write_plug_in()
    grid = SMALL | {"learner": "my_learners:Dice:stalls=true"}
    flags = [f"--{key}={value}" for key, value in grid.items()]
    commands = [start(*flags, "--out=out", f"--seeds={seeds}") for seeds in (30, 40)]
    try:
        wait_until(lambda: len(list(Path().glob("stalled-*"))) == 2)
    finally:
        Path("go").touch()
    for command in commands:
        command.communicate(timeout=100)
    assert [command.returncode for command in commands] == [0, 0]
    assert numbers(load_results("out")) == numbers(run_experiment(seeds=40, **grid))
    assert len(list(Path("out/runs").iterdir())) == 40


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler's address, and its two worker processes, each in an empty folder."""
    distributed = pytest.importorskip("distributed")
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", **quiet) as local:
        address = local.scheduler_address
        options = ["--nthreads=1", "--no-nanny", "--host=127.0.0.1", "--no-dashboard"]
        options += ["--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        processes = [subprocess.Popen(command, cwd=tmp_path_factory.mktemp("far")) for _ in "ab"]
        try:
            wait_until(lambda: len(local.scheduler.workers) == 2)
            yield address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


@pytest.mark.long
def test_dask_gives_the_serial_numbers_through_an_edit_and_a_killed_worker(grid, cluster):
    address, processes = cluster
    serial = numbers(run_experiment(grid, out="serial"))
    assert numbers(run_experiment(grid, out="far", cluster=address)) == serial

    class Killer(Watcher):
        def started(self, missing, saved):
            assert (len(missing), saved) == (12 + 4, 4)

        def finished(self, record):
            processes[0].kill()

    write_plug_in(tilt=3)
    edited = run_experiment(grid, out="far", seeds=5, cluster=address, watcher=Killer())
    assert numbers(edited) == numbers(run_experiment(grid, out="serial", seeds=5))


def test_a_scheduler_that_is_not_there_gets_one_line(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler"):
            run_experiment(cluster=f"tcp://127.0.0.1:{silent.getsockname()[1]}", **SMALL)
