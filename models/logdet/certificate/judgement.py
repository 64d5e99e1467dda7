"""Which bound judges which program, and how a broken constraint counts."""

from collections.abc import Callable
from functools import partial
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.models.logdet.certificate.leverages import measure
from optmdp.models.logdet.certificate.prices import Region, violations
from optmdp.models.logdet.certificate.tangents import tangent_bound
from optmdp.models.logdet.kernels.span import Span
from optmdp.models.logdet.statement import Statement

VIOLATION_WEIGHT = 100  # so that even `low` accuracy keeps a constraint to within 1e-4


class Judgement(NamedTuple):
    """Of n answers."""

    gaps: Floats  # (n,)
    values: Floats  # (n,): of the program's objective
    violations: Floats | None = None  # (n,), where there may be constraints
    prices: Callable[[], list[Floats]] = list  # of each part of the linear constraints, (n, m)

    def suspect(self) -> int | None:
        """A problem that may be infeasible: its answer breaks a constraint, or is far off."""
        if self.violations is None:
            return None
        doubts = np.maximum(VIOLATION_WEIGHT * self.violations / 1e-9, self.gaps)
        return int(doubts.argmax()) if doubts.max() > 1 else None


class Disproof(NamedTuple):
    cause: str
    multipliers: Floats | None  # of the linear constraints, if the proof needs no others


def judge(
    span: Span, costs: Floats, statement: Statement, p: Floats, which: slice = slice(None)
) -> Judgement:
    """Of the answers p to the problems `which`."""
    if statement.plain:
        gaps, log_dets, _ = measure(span, costs, p, which)
        return Judgement(gaps, np.vecdot(costs[which], p) - log_dets)

    region = Region.of(statement.limits, span.available, which)
    broken = violations(p, *region)
    valid = (broken < inf)[:, None]
    p = np.where(valid, p, region.available)  # a stand-in for what is no distribution
    p /= p.sum(axis=1, keepdims=True)
    prices: Callable[[], list[Floats]]
    if (tape := statement.tape) is None:
        relaxed = _relaxations(span, costs, statement, p, which)
        values, own = np.array([relaxation.at_answer() for relaxation in relaxed]).T
        bounds, priced = zip(*(relaxation.lower_bound() for relaxation in relaxed), strict=True)
        gaps, broken = abs(values - bounds), np.maximum(broken, own)
        prices = partial(list, map(np.array, zip(*priced, strict=True)))
    else:
        values, slopes = np.vecdot(costs[which], p), costs[which]
        if weight := tape.log_det_weight:
            _, log_dets, leverages = measure(span, costs, p, which)
            values, slopes = values - weight * log_dets, slopes - weight * leverages
        gaps, values, multipliers = tangent_bound(tape, values, slopes, p, region)
        prices = partial(statement.limits.as_given, multipliers)
    gaps = np.maximum(gaps, VIOLATION_WEIGHT * broken)
    gaps[~(np.isfinite(values) & (gaps < inf))] = inf
    return Judgement(gaps, np.where(valid[:, 0], values, nan), broken, prices)


def disprove(span: Span, statement: Statement, s: int) -> Disproof | None:
    """Why problem s has no solution, or None without a proof."""
    real, tape = span.available[s], statement.tape
    if statement.limits.parts:
        from optmdp.models.logdet.certificate.infeasibility import excluded

        unused, multipliers = excluded(statement.limits.parts, s, real)
        if unused.all():
            return Disproof("no distribution meets its constraints", multipliers)
        left = span.coordinates(s)[:, real][:, ~unused]
        if (
            unused.any()
            and tape
            and tape.log_det_weight
            and np.linalg.matrix_rank(left) < len(left)
        ):
            return Disproof("its constraints leave too few points to span the rest", multipliers)
    if tape is None:
        uniform, no_costs = real[None] / real.sum(), np.zeros(span.available.shape)
        (relaxation,) = _relaxations(span, no_costs, statement, uniform, slice(s, s + 1))
        if relaxation.lower_bound()[0] == inf:
            return Disproof("no distribution meets its constraints", None)
    return None


def _relaxations(
    span: Span, costs: Floats, statement: Statement, p: Floats, which: slice
) -> list[Any]:
    from optmdp.models.logdet.certificate.conic_dual import Relaxation

    assert statement.variant is not None
    _, log_dets, leverages = measure(span, costs, p, which)
    return [
        Relaxation(
            statement.variant,
            costs[s],
            span.available[s],
            [rows.take(s) for rows in statement.given.values()],
            *tangent,
        )
        for s, *tangent in zip(range(len(costs))[which], p, log_dets, leverages, strict=True)
    ]
