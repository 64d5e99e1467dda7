"""The values that an option may take in a search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from optmdp.errors import InputError, unknown
from optmdp.learners import Learner
from optmdp.specs import multiple

_FORMS = "give [low, high], a list of choices, or { low = ..., high = ..., log = true }"


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool
    whole: bool
    relative: bool  # its values are multiples of the preset's

    @property
    def ends(self) -> Sequence[Any]:
        return self.low, self.high

    def distribution(self) -> Any:
        from optuna.distributions import FloatDistribution, IntDistribution

        if self.whole:
            return IntDistribution(int(self.low), int(self.high), self.log)
        return FloatDistribution(self.low, self.high, self.log)

    def nearest(self, default: Any) -> float | None:
        """The point that stands for an option's default, if that is known."""
        value = 1.0 if self.relative else default
        if not isinstance(value, int | float):
            return None
        value = min(max(value, self.low), self.high)
        return int(value) if self.whole else float(value)

    def text(self, value: float) -> str:
        """Rounded to a thousandth of the scale, so that specs stay short."""
        if self.whole:
            return str(int(value))
        size = value if self.log else self.high - self.low
        rounded = min(max(round(value, 2 - math.floor(math.log10(size))), self.low), self.high)
        return f"{rounded:.12g}{'x' if self.relative else ''}"


@dataclass(frozen=True)
class Choices:
    ends: Sequence[Any]  # all of them

    def distribution(self) -> Any:
        from optuna.distributions import CategoricalDistribution

        return CategoricalDistribution(self.ends)

    def nearest(self, default: Any) -> Any:
        return default if default in self.ends else None

    def text(self, value: Any) -> Any:
        return value


Range = Interval | Choices


def read_range(learner: Learner, option: str, given: Any) -> Range:
    """A range as a file or a class gives it."""
    fields = type(learner).model_fields
    if option not in fields:
        raise unknown("option", option, fields)
    keys = set(given) if isinstance(given, Mapping) else set()
    if keys == {"choices"}:
        return _choices(option, given["choices"])
    if {"low", "high"} <= keys <= {"low", "high", "log"}:
        ends, log = [given["low"], given["high"]], given.get("log")
    elif isinstance(given, list | tuple) and len(given) == 2 and any(map(_is_end, given)):
        ends, log = list(given), None
    else:
        return _choices(option, given)

    relative = isinstance(ends[0], str)
    if not all(_is_end(end) and isinstance(end, str) == relative for end in ends):
        raise InputError(f'{option} has the ends {ends}: give two numbers, or ["0.1x", "10x"]')
    low, high = (multiple(end) or end for end in ends)
    if not -math.inf < low < high < math.inf or not isinstance(log, bool | None):
        raise InputError(f"{option} has the range {given}: {_FORMS}, with low below high")
    if log and low <= 0:
        raise InputError(f"{option} starts at {low}, which no log scale has: start above 0")
    kinds = {fields[option].annotation, *get_args(fields[option].annotation)}
    kinds |= {inner for kind in kinds for inner in get_args(kind)[:1]}  # as in PositiveInt | None
    whole = int in kinds and float not in kinds and not relative
    log = low > 0 and (relative or high >= 10 * low) if log is None else log
    return Interval(low, high, log, whole, relative)


def _is_end(value: Any) -> bool:
    return type(value) in (int, float) or multiple(value) is not None


def _choices(option: str, given: Any) -> Choices:
    plain = isinstance(given, list | tuple) and all(isinstance(x, str | int | float) for x in given)
    if not (plain and given):
        raise InputError(f"{option} has the range {given!r}: {_FORMS}")
    return Choices(tuple(given))
