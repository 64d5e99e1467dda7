"""From a claim's trials to its verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from optmdp.lemmas.sides import NO_CONSTANT
from optmdp.lemmas.tally import Tally, Worst, worse

CONFIDENCE = 0.99  # of the two-sided interval on a failure rate


class Verdict(StrEnum):
    """In order of precedence: a lemma has the first verdict that one of its claims has."""

    VIOLATED = "violated"
    UNDECIDED = "undecided"
    HOLDS = "holds"
    VACUOUS = "vacuous"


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
    plain_ratio: float | None  # the same, before the search
    trials: int
    failures: int  # trials that failed beyond the certified error and rounding
    failure_interval: tuple[float, float]
    comparisons: int
    erratum: str
    auxiliary: bool
    evidence: bool  # false if it would hold with its right side at 0
    worst_case: dict[str, Any] | None = field(repr=False)  # attains the ratio
    counterexample: dict[str, Any] | None = field(repr=False)
    searched: int = 0  # cases
    unsteered: tuple[str, ...] = ()  # the draws that stayed random in the search

    def remarks(self) -> Iterator[str]:
        """What a reader needs beside the verdict and the ratio."""
        if self.reason:
            yield self.reason
        if not self.evidence and self.verdict is Verdict.HOLDS:
            yield "it is no evidence: the left side was never positive, so any bound would hold"
        if self.unsteered:
            yield f"the search left these draws random: {', '.join(self.unsteered)}"


def judge(tally: Tally, allowed: float, real: list[int]) -> Finding:
    """The verdict on a claim that may fail in a share `allowed` of trials.

    `real` has the seeds of the trials that fail by more than rounding could explain.
    """
    readings, trials = tally.readings, len(tally.readings)
    unproved = len({reading.seed for reading in readings if not reading.passes} | {*real})
    interval = failure_interval(len(real), trials)
    count = f"fails in {len(real)} of {trials} trials"
    evidence = tally.yardstick.identity or not all(reading.idle for reading in readings)

    if tally.unmet == NO_CONSTANT:
        verdict, reason = Verdict.VACUOUS, NO_CONSTANT
    elif tally.unmet:
        verdict, reason = Verdict.VACUOUS, f"a premise is not met: {tally.unmet}"
    elif interval[0] > allowed:
        verdict, reason = Verdict.VIOLATED, count
    elif unproved > allowed * trials:
        verdict, reason = Verdict.UNDECIDED, f"{unproved} of {trials} trials are left open"
        if real:
            reason = f"{count}, which a failure probability of {allowed:.2g} could explain"
        elif noisy := sum(reading.excess is not None for reading in readings):
            reason = f"rounding could explain the excess in {noisy} of {trials} trials"
    elif not any(reading.bites for reading in readings):
        verdict, reason = Verdict.VACUOUS, "the bound is above the trivial one"
    else:
        verdict, reason = Verdict.HOLDS, ""

    example, worst = None, tally.worst
    if verdict is Verdict.VIOLATED:
        (excess,) = (r.excess for r in readings if r.seed == real[0] and r.excess)
        example = {"seed": real[0], **tally.failed[real[0]].entry(excess.entry)}
        worst = worse(worst, Worst.of(real[0], tally.failed[real[0]], tally.yardstick, real=True))
    ratio, case = worst or (None, None)
    return Finding(
        claim=tally.first.claim,
        verdict=verdict,
        reason=reason,
        ratio=ratio,
        plain_ratio=ratio,
        trials=trials,
        failures=len(real),
        failure_interval=interval,
        comparisons=sum(reading.comparisons for reading in readings),
        erratum=tally.first.erratum,
        auxiliary=tally.first.auxiliary,
        evidence=evidence,
        worst_case=case,
        counterexample=example,
    )
