"""The seeds of one configuration together, and the exponent of regret in K."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from optmdp.arrays import Floats
from optmdp.episodes import Result
from optmdp.experiments.plan.grid import under
from optmdp.experiments.report.intervals import MeanInterval, estimate
from optmdp.experiments.store.records import Record

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

ROUNDING = 1e-9  # the share of the uniform policy's regret below which a regret counts as none


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Problem(NamedTuple):
    """What learners are compared on, by name."""

    mdp: str
    adversary: str
    feedback: str

    @property
    def against(self) -> str:
        return self.adversary + under(self.feedback)


@dataclass(frozen=True, eq=False)
class Replicates:
    """The finished seeds of one configuration."""

    mdp: str
    adversary: str
    feedback: str
    learner: str  # with its solver, if the runs differ in that
    episodes: int
    records: list[Record]

    @property
    def problem(self) -> Problem:
        return Problem(self.mdp, self.adversary, self.feedback)

    @cached_property
    def runs(self) -> list[Result]:
        return [record.result for record in self.records if record.result]

    @property
    def rounding(self) -> float:
        """Where the uniform policy has no dynamic regret, no policy has any."""
        size = self.mean("uniform_dynamic_regret")
        return ROUNDING * (self.episodes / 1000 if size is None else size or math.inf)

    def estimate(self, measure: str = "regret") -> MeanInterval:
        return estimate([getattr(run, measure) for run in self.runs])

    def curves(self, measure: str) -> Floats:
        """A field of `Curve`, with a row for each seed."""
        return np.array([getattr(run.curve, measure) for run in self.runs])

    @property
    def regrets(self) -> Floats:
        return np.array([run.regret for run in self.runs])

    @property
    def regret(self) -> float:
        return float(self.regrets.mean())

    @property
    def deviation(self) -> float | None:
        """The standard deviation over seeds."""
        return float(self.regrets.std(ddof=1)) if len(self.runs) > 1 else None

    @property
    def uniform_regret(self) -> float:
        return float(np.mean([run.uniform_regret for run in self.runs]))

    def mean(self, field: str) -> float | None:
        """The mean of a field of `Result`, if the runs have it."""
        values = [getattr(run, field) for run in self.runs]
        return None if None in values else float(np.mean(values))

    @property
    def ratio(self) -> float | None:
        """Mean regret over the uniform policy's, unless that is too small to divide by."""
        meaningful = not any(np.isnan(run.ratio) for run in self.runs)
        return self.regret / self.uniform_regret if meaningful else None


def over_seeds(records: Iterable[Record]) -> list[Replicates]:
    records = list(records)
    several = len({record.names["solver"] for record in records}) > 1

    def configuration(record: Record) -> tuple[str, str, str, str, int]:
        mdp, adversary, feedback, learner, solver = record.names.values()
        learner += f" [{solver}]" if several and solver != "auto" else ""
        return mdp, adversary, feedback, learner, record.episodes

    groups = grouped((record for record in records if record.result), configuration)
    return [Replicates(*key, members) for key, members in groups.items()]


def by_problem(series: Iterable[Replicates]) -> dict[tuple[Problem, int], list[Replicates]]:
    return grouped(series, lambda s: (s.problem, s.episodes))


def mean_over(learners: Iterable[Replicates], field: str) -> float:
    """A problem's own number, such as `uniform_regret`, over those learners whose runs have it.

    It differs from one to the next if the adversary reacts to them.
    """
    return float(np.mean([mean for s in learners if (mean := s.mean(field)) is not None]))


def learner_specs(series: Iterable[Replicates]) -> dict[str, str]:
    return {s.learner: s.records[0].settings["learner"].spec for s in series}


class Exponent(NamedTuple):
    """Regret grows like K^slope from `first` to `last` episodes."""

    slope: float
    margin: float | None  # half the 95% interval; one seed gives none
    first: int
    last: int
    seeds: int


def exponent(lengths: Sequence[Replicates]) -> Exponent | None:
    """Fit log regret to log K, over those K at which every seed's regret is positive.

    A seed is shared by its runs at every K, so their errors are not independent. Each seed gets a
    slope of its own, and the interval is Student's over those slopes.
    """
    positive = [series for series in lengths if series.regrets.min() > series.rounding]
    regrets = [{run.seed: run.regret for run in series.runs} for series in positive]
    if len(positive) < 2 or not (seeds := sorted(set.intersection(*map(set, regrets)))):
        return None
    episodes = [series.episodes for series in positive]
    by_seed = [[regret[seed] for seed in seeds] for regret in regrets]
    slope = estimate(np.polyfit(np.log(episodes), np.log(by_seed), 1)[0])
    return Exponent(slope.mean, slope.margin, min(episodes), max(episodes), slope.seeds)
