"""The search: first guesses, then variations of the best, and a race between the finalists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

Entrant = TypeVar("Entrant")

OPENING, VARYING = 0.4, 0.85  # the shares of the budget at which those stages end
CONFIRMED = 3  # runs of a leader before it is believed
FINALISTS = 6


@dataclass
class Scored(Generic[Entrant]):
    entrant: Entrant
    regrets: list[float] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return float(np.mean(self.regrets))


class Race(Generic[Entrant]):
    """Finds the entrant of greatest mean regret. Every entrant's n-th run has the same seed."""

    def __init__(self, regret: Callable[[Entrant, int], float]) -> None:
        self._regret = regret
        self._ranking: list[Scored[Entrant]] = []
        self.runs = 0

    def enter(self, entrant: Entrant) -> None:
        self._ranking.append(scored := Scored(entrant))
        self._run(scored)

    def climb(
        self, varied: Callable[[Entrant], Entrant], ranks: Iterator[int], until: float
    ) -> None:
        """Enter variations of those at the given ranks. More runs expose a lucky leader."""
        while self.runs < until:
            leader = self._ranking[0]
            if len(leader.regrets) < CONFIRMED and not self._is_clear():
                self._run(leader)
            else:
                self.enter(varied(self._ranking[min(next(ranks), len(self._ranking) - 1)].entrant))

    def winner(self, until: float) -> Entrant:
        """Successive halving among the leaders, until that many runs are done."""
        finalists = self._ranking[:FINALISTS]
        while len(finalists) > 1:
            for _ in range(int((until - self.runs) / np.ceil(np.log2(len(finalists))))):
                self._run(min(finalists, key=lambda scored: len(scored.regrets)))
            finalists = sorted(finalists, key=lambda s: -s.mean)[: (len(finalists) + 1) // 2]
        return finalists[0].entrant

    def _is_clear(self) -> bool:
        """Whether runs vary so little that one is enough."""
        repeated = [scored for scored in self._ranking if len(scored.regrets) >= CONFIRMED]
        return bool(repeated) and all(np.ptp(s.regrets) <= 0.01 * abs(s.mean) for s in repeated)

    def _run(self, scored: Scored[Entrant]) -> None:
        scored.regrets.append(self._regret(scored.entrant, len(scored.regrets)))
        self._ranking.sort(key=lambda each: -each.mean)
        self.runs += 1
