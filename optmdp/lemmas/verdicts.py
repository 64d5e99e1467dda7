"""From bounds to verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from optmdp.lemmas.base import Bound

ROUNDING = 1e-9  # relative to the larger of 1 and the right side
CONFIDENCE = 0.99  # of the two-sided interval on a failure rate


class Verdict(StrEnum):
    """In order of precedence: a lemma has the first verdict that one of its claims has."""

    VIOLATED = "violated"
    UNDECIDED = "undecided"
    HOLDS = "holds"
    VACUOUS = "vacuous"


class Reading(NamedTuple):
    """What one bound came to in one trial."""

    seed: int
    fails: bool  # beyond the certified error
    passes: bool  # likewise
    bites: bool  # some right side is below the trivial one
    ratio: float
    comparisons: int
    unmet: str
    erratum: str
    worst: dict[str, Any]  # the entry with the least margin, and its witness if it fails


def read(bound: Bound, seed: int, scale: float) -> Reading:
    least, most = (bound.left if end is None else end for end in (bound.least, bound.most))
    sides = (np.asarray(x, float) for x in (bound.left, least, most, bound.right, bound.trivial))
    left, least, most, right, trivial = np.broadcast_arrays(*sides)
    right = scale * right
    allowed = right + ROUNDING * np.maximum(1, np.abs(right))
    ratios = left[right > 0] / right[right > 0]
    worst: dict[str, Any] = {}
    if fails := bool((least > allowed).any()):
        index = np.unravel_index(np.nanargmax(least - allowed), left.shape)
        worst = {"seed": seed, "index": [int(i) for i in index], "witness": dict(bound.witness)}
        worst |= {"left": left[index].item(), "right": right[index].item()}
    return Reading(
        seed=seed,
        fails=fails,
        passes=bool((most <= allowed).all()),
        bites=bool((right < trivial).any()),
        ratio=float(np.fmax.reduce(ratios, initial=np.nan)),
        comparisons=left.size,
        unmet=bound.unmet,
        erratum=bound.erratum,
        worst=worst,
    )


def failure_interval(failures: int, trials: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) interval for a failure rate."""
    tail = (1 - CONFIDENCE) / 2
    if not failures:
        return 0.0, 1 - tail ** (1 / trials)
    from scipy.special import betaincinv

    passes = trials - failures
    upper = betaincinv(failures + 1, passes, 1 - tail) if passes else 1.0
    return float(betaincinv(failures, passes + 1, tail)), float(upper)


@dataclass(frozen=True)
class Finding:
    """The verdict on one claim of a lemma."""

    claim: str
    verdict: Verdict
    reason: str
    ratio: float | None  # the worst of left / right; an identity has none
    trials: int
    failures: int  # trials that failed beyond the certified error
    failure_interval: tuple[float, float]
    comparisons: int
    erratum: str
    counterexample: dict[str, Any] | None = field(repr=False)


def judge(claim: str, readings: Sequence[Reading], allowed: float) -> Finding:
    """The verdict on a claim that may fail in a share `allowed` of trials."""
    judged = [reading for reading in readings if not reading.unmet] or readings
    trials = len({reading.seed for reading in judged})
    failures = len({reading.seed for reading in judged if reading.fails})
    unproved = len({reading.seed for reading in judged if not reading.passes})
    interval = failure_interval(failures, trials)
    tally = f"fails in {failures} of {trials} trials"

    if judged[0].unmet:
        verdict, reason = Verdict.VACUOUS, f"a premise is not met: {judged[0].unmet}"
    elif interval[0] > allowed:
        verdict, reason = Verdict.VIOLATED, tally
    elif unproved > allowed * trials:
        verdict, reason = Verdict.UNDECIDED, f"{unproved} of {trials} trials are left open"
        if failures:
            reason = f"{tally}, which a failure probability of {allowed:.2g} could explain"
    elif not any(reading.bites for reading in judged):
        verdict, reason = Verdict.VACUOUS, "the bound is above the trivial one"
    else:
        verdict, reason = Verdict.HOLDS, ""

    ratios = [reading.ratio for reading in judged if not np.isnan(reading.ratio)]
    example = next((reading.worst for reading in judged if reading.fails), None)
    return Finding(
        claim=claim,
        verdict=verdict,
        reason=reason,
        ratio=max(ratios, default=None),
        trials=trials,
        failures=failures,
        failure_interval=interval,
        comparisons=sum(reading.comparisons for reading in judged),
        erratum=judged[0].erratum,
        counterexample=example if verdict is Verdict.VIOLATED else None,
    )
