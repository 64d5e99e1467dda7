"""What the CVXPY adapter and the model add to a conic solver's own time."""

from functools import partial
from unittest.mock import patch

import clarabel
import numpy as np
import scs

from optmdp.models import LogdetStep
from optmdp.solvers import Request, solve
from optmdp.solvers.cvxpy_backend import CvxpyBackend
from tests.benchmarks.harness import Row, seconds

BATCH = 50
SOLVERS = {"scs": (scs, "SCS"), "clarabel": (clarabel, "DefaultSolver")}


def ready_solvers(name, job):
    """For each call that `job` makes, the solver's constructor on copies of those arguments."""
    module, attribute = SOLVERS[name]
    make, calls = getattr(module, attribute), []

    def copy(x):
        if isinstance(x, dict):
            return {key: copy(value) for key, value in x.items()}
        return x.copy() if hasattr(x, "copy") else x

    def record(*arguments, **settings):
        calls.append(partial(make, *map(copy, arguments), **settings))
        return make(*arguments, **settings)

    with patch.object(module, attribute, record):
        job()
    return calls


def programs_of(step, backend):
    """A stand-in for `step` that only hands the backend the programs of its solve."""
    programs, run = [], backend._solve

    def record(call, program):
        programs.append(program)
        return run(call, program)

    with patch.object(backend, "_solve", record):
        solve(step, backend)

    class Programs:
        forms = step.forms

        def solve_with(self, form, solve, accuracy):
            for program in programs:
                solve(program)

    return Programs()


def rows():
    rng = np.random.default_rng(0)
    for d, actions in [(4, 8), (8, 16)]:
        features, costs = rng.normal(size=(BATCH, actions, d)), rng.random((BATCH, actions))
        step = LogdetStep.from_costs(features, 10 * costs)
        for name in SOLVERS:
            backend = CvxpyBackend(name)
            whole = partial(solve, step, backend)
            adapter = partial(backend.attempt, programs_of(step, backend), Request(1e-4))
            ready = ready_solvers(name, whole)
            jobs = whole, adapter, lambda ready=ready: [make().solve() for make in ready]
            # Taking turns lets a busy machine slow all three alike.
            times = np.min([[seconds(job, 1) for job in jobs] for _ in range(9)], axis=0) / BATCH
            size, baseline = f"d = {d}, A = {actions}", f"{name} on ready data"
            yield Row(f"A certified step of {BATCH}, {size}", baseline, times[0], times[2], 1 / 1.3)
            yield Row(f"Its adapter and solver alone, {size}", baseline, times[1], times[2])
