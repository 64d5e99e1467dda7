"""Run an experiment: plan it, check it, do what its folder lacks, and save each run as it ends."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from optmdp.errors import InputError
from optmdp.experiments import workers
from optmdp.experiments.grid import read_experiment
from optmdp.experiments.jobs import Job, check, plan
from optmdp.experiments.results import Results, current
from optmdp.experiments.store import Record, Store, check_writable
from optmdp.specs import whole_number

MAX_JOBS = 1024


class Watcher:
    """Is told how an experiment goes. This one only warns of failures."""

    def started(self, missing: Sequence[Record], saved: int) -> None:
        """`missing` is about to be run, and `saved` more runs were in the folder."""

    def advanced(self, episodes: int) -> None:
        """A run in this process has played this many episodes."""

    def finished(self, record: Record) -> None:
        if record.error:
            warnings.warn(f"{record} failed: {record.error}", stacklevel=2)


def run_experiment(
    file: str | Path | None = None,
    *,
    out: str | Path | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    watcher: Watcher | None = None,
    **grid: Any,
) -> Results:
    """Run an experiment file, or the grid of the keywords, and return every run that it asks for.

    Args:
        out: The folder that keeps the runs; those already in it are not repeated. By default it
            is the file's `out` or else results/NAME, and without a file nothing is saved.
        jobs: The number of worker processes.
        cluster: The address of a Dask scheduler, to run there instead.
        grid: `mdp`, `adversary`, `learner`, `solver`, `episodes` and `seeds`, as in a file,
            whose own they replace.
    """
    jobs = whole_number("jobs", jobs, 1, MAX_JOBS)
    if cluster and jobs > 1:
        raise InputError(
            "jobs and cluster are both set: keep one, as a cluster has its own workers"
        )
    watcher = watcher or Watcher()
    experiment = read_experiment(file, grid)
    planned = plan(experiment)
    folder = experiment.out if out is None else out
    store = None if folder is None else Store(folder)
    if store:
        check_writable(store.runs)
    saved = store.read() if store else {}
    done = {key: record for key, record in saved.items() if record.result}
    missing = [job for job in planned if job.record.key not in done]
    alone = len(planned) == 1 and not cluster  # then the run is its own check
    if not alone:
        check(missing)
    if store:
        done |= _bring_forward(planned, saved, store)

    watcher.started([job.record for job in missing], len(planned) - len(missing))
    with closing(_dispatch(missing, jobs, cluster, watcher, alone)) as records:
        for record in records:
            done[record.key] = store.save(record) if store else record
            watcher.finished(record)
    return Results([done[job.record.key] for job in planned], store.folder if store else None)


def _dispatch(
    missing: list[Job], jobs: int, cluster: str | None, watcher: Watcher, alone: bool
) -> workers.Records:
    longest_first = sorted(missing, key=lambda job: -job.record.episodes)
    if cluster and missing:
        return workers.on_cluster(longest_first, cluster)
    if jobs > 1 and len(missing) > 1:
        return workers.on_processes(longest_first, jobs)
    return workers.here(missing, watcher.advanced, refuse=alone)


def _bring_forward(planned: list[Job], saved: dict[str, Record], store: Store) -> dict[str, Record]:
    """Save again the reused runs that a report would hide or mislabel, as after an undone edit."""
    shown = {record.key: record for record in current(saved.values())}
    reused = {}
    for job in planned:
        record = saved.get(job.record.key)
        if record and record.result:
            asked, seen = job.record.settings, shown.get(record.key)
            record = replace(record, settings=asked)
            if not seen or any(s.label not in (None, seen.names[a]) for a, s in asked.items()):
                record = store.save(record)
            reused[record.key] = record
    return reused
