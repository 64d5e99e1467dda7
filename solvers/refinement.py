"""The one loop that solves a program again until its answer is accurate.

A solver's tolerances are relative to the numbers that it is given, so it finds about eight digits
of the largest. Restated around that answer, the program's largest numbers are the errors that are
left, and the next round finds digits of those. This is iterative refinement.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np

from optmdp.models.contract import Outcome, Point, Program

_PATIENCE = 3  # statements in a row that may fail to halve the gap

# Unless a program is balanced, SCS's residuals say little about the gap, which may be met long
# before they are. So it pauses after each of these numbers of iterations, and the gap is read.
_BUDGETS = 400, 800, 1600, 3200, 6400, 12_800, 25_600


class Round(NamedTuple):
    """One call of a solver on one of a model's programs."""

    number: int  # 1 for a program's first statement, 2 for the next. A paused solver repeats it
    solver_status: str
    gap: float | None = None  # of its point; None where the model did not ask for refinement


class Refinement:
    """What a model's `solve_with` is handed: a backend's `solve`, and the record of its rounds.

    `scales` is whether the solver treats a balanced program differently from another.
    """

    def __init__(
        self, solve: Callable[[Program], Outcome], accuracy: float, scales: bool = True
    ) -> None:
        self._solve, self._accuracy, self._scales = solve, accuracy, scales
        self._places = count()  # the keys of programs that have none
        self.rounds: list[Round] = []

    def __call__(self, program: Program) -> Outcome:
        """Solve to the solver's own tolerance, since there is no gap to read at a pause."""
        key = next(self._places) if program.key is None else program.key
        outcome = self._solve(replace(program, key=key, accuracy=self._accuracy))
        self.rounds.append(Round(1, outcome.solver_status))
        return outcome

    def refine(
        self,
        program: Callable[[Point | None], Program],
        read: Callable[[Outcome, Point | None], Point],
        gap: Callable[[Point], float],
    ) -> Point | None:
        """Restate while that halves the gap: at most about 3 log2(gap / accuracy) times.

        After a statement that does not, the solver's own scaling is switched on if the program
        went without it, and off otherwise: a solver that stalls one way seldom does so the other.
        """
        point: Point | None = None
        best: Point | None = None
        least, stalls, place = inf, 0, next(self._places)
        tried: list[Program] = []
        content = False  # whether the solver has ended by itself, at a point
        while stalls < _PATIENCE:
            around, before, stated = point, least, program(point)
            if (way := self._untried_way(stated, stalls, tried, content)) is None:
                break
            key = place if stated.key is None else stated.key, len(tried)
            tried.append(replace(way, key=key))
            for outcome in self._run(tried[-1], pause=not stated.balanced):
                found = inf
                if outcome.values and all(np.isfinite(x).all() for x in outcome.values.values()):
                    point = read(outcome, around)
                    found, content = gap(point), content or not outcome.paused
                    best = point if best is None or found < least else best
                self.rounds.append(Round(len(tried), outcome.solver_status, found))
                least = min(least, found)
                if least <= self._accuracy or outcome.out_of_time:
                    return best
            stalls = 0 if least < before / 2 else stalls + 1
        return best

    def _untried_way(
        self, stated: Program, stalls: int, tried: list[Program], content: bool
    ) -> Program | None:
        """The program with its settings, or None if every way would repeat an earlier solve.

        How small a solver's residuals must be for a given gap depends on the model's units. So
        where restating changes nothing, a solver that was content gets its tightest tolerances.
        """
        first = stated.balanced != (stalls % 2 == 1)
        scalings = (first, not first) if self._scales else (stated.balanced,)
        ways = [(balanced, self._accuracy) for balanced in scalings]
        if content:
            ways.append((stated.balanced, 0.0))
        used = {(old.balanced, old.accuracy) for old in tried if _same_numbers(old, stated)}
        for balanced, accuracy in ways:
            if (balanced, accuracy) not in used:
                return replace(stated, balanced=balanced, accuracy=accuracy)
        return None

    def _run(self, program: Program, pause: bool) -> Iterator[Outcome]:
        """The solver's outcome at each pause, and at its end."""
        for budget in _BUDGETS if pause else [None]:
            outcome = self._solve(replace(program, iterations=budget) if pause else program)
            yield outcome
            if not outcome.paused:
                return


def _same_numbers(first: Program, second: Program) -> bool:
    return (first.formulate, first.shape) == (second.formulate, second.shape) and all(
        np.array_equal(values, second.parameters[name]) for name, values in first.parameters.items()
    )
