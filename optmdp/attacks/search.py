"""A search among noisy entrants: variations of the best so far, then a race between finalists."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Generic, TypeVar

import numpy as np

Entrant = TypeVar("Entrant")

FINALISTS = 8
RESOLUTION = 0.1  # the standard error, as a share of the best mean, at which a mean is believed


@dataclass
class _Scored(Generic[Entrant]):
    entrant: Entrant
    line: int  # shared by an entrant and all that were varied from it
    regrets: list[float] = field(default_factory=list)
    mean: float = 0.0


class Race(Generic[Entrant]):
    """Finds the entrant of greatest mean regret. `regret` must use a new seed at every call."""

    def __init__(self, regret: Callable[[Entrant], float]) -> None:
        self._regret = regret
        self._ranking: list[_Scored[Entrant]] = []
        self.runs = 0

    def enter(self, entrant: Entrant, line: int | None = None) -> None:
        self._ranking.append(scored := _Scored(entrant, self.runs if line is None else line))
        self._run(scored)

    def climb(
        self, varied: Callable[[Entrant], Entrant], rng: np.random.Generator, until: float
    ) -> None:
        """Enter variations of the leaders. Each must first keep its place over several runs.

        Only the best of each line is varied, so that one early success crowds out no other idea.
        The choice narrows to the first line as the runs are used up.
        """
        while self.runs < until:
            lines, rank = self._lines(), rng.geometric(0.15 + 0.6 * (self.runs / until) ** 3)
            parent = lines[min(rank, len(lines)) - 1]
            if len(parent.regrets) < min(self._runs_needed(), 2 + until / 80):
                self._run(parent)
            else:
                self.enter(varied(parent.entrant), parent.line)

    def winner(self, until: float) -> Entrant:
        """Successive halving among the leaders, until that many runs are done."""
        finalists = self._ranking[:FINALISTS]
        while len(finalists) > 1:
            for _ in range(int((until - self.runs) / np.ceil(np.log2(len(finalists))))):
                self._run(min(finalists, key=lambda scored: len(scored.regrets)))
            finalists = sorted(finalists, key=lambda s: -s.mean)[: (len(finalists) + 1) // 2]
        return finalists[0].entrant

    def leaders(self) -> list[Entrant]:
        """The best entrant of each line, best first."""
        return [scored.entrant for scored in self._lines()]

    def _lines(self) -> list[_Scored[Entrant]]:
        lines: dict[int, _Scored[Entrant]] = {}
        for scored in self._ranking:
            lines.setdefault(scored.line, scored)
        return list(lines.values())

    def _runs_needed(self) -> float:
        repeated = [scored for scored in self._ranking if len(scored.regrets) > 1][:FINALISTS]
        if not repeated or repeated[0].mean <= 0:
            return 2
        variance = fmean(np.var(scored.regrets, ddof=1) for scored in repeated)
        return max(2, variance / (RESOLUTION * repeated[0].mean) ** 2)

    def _run(self, scored: _Scored[Entrant]) -> None:
        scored.regrets.append(self._regret(scored.entrant))
        scored.mean = fmean(scored.regrets)
        self._ranking.sort(key=lambda each: -each.mean)
        self.runs += 1
