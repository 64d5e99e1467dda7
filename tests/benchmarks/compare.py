"""`optmdp compare`, and what recording adds to a run."""

import subprocess
import sys
import time
import warnings

import optmdp
from optmdp.comparison import compare, record
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.logdet import conditioned_cvxpy, lift

MDP = "random:actions=16,states=6"


def plain_replay(recording):
    """Each state on each solver, built anew, cold only, and with no guard against a hang."""
    for step, _ in recording.solves:
        for features, costs in zip(step.features, step.costs, strict=True):
            for solver in ("scs", "clarabel"):
                conditioned_cvxpy(lift(features), costs, solver)


def rows():
    plain = seconds(lambda: optmdp.run(MDP, episodes=1e5), 3)
    yield Row("a recorded run", "the same run", seconds(lambda: record(MDP, episodes=1e5)), plain)

    recording = record(MDP, episodes=1e4, keep=30)
    recording.solves[:] = [solve._replace(before=None) for solve in recording.solves]
    ours = seconds(lambda: compare(recording, ["scs", "clarabel"], batch=18), 1, time.perf_counter)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the script's "solution may be inaccurate"
        theirs = seconds(lambda: plain_replay(recording), 1, time.perf_counter)
    yield Row("compare, 540 steps on SCS and Clarabel", "a CVXPY loop", ours, theirs)

    command = [sys.executable, "-m", "optmdp", "compare"]
    whole = seconds(
        lambda: subprocess.run(command, check=True, capture_output=True), 1, time.perf_counter
    )
    yield Row("`optmdp compare` with no arguments", "a minute", whole, 60, 1)
