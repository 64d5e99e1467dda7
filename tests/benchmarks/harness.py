"""How benchmarks measure: ours beside a baseline, in one run."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """The cost of one job, for optmdp and for its baseline."""

    job: str
    baseline: str
    ours: float
    theirs: float
    target: float | None = None  # the least ratio aimed for
    unit: str = "s"

    @property
    def ratio(self):
        return self.theirs / self.ours


def seconds(job, repeats=3, clock=time.process_time):
    """The least time of `repeats` calls. Pass `time.perf_counter` for threads and subprocesses."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)
