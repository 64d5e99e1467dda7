"""Learners compared on one problem, seed by seed.

Runs with one seed share their random numbers, so a difference is taken within each seed. Unless the
adversary reacts they also meet the same losses, and it is the same for regret and dynamic regret.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from optmdp.experiments.report.intervals import MeanInterval, estimate
from optmdp.experiments.report.replicates import Problem, Replicates, by_problem, mean_over


def difference(
    first: Replicates, second: Replicates, measure: str = "regret"
) -> MeanInterval | None:
    """The first's measure less the second's, over the seeds that both have."""
    ours, theirs = ({run.seed: getattr(run, measure) for run in s.runs} for s in (first, second))
    pairs = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    return estimate(pairs) if pairs else None


def beats(first: Replicates, second: Replicates, measure: str = "regret") -> bool:
    """Whether the whole 95% interval of their difference is in the first's favour."""
    lead = difference(second, first, measure)
    return bool(lead and lead.margin is not None and lead.mean - lead.margin > first.rounding)


@dataclass(frozen=True, eq=False)
class Contest:
    problem: Problem
    episodes: int
    members: Sequence[Replicates]
    measure: str = "regret"

    @cached_property
    def ranking(self) -> list[Replicates]:
        """By their means, least first."""
        return sorted(self.members, key=lambda series: series.estimate(self.measure).mean)

    @cached_property
    def unbeaten(self) -> list[Replicates]:
        """The first, and those that it does not beat."""
        first, *others = self.ranking
        return [first, *(other for other in others if not beats(first, other, self.measure))]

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
        first = self.ranking[0]
        return None if series is first else difference(series, first, self.measure)

    def mean(self, field: str) -> float:
        return mean_over(self.members, field)

    def of(self, learner: str) -> Replicates | None:
        return next((series for series in self.members if series.learner == learner), None)

    @property
    def changing(self) -> bool:
        """Whether every run has a dynamic regret, and it says more than the regret does."""
        if any(series.mean("dynamic_regret") is None for series in self.members):
            return False
        return any(s.estimate("dynamic_regret").mean - s.regret > s.rounding for s in self.members)


def contests_of(series: Iterable[Replicates]) -> list[Contest]:
    return [Contest(*key, members) for key, members in by_problem(series).items()]
