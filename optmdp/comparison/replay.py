"""Replaying a recording on several backends."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import inf, nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optmdp.comparison.instances import standard_recording
from optmdp.comparison.recording import Recorded, Recording, spread
from optmdp.comparison.results import Comparison, environment
from optmdp.comparison.sandbox import CRASHED, STOPPED, Job, JobResult, Sandbox
from optmdp.comparison.trials import TimedSolve
from optmdp.errors import InputError
from optmdp.solvers import Backend
from optmdp.solvers.backend import accuracy_of
from optmdp.solvers.catalogue import choose, refusal, survey
from optmdp.specs import whole_number

SKIPPED = JobResult("skipped", "not tried, after it hung or crashed on this model")


class Entrant(NamedTuple):
    label: str
    backend: Backend
    accuracies: list[float]


def compare(
    recording: Recording | str | Path | None = None,
    solvers: Sequence[str | Backend] = (),
    accuracy: str | float | Sequence[str | float] = "medium",
    time_limit: float = 5.0,
    batch: int = 4,
    progress: Callable[[int, int], object] | None = None,
) -> Comparison:
    """Solve each recorded problem on each backend, cold and warm, and certify every answer.

    Backends run one at a time on one thread, in a process that is killed if it hangs.

    Args:
        recording: A recording or its file. By default, one that covers every model.
        solvers: Specs or backends. By default, all that are installed and able.
        accuracy: One level or several. A spec's own `accuracy=` comes first.
        time_limit: Seconds for one solve.
        batch: A solve of more problems than this, such as a table of states, is cut to as many.
        progress: Is called with the solves done and their total.
    """
    if not 0 < time_limit <= 1e6:
        raise InputError(f"time_limit is {time_limit}: give a positive number of seconds, to 1e6")
    batch = whole_number("batch", batch, 1, 10**9)
    chosen = entrants(solvers, accuracy)
    if not isinstance(recording, Recording):
        recording = standard_recording() if recording is None else Recording.load(recording)
    solves = [_cut(solve, batch) for solve in recording.solves]
    if not solves:
        raise InputError("no problem was recorded: choose a learner that solves some model")
    models = [solve.model for solve in solves]
    for entrant in chosen if solvers else []:
        if not any(map(entrant.backend.solves, models)):
            raise refusal(entrant.backend, *{model.name: model for model in models}.values())

    plan = [list(_jobs(solve, chosen, time_limit)) for solve in solves]
    total, trials = sum(map(len, plan)), list[TimedSolve]()
    given_up: set[tuple[str, str]] = set()
    with Sandbox() as sandbox:
        for number, jobs in enumerate(plan):
            reports = []
            for job in jobs:
                key = job.label, job.solve.model.name
                reports.append(SKIPPED if key in given_up else sandbox.run(job))
                if reports[-1].status in (CRASHED, STOPPED):
                    given_up.add(key)
                if progress:
                    progress(len(trials) + len(reports), total)
            trials += _trials(number, jobs, reports)
    settings = {"sources": recording.sources, "time_limit": time_limit, "batch": batch}
    return Comparison(trials, settings | environment([entrant.backend.name for entrant in chosen]))


def entrants(
    solvers: Sequence[str | Backend], accuracy: str | float | Sequence[str | float]
) -> list[Entrant]:
    """The backends to compare, each under a label of its own. Refuses a bad name or accuracy."""
    levels = [accuracy] if isinstance(accuracy, str | float | int) else accuracy
    accuracies = list(dict.fromkeys(map(accuracy_of, levels or ["medium"])))
    if not solvers:
        return [Entrant(name, backend, accuracies) for name, backend in survey() if backend]
    found: dict[str, Entrant] = {}
    for spec in dict.fromkeys([solvers] if isinstance(solvers, str | Backend) else solvers):
        choice = choose(spec)
        if choice.backend is None:
            raise InputError("auto is a choice among backends: name those to compare, or none")
        label = spec if isinstance(spec, str) else spec.name
        label += f" #{len(found) + 1}" if label in found else ""
        found[label] = Entrant(label, choice.backend, [choice.accuracy or a for a in accuracies])
    return list(found.values())


def _cut(solve: Recorded, most: int) -> Recorded:
    model, before = solve
    if model.problems <= most:
        return solve
    some = spread(model.problems, most)
    alike = before is not None and before.problems == model.problems
    return Recorded(model.take(some), before.take(some) if before and alike else None)


def _jobs(solve: Recorded, chosen: list[Entrant], time_limit: float) -> Iterator[Job]:
    starts = [Recorded(solve.model), *([solve] if solve.before else [])]
    for label, backend, accuracies in chosen:
        if backend.solves(solve.model):
            for accuracy, start in product(dict.fromkeys(accuracies), starts):
                yield Job(label, backend, start, accuracy, time_limit)


def _trials(number: int, jobs: list[Job], reports: list[JobResult]) -> Iterator[TimedSolve]:
    """One solve's rows. Distances are from the answer with the least gap, relative to its size."""
    answered = [report for report in reports if report.gap < inf]
    reference = min(answered, key=lambda report: report.gap).unique_part if answered else None
    for job, report in zip(jobs, reports, strict=True):
        model, distance = job.solve.model, nan
        if reference is not None and report.unique_part is not None:
            with np.errstate(invalid="ignore"):  # equal infinities are at distance 0
                apart = np.where(report.unique_part == reference, 0, report.unique_part - reference)
                distance = abs(apart).max(initial=0) / (abs(reference).max(initial=0) or 1)
        yield TimedSolve(
            model=model.name,
            solver=job.label,
            accuracy=job.accuracy,
            start="cold" if job.solve.before is None else "warm",
            solve=number,
            size=sum(np.size(array) for array in model.arrays().values()),
            problems=model.problems,
            distance=float(distance),
            **{key: value for key, value in vars(report).items() if key != "unique_part"},
        )
