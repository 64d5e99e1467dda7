"""Run an experiment: plan it, check it, do what its folder lacks, and save each run as it ends."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from optmdp.errors import InputError
from optmdp.experiments import workers
from optmdp.experiments.plan.grid import Entry, Experiment, read_experiment
from optmdp.experiments.plan.jobs import PlannedRun, check, plan
from optmdp.experiments.plan.plug_ins import homes_of, importing
from optmdp.experiments.plan.settings import resolve
from optmdp.experiments.store.records import Record, Store, check_writable
from optmdp.experiments.store.results import Results, current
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
        grid: `mdp`, `adversary`, `feedback`, `learner`, `solver`, `episodes` and `seeds`, as in a
            file, whose own they replace.
    """
    experiment = read_experiment(file, grid)
    with running(experiment.entries, jobs, cluster) as runner:
        return runner.run(experiment, experiment.out if out is None else out, watcher or Watcher())


@contextmanager
def running(
    entries: Iterable[Entry], jobs: int = 1, cluster: str | None = None
) -> Iterator["Runner"]:
    """A runner for any number of experiments on the plug-ins of these entries."""
    jobs = whole_number("jobs", jobs, 1, MAX_JOBS)
    if cluster and jobs > 1:
        raise InputError(
            "jobs and cluster are both set: keep one, as a cluster has its own workers"
        )
    homes = homes_of((entry.spec, entry.folder) for entry in entries)
    with importing(homes), closing(workers.Processes(jobs, homes)) as processes:
        yield Runner(processes if jobs > 1 else None, cluster)


class Runner:
    """Keeps its workers, and what it has read of each folder, from one experiment to the next."""

    def __init__(self, processes: workers.Processes | None, cluster: str | None) -> None:
        self._processes, self._cluster = processes, cluster
        self._saved: dict[Path, dict[str, Record]] = {}

    def run(
        self,
        experiment: Experiment,
        folder: str | Path | None,
        watcher: Watcher,
        checked: bool = True,
    ) -> Results:
        """Unless `checked`, bad input fails its own runs and stops no other."""
        planned = plan(experiment)
        store = None if folder is None else Store(folder)
        if store and store.folder not in self._saved:
            check_writable(store.runs)
            self._saved[store.folder] = store.read()
        saved = self._saved[store.folder] if store else {}
        done = {key for key, record in saved.items() if record.result}
        missing = [job for job in planned if job.record.key not in done]
        alone = checked and len(planned) == 1 and not self._cluster  # the run is its own check
        if checked and not alone:
            check(missing)
        if store:
            saved |= _bring_forward(planned, saved, store)

        watcher.started([job.record for job in missing], len(planned) - len(missing))
        with closing(self._dispatch(missing, watcher, alone)) as records:
            for record in records:
                saved[record.key] = store.save(record) if store else record
                watcher.finished(record)
        return Results([saved[job.record.key] for job in planned], store.folder if store else None)

    def _dispatch(
        self, missing: list[PlannedRun], watcher: Watcher, alone: bool
    ) -> workers.Records:
        longest_first = sorted(missing, key=lambda job: -job.record.episodes)
        if self._cluster and missing:
            return workers.on_cluster(longest_first, self._cluster)
        if self._processes and len(missing) > 1:
            return self._processes.run(longest_first)
        return workers.here(missing, watcher.advanced, refuse=alone)


def input_files(file: Path | None, grid: Mapping[str, Any]) -> list[Path]:
    """Every file that the specs of this experiment read, plug-ins included."""
    entries = read_experiment(file, grid).entries
    with running(entries):
        return [source.path for entry in entries for source in resolve(entry).sources]


def _bring_forward(
    planned: list[PlannedRun], saved: dict[str, Record], store: Store
) -> dict[str, Record]:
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
