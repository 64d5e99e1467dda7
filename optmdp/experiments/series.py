"""The seeds of one configuration together, and the exponent of regret in K."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from optmdp.arrays import Floats
from optmdp.episodes import Result
from optmdp.experiments.store import Record

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

ROUNDING = 1e-12  # an episode's regret below this counts as none


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass(frozen=True, eq=False)
class Series:
    """The finished seeds of one configuration."""

    mdp: str
    adversary: str
    learner: str  # with its solver, if the runs differ in that
    episodes: int
    runs: list[Result]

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


def over_seeds(records: Iterable[Record]) -> list[Series]:
    finished = [(record.names, record.episodes, record.result) for record in records]
    several = len({names["solver"] for names, _, _ in finished}) > 1
    runs: dict[tuple[str, str, str, int], list[Result]] = {}
    for names, episodes, result in finished:
        mdp, adversary, learner, solver = names.values()
        learner += f" [{solver}]" if several and solver != "auto" else ""
        if result:
            runs.setdefault((mdp, adversary, learner, episodes), []).append(result)
    return [Series(*key, results) for key, results in runs.items()]


class Exponent(NamedTuple):
    """Regret grows like K^slope from `first` to `last` episodes."""

    slope: float
    margin: float | None  # half the 95% interval; one seed gives none
    first: int
    last: int


def exponent(lengths: Sequence[Series]) -> Exponent | None:
    """Fit log regret to log K, over those K at which every seed's regret is positive.

    A seed is shared by its runs at every K, so their errors are not independent. Each seed gets a
    slope of its own, and the interval is Student's over those slopes.
    """
    positive = [series for series in lengths if series.regrets.min() > ROUNDING * series.episodes]
    regrets = [{run.seed: run.regret for run in series.runs} for series in positive]
    if len(positive) < 2 or not (seeds := sorted(set.intersection(*map(set, regrets)))):
        return None
    episodes = [series.episodes for series in positive]
    by_seed = [[regret[seed] for seed in seeds] for regret in regrets]
    slopes = np.polyfit(np.log(episodes), np.log(by_seed), 1)[0]
    margin = None
    if len(seeds) > 1:
        from scipy.special import stdtrit

        margin = float(stdtrit(len(seeds) - 1, 0.975) * slopes.std(ddof=1) / len(seeds) ** 0.5)
    return Exponent(float(slopes.mean()), margin, min(episodes), max(episodes))
