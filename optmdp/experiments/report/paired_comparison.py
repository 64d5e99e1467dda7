"""Learners compared on one problem, seed by seed.

Runs with one seed meet the same losses and share their other random numbers, so a difference is
taken within each seed. It is the same for regret and for dynamic regret.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from optmdp.experiments.report.intervals import MeanInterval, estimate
from optmdp.experiments.report.replicates import Replicates, by_problem


def difference(first: Replicates, second: Replicates) -> MeanInterval | None:
    """The first's regret less the second's, over the seeds that both have."""
    theirs = {run.seed: run.regret for run in second.runs}
    pairs = [run.regret - theirs[run.seed] for run in first.runs if run.seed in theirs]
    return estimate(pairs) if pairs else None


def beats(first: Replicates, second: Replicates) -> bool:
    """Whether the whole 95% interval of their difference is in the first's favour."""
    lead = difference(second, first)
    return bool(lead and lead.margin is not None and lead.mean - lead.margin > first.rounding)


@dataclass(frozen=True, eq=False)
class Contest:
    mdp: str
    adversary: str
    episodes: int
    members: Sequence[Replicates]

    @cached_property
    def ranking(self) -> list[Replicates]:
        """By mean regret, least first."""
        return sorted(self.members, key=lambda series: series.regret)

    @cached_property
    def unbeaten(self) -> list[Replicates]:
        """The first, and those that it does not beat."""
        first, *others = self.ranking
        return [first, *(other for other in others if not beats(first, other))]

    @property
    def winner(self) -> Replicates | None:
        """The learner that beats every other, if there are others."""
        return self.ranking[0] if len(self.unbeaten) == 1 < len(self.members) else None

    @property
    def closest(self) -> Replicates:
        """The rival over which the first's lead is least sure. There must be one."""

        def least_lead(rival: Replicates) -> float:
            lead = self.behind(rival)
            return lead.ends[0] if lead and lead.ends else -math.inf

        return min(self.ranking[1:], key=least_lead)

    def behind(self, series: Replicates) -> MeanInterval | None:
        return None if series is self.ranking[0] else difference(series, self.ranking[0])

    def of(self, learner: str) -> Replicates | None:
        return next((series for series in self.members if series.learner == learner), None)

    @property
    def changing(self) -> bool:
        """Whether every run has a dynamic regret, and it says more than the regret does."""
        if any(series.mean("dynamic_regret") is None for series in self.members):
            return False
        return any(s.estimate("dynamic_regret").mean - s.regret > s.rounding for s in self.members)


def contests_of(series: Iterable[Replicates]) -> list[Contest]:
    return [Contest(*problem, members) for problem, members in by_problem(series).items()]
