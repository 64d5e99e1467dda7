"""The one loop that solves a program again until its answer is accurate.

A solver's tolerances are relative to the numbers that it is given, so it finds about eight digits
of the largest. Restated around that answer, the program's largest numbers are the errors that are
left, and the next round finds digits of those. This is iterative refinement.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from optmdp.models.contract import Outcome, Point, Program
from optmdp.solvers.backend import Round

_PATIENCE = 3  # rounds in a row that may fail to halve the gap


class Refinement:
    """What a model's `solve_with` is handed: a backend's `solve`, and the record of its rounds."""

    def __init__(self, solve: Callable[[Program], Outcome], accuracy: float) -> None:
        self._solve, self._accuracy = solve, accuracy
        self.rounds: list[Round] = []

    def __call__(self, program: Program) -> Outcome:
        outcome = self._solve(program)
        self.rounds.append(Round(1, outcome.solver_status))
        return outcome

    def refine(
        self,
        program: Callable[[Point | None], Program],
        read: Callable[[Outcome, Point | None], Point],
        gap: Callable[[Point], float],
    ) -> Point | None:
        """Go on while rounds halve the gap, so that there are at most about log2(gap / accuracy).

        After a round that does not, the solver's own scaling is switched on if the program went
        without it, and off otherwise: a solver that stalls one way seldom does so the other.
        """
        around = best = last = None
        least, stalls, number = inf, 0, 0
        while stalls < _PATIENCE:
            stated = program(around)
            if last is not None and stalls > 1 and _same_numbers(stated, last):
                break  # both ways have been tried on these very numbers
            last, number = stated, number + 1
            outcome = self._solve(replace(stated, balanced=stated.balanced != (stalls % 2 == 1)))
            found = inf
            if outcome.values and all(np.isfinite(x).all() for x in outcome.values.values()):
                around = read(outcome, around)
                found = gap(around)
                best = around if best is None or found < least else best
            self.rounds.append(Round(number, outcome.solver_status, found))
            stalls = 0 if found < least / 2 else stalls + 1
            least = min(least, found)
            if least <= self._accuracy or outcome.out_of_time:
                break
        return best


def _same_numbers(first: Program, second: Program) -> bool:
    return first.shape == second.shape and all(
        np.array_equal(values, second.parameters[name]) for name, values in first.parameters.items()
    )
