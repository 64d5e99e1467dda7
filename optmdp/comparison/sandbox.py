"""A process in which backends run, so that one that hangs or dies takes nothing else with it."""

import faulthandler
import gc
import os
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, nan
from pickle import PicklingError
from time import perf_counter
from typing import Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.comparison.recording import Recorded
from optmdp.errors import InputError
from optmdp.models import Status
from optmdp.processes import one_worker
from optmdp.solvers import Backend, Request, Solution, solve
from optmdp.solvers.judge import judge

CRASHED, STOPPED = "crashed", "stopped"

_ONE_THREAD = ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
_BRIEF = 2e-2  # a solve shorter than this is timed again, since its caches were cold

_backends: dict[str, Backend] = {}  # in the worker: each keeps what it has compiled


@dataclass(frozen=True)
class Job:
    label: str
    backend: Backend
    solve: Recorded  # from a warm start, if it has a `before`
    accuracy: float
    time_limit: float


@dataclass(frozen=True)
class JobResult:
    """What came of a job, as plain data."""

    status: str
    solver_status: str
    solved: int = 0
    gap: float = inf
    build_seconds: float = 0.0
    solve_seconds: float = nan
    unique_part: Floats | None = None
    error: float = nan


class Sandbox:
    """One worker at a time, replaced after each hang or crash."""

    def __init__(self) -> None:
        self._pool: Any = None
        self._ready: set[tuple[str, type]] = set()

    def run(self, job: Job) -> JobResult:
        """The job's report. It is stopped at twice its time limit, and a second more, a solve."""
        if self._pool is None:
            self._pool = one_worker(timeout=60, env=dict.fromkeys(_ONE_THREAD, "1"))
        allowed = (2 * job.time_limit + 1) * (1 if job.solve.before is None else 2)
        started = perf_counter()
        try:
            if (key := (job.label, type(job.solve.model))) not in self._ready:
                self._pool.submit(_load, job).result()
                self._ready.add(key)
                started = perf_counter()
                # A throwaway solve on a copy pays for imports, and leaves compiling to be timed.
                self._pool.submit(_work, replace(job, label=""), allowed).result(allowed)
            started = perf_counter()
            report: JobResult = self._pool.submit(_work, job, allowed).result(allowed)
            return report
        except PicklingError as error:
            reason = "cannot be sent to another process: drop solver handles when pickling"
            raise InputError(f"{job.label} {reason}") from error
        except TimeoutError:
            report = JobResult(STOPPED, f"killed after {allowed:g} s without an answer")
        except BrokenExecutor:
            report = JobResult(CRASHED, "its process died")
        self.close(kill=True)
        return replace(report, solve_seconds=perf_counter() - started)

    def close(self, kill: bool) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=kill)
        self._pool, self._ready = None, set()

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(kill=error is not None)


def _load(job: Job) -> None:
    """Compile or load the model's own kernels, which no backend should be charged for."""
    os.dup2(2, 1)  # solvers print, and standard output may be JSON
    with suppress(InputError):  # a user's model may suit no standard backend
        solve(job.solve.model, "auto", "low", time_limit=job.time_limit, throw=False)


def _work(job: Job, allowed: float) -> JobResult:
    # The parent stops a hang. This watchdog is for when the parent is gone.
    faulthandler.dump_traceback_later(min(allowed + 5, 1e6), exit=True)
    gc.collect()
    gc.freeze()  # or some backend is charged for a collection that walks every loaded library
    backend = _backends.setdefault(job.label, job.backend) if job.label else job.backend
    model, request = job.solve.model, Request[Any](job.accuracy, None, job.time_limit)

    def attempt() -> Solution[Any]:
        before = job.solve.before
        start = None if before is None else judge(backend, before, request).x
        return judge(backend, model, replace(request, warm_start=start))

    try:
        solution = attempt()
        seconds = solution.solve_seconds
        if seconds < _BRIEF:
            seconds = min(seconds, *(attempt().solve_seconds for _ in range(2)))
        answered = solution.gap < inf
        unique = np.ravel(model.unique_part(solution.x)) if answered else None
        off = model.error(solution.x) if answered else nan
    except (Exception, SystemExit) as error:
        return JobResult(Status.FAILED.value, f"{type(error).__name__}: {error}")
    finally:
        faulthandler.cancel_dump_traceback_later()

    status, gaps = solution.status, solution.certificate.details.get("gaps", solution.gap)
    solved = int(np.broadcast_to(np.less_equal(gaps, job.accuracy), model.problems).sum())
    if solution.build_seconds + seconds > job.time_limit:  # however good its answer
        status, solved = Status.TIME_LIMIT, 0
    times = solution.build_seconds, seconds
    return JobResult(
        status.value, str(solution.solver_status), solved, solution.gap, *times, unique, off
    )
