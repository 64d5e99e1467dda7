"""Where jobs are done: in this process, in spawned workers, or on a Dask cluster.

Each way yields records as they finish. Workers send JSON back, and only the client saves.
"""

import json
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from optmdp.errors import InputError, OptmdpError, reraise_interrupt
from optmdp.experiments.plan.jobs import PlannedRun
from optmdp.experiments.plan.plug_ins import importing, top_module
from optmdp.experiments.plan.sources import Source
from optmdp.experiments.store.records import Record
from optmdp.processes import one_worker

Records: TypeAlias = Generator[Record, None, None]

CONNECT_SECONDS = 10
_THREAD_LIMITS = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS VECLIB_MAXIMUM_THREADS"
_DIED = "its worker died more than once: if memory ran out, run fewer jobs at a time"

_one_run = threading.Lock()  # a Dask worker's threads share its modules and its BLAS
_for_life = ExitStack()  # what a spawned worker enters and never leaves


def _attempt(job: PlannedRun, refuse: bool = False, **options: Any) -> str:
    try:
        return job.run(**options).to_json()
    except (Exception, SystemExit) as error:
        reraise_interrupt(error)
        if refuse and isinstance(error, InputError):
            raise
        return job.failed(error).to_json()


def _record(text: str) -> Record:
    return Record.from_data(json.loads(text))


def here(jobs: Sequence[PlannedRun], progress: Callable[[int], object], refuse: bool) -> Records:
    """With `refuse`, bad input is raised and not recorded."""
    for job in jobs:
        yield _record(_attempt(job, refuse, progress=progress))


class Processes:
    """Spawned workers, kept until `close`. Each is its own pool, so it can die alone."""

    def __init__(self, count: int, homes: Mapping[str, Path]) -> None:
        self._count, self._homes = count, homes
        self._pools: list[Any] = []
        self._idle: list[Any] = []

    def run(self, jobs: Sequence[PlannedRun]) -> Records:
        waiting, retried = list(reversed(jobs)), set()
        running: dict[Future[str], tuple[PlannedRun, Any]] = {}
        count = min(self._count, len(jobs))
        while waiting or running:
            while waiting and len(running) < count:
                pool = self._idle.pop() if self._idle else self._spawn(count)
                with suppress(BrokenExecutor):  # it died in or after its last run
                    future = pool.submit(_attempt, waiting[-1])
                    running[future] = waiting.pop(), pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                self._idle.append(pool)
                if not isinstance(future.exception(), BrokenExecutor):
                    yield _record(future.result())
                elif job in retried:
                    yield job.failed(OptmdpError(_DIED))
                else:
                    retried.add(job)
                    waiting.append(job)

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)

    def _spawn(self, count: int) -> Any:
        from joblib import cpu_count

        limits = dict.fromkeys(_THREAD_LIMITS.split(), "1")
        share = str(max(1, cpu_count() // count))
        limits["NUMBA_NUM_THREADS"] = os.environ.get("NUMBA_NUM_THREADS", share)
        arguments = os.getpid(), self._homes
        pool = one_worker(initializer=_serve, initargs=arguments, env=limits)
        self._pools.append(pool)
        return pool


def _serve(client: int, homes: Mapping[str, Path]) -> None:
    """A worker leaves Ctrl-C to its client, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == client:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    _for_life.enter_context(importing(homes))


def on_cluster(jobs: Sequence[PlannedRun], address: str) -> Records:
    """The scheduler retries the runs of a worker that dies."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("a cluster needs Dask: install optmdp with the extra [cluster]") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "give the address that `dask scheduler` prints, as tcp://HOST:PORT"
        raise InputError(f"no Dask scheduler at {address} ({error}): {remedy}") from None

    with closing(client):
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet: waiting for one", stacklevel=2)
        contents, futures = {}, {}
        with warnings.catch_warnings():
            # Scattered data would die with its worker; a task's argument stays on the scheduler.
            warnings.filterwarnings("ignore", "Sending large graph")
            for source in {
                source.digest: source for job in jobs for source in job.sources
            }.values():
                contents[source.digest] = client.submit(bytes, source.path.read_bytes(), pure=False)
                source.check_unchanged()
        for rank, job in enumerate(jobs):
            files = {source.digest: contents[source.digest] for source in job.sources}
            futures[client.submit(_attempt_afar, job, files, pure=False, priority=-rank)] = job
        for future in as_completed(futures, loop=client.loop):
            try:
                text = future.result()
            except KilledWorker:
                text = futures[future].failed(OptmdpError(_DIED)).to_json()
            except Exception as error:
                remedy = "check that it is up and has this optmdp, then repeat the command"
                raise OptmdpError(f"the cluster failed ({error!r}): {remedy}") from error
            yield _record(text)


def _attempt_afar(job: PlannedRun, contents: dict[str, bytes]) -> str:
    """Run on copies of the job's files. Its plug-ins are imported afresh, and then forgotten."""
    with _one_run, TemporaryDirectory(prefix="optmdp-") as scratch:
        root = Path(scratch, "modules")
        modules = [source for part in job.parts for source in part.modules]

        def copy(source: Source) -> Path:
            if source in modules:
                return root / source.name
            return Path(scratch, source.digest, source.path.name)

        for source in job.sources:
            copy(source).parent.mkdir(parents=True, exist_ok=True)
            copy(source).write_bytes(contents[source.digest])
        with importing({top_module(source.name): root for source in modules}):
            return _attempt(job, copies=copy)
