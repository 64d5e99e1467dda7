"""One row of a comparison."""

from dataclasses import dataclass
from math import nan


@dataclass(frozen=True)
class TimedSolve:
    """One recorded solve on one backend."""

    model: str
    solver: str
    accuracy: float
    start: str  # cold or warm
    solve: int  # its place in the recording
    size: int  # how many numbers define it
    problems: int
    solved: int  # the problems that were certified in time
    status: str  # a `Status`, or else stopped, crashed or skipped
    solver_status: str  # in the solver's own words
    gap: float
    distance: float  # from the best-certified answer, in the model's `unique_part`
    build_seconds: float
    solve_seconds: float  # with the certificate
    error: float = nan  # an estimate's distance from the truth, where the recording knows that

    @property
    def seconds(self) -> float:
        return self.build_seconds + self.solve_seconds
