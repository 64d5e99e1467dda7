"""Whole runs of Algorithm 3, exact regret included, in Python and on the command line."""

import os
import subprocess
import sys
import time

import gymnasium
import numpy as np

import optmdp
from tests.benchmarks.harness import Row, seconds

LAKE = "FrozenLake-v1:horizon=8,is_slippery=false"


def stepping(identifier, horizon, episodes=10_000, **options):
    """Seconds an episode for merely stepping an environment with random actions, drawn ahead."""
    environment = gymnasium.make(identifier, **options)
    environment.reset(seed=0)
    plans = np.random.default_rng(0).integers(environment.action_space.n, size=(episodes, horizon))

    def play():
        for actions in plans.tolist():
            environment.reset()
            for action in actions:
                if environment.step(action)[2]:
                    break

    return seconds(play) / episodes


def process(*arguments):
    """The wall seconds and peak MiB of a Python process."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *arguments], **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def command(*arguments, repeats=1):
    return min(process("-m", "optmdp", *arguments) for _ in range(repeats))


def rows():
    # First, while this process is small: a child's peak memory starts from its parent's.
    command("run", "--episodes", "1000")
    (million, small), (_, large) = (command("run", "--episodes", k) for k in ("1e6", "1e7"))
    yield Row("memory of 1e7 episodes", "1e6 episodes", large, small, 1 / 1.2, "MiB")
    taxi, memory = command("run", "--mdp", "Taxi-v4:horizon=30")
    yield Row("memory of 1e5 episodes of Taxi", "2 GiB", memory, 2048, 1, "MiB")
    baseline = 1e5 * stepping("Taxi-v4", 30, 2000)
    yield Row("`optmdp run`, 1e5 episodes of Taxi", "stepping Taxi", taxi, baseline, 3)

    lake = 1e6 * stepping("FrozenLake-v1", 8, is_slippery=False)
    ours = seconds(lambda: optmdp.run(LAKE, episodes=1e6))
    yield Row("`optmdp.run`, 1e6 episodes of FrozenLake", "stepping FrozenLake", ours, lake, 50)
    yield Row("`optmdp run`, the same with start-up", "stepping FrozenLake", million, lake)

    imports = min(process("-c", "import numpy, numba")[0] for _ in range(5))
    script = min(process("-c", "import optmdp; optmdp.run(episodes=1000)")[0] for _ in range(5))
    job = "a script with `optmdp.run`, 1,000 episodes of FrozenLake"
    yield Row(job, "importing NumPy and Numba", script, imports, 1 / 3)
    for job, arguments, target in [
        ("`optmdp run`, 1,000 episodes of `random`", "run --episodes 1000 --mdp random", 1 / 3),
        ("`optmdp run`, 1,000 episodes of FrozenLake", "run --episodes 1000", 1 / 3),
        ("`optmdp inspect`", "inspect", None),
        ("`optmdp --help`", "--help", None),
    ]:
        ours = command(*arguments.split(), repeats=5)[0]
        yield Row(job, "importing NumPy and Numba", ours, imports, target)
