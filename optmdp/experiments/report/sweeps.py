"""Sweeps: runs that differ only in one number, which is K or a numeric option of a spec."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from optmdp.experiments.report.replicates import Problem, Replicates, grouped
from optmdp.experiments.store.records import Setting

# One pattern serves every axis, although a solver's spec may hold a spec for each model.
_NUMERIC_OPTION = re.compile(r"(?<=[:,])(\w+)=(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:,|$)")


class Point(NamedTuple):
    value: float
    series: Replicates  # named without the swept option, so alike all along a learner's line


@dataclass(frozen=True, eq=False)
class Sweep:
    problem: Problem
    points: list[Point]
    option: str | None = None  # such as delayed:by; None for K

    @property
    def members(self) -> list[Replicates]:
        return [point.series for point in self.points]


def sweeps_of_episodes(series: Iterable[Replicates]) -> list[Sweep]:
    return [
        Sweep(problem, [Point(s.episodes, s) for s in members])
        for problem, members in grouped(series, lambda s: s.problem).items()
        if len({s.episodes for s in members}) > 1
    ]


def sweeps_of_options(series: Iterable[Replicates]) -> list[Sweep]:
    """One for each option, problem and K, with the learners that were run at several values."""
    candidates: dict[tuple[str, Problem, int], list[Point]] = {}
    for each in series:
        for option, point in _points(each):
            candidates.setdefault((option, point.series.problem, each.episodes), []).append(point)
    sweeps = []
    for (option, problem, _), points in candidates.items():
        lines = grouped(points, lambda point: point.series.learner).values()
        if swept := [point for line in lines if len({p.value for p in line}) > 1 for point in line]:
            sweeps.append(Sweep(problem, swept, option))
    return sweeps


def _points(series: Replicates) -> Iterator[tuple[str, Point]]:
    """Each option along which these runs might be part of a sweep, and their place on it."""
    record = series.records[0]
    names_its_solver = series.learner != record.names["learner"]
    for axis, setting in record.settings.items():
        for key, value, rest in _numeric_options(setting):
            if key == "seed" or not math.isfinite(value):
                continue
            names = record.names | {axis: rest}
            solver = names.pop("solver")
            names["learner"] += f" [{solver}]" if names_its_solver else ""
            # Learners, or solvers, that have an option of the same name share its figure.
            owner = re.sub(r":\w+=.*", "", rest) + ":" if axis in Problem._fields else f"{axis}'s "
            yield owner + key, Point(value, replace(series, **names))  # type: ignore[arg-type]


def _numeric_options(setting: Setting) -> Iterator[tuple[str, float, str]]:
    """The key and value of each, with the spec less that option."""
    spec, defaults = setting.spec, dict(setting.options)
    for found in _NUMERIC_OPTION.finditer(spec):
        defaults.pop(found[1], None)
        yield found[1], float(found[2]), (spec[: found.start()] + spec[found.end() :]).rstrip(":,")
    # A saved spec omits a value that is the default, even where the user wrote it.
    yield from (
        (key, value, spec) for key, value in defaults.items() if type(value) in (int, float)
    )
