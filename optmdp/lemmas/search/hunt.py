"""The finding on one claim: its plain failures told from rounding, and then the search."""

from dataclasses import replace
from typing import Any

import numpy as np

from optmdp.lemmas.base import Lemma, Trial
from optmdp.lemmas.search import moves
from optmdp.lemmas.search.cases import Case, Cases
from optmdp.lemmas.search.climb import Climb
from optmdp.lemmas.search.generator import Kind, Tape
from optmdp.lemmas.search.rounding import MILD, is_real, is_steady, mildest
from optmdp.lemmas.sides import ROUNDING
from optmdp.lemmas.tally import Tally, Worst
from optmdp.lemmas.verdicts import Finding, Verdict, judge

EFFORT = 6000  # cases for a claim, by default
SOLVING_EFFORT = 400  # if the lemma solves models
CHEAP = 100  # a trial that calls the generator more often gets less effort
STARTS = 8
SAMPLE = 500  # this many draws, in an order that does not matter, are a Monte Carlo sample
SMALL_SAMPLE = 100  # this many may be one, or may be what a claim says "for all" of
BLIND = 1e-4  # the rounding assumed of sides that no continuous draw moves
FRESH = 2**40  # added to a seed, for chance that the search has not seen


def examine(lemma: Lemma, trial: Trial, tally: Tally, effort: int | None, share: float) -> Finding:
    """`trial` is the first plain one. `share` of the effort goes to this claim."""
    allowed = lemma.failure_probability(trial.instance)
    cases = Cases(lemma, trial, tally.first.claim, tally.yardstick)
    finding = judge(tally, allowed, _real_failures(cases, tally, allowed, {}))
    effort = lemma.effort if effort is None else effort
    if effort == 0 or tally.unmet or tally.first.auxiliary:
        return finding

    hunted = replace(cases, streams=("design",) if allowed else cases.streams, tried=0)
    seeds = [reading.seed for reading in sorted(tally.readings, key=lambda r: -r.score)[:STARTS]]
    first = hunted.run(seeds[0], {})
    if samples := _samples(hunted, first, SAMPLE):
        hunted.samples = samples
        first = hunted.run(first.seed, {})
    unsteered = ["all of trial.rng, as the claim may fail"] * bool(allowed)
    unsteered += sorted(first.playback.unsteered)
    if not (first.tape or unsteered) and len({reading.score for reading in tally.readings}) > 1:
        unsteered = ["all, as none came from trial.rng or trial.design"]
    finding = replace(finding, unsteered=tuple(unsteered))
    if not first.tape:
        return finding

    if effort is None:
        effort = SOLVING_EFFORT if lemma.models else EFFORT
        effort = max(100, int(effort * min(1, CHEAP / first.playback.work)))
    climb = Climb(hunted, max(1, int(share * effort)), np.random.default_rng([trial.seed, 6]))
    climb.search([first, *(hunted.run(seed, {}) for seed in seeds[1:])])
    finding = replace(finding, searched=hunted.tried)
    if not climb.records:
        return finding
    if allowed:
        return _with_fresh_chance(finding, cases, climb.records[-1].tape, allowed)
    found = _with_positive_sides(_with_search(finding, climb), climb, seeds)
    if found.verdict is not finding.verdict and _samples(hunted, first, SMALL_SAMPLE):
        advice = "if its many draws are a Monte Carlo sample, take them from trial.chance"
        return replace(found, reason=f"{found.reason}; {advice}")
    return found


def _real_failures(cases: Cases, tally: Tally, allowed: float, design: Tape) -> list[int]:
    """The failing trials, less those that rounding could explain. The first is known to be real."""
    failing = {reading.seed: reading.excess for reading in tally.readings if reading.excess}
    if tally.unmet:
        return [] if tally.first.rate else list(failing)
    blind = BLIND * (len(failing) < len(tally.readings))
    real: list[int] = []
    for tried, (seed, sides) in enumerate(tally.failed.items(), start=1):
        again = cases.run(seed, design)
        # A trial that does not repeat with its seed cannot be nudged.
        repeats = _same(again, sides.left)
        if is_real(cases, again, blind) if repeats else failing[seed].share > blind:
            real.append(seed)
        # One failure settles a sure claim. Where the first two are real, rounding is not the cause.
        if (real and not allowed) or len(real) == tried == 2:
            return real + list(failing)[tried:]
    return real


def _same(case: Case, left: Any) -> bool:
    if case.sides is None or case.sides.left.shape != left.shape:
        return False
    return np.allclose(case.sides.left, left, rtol=1e-6, atol=0, equal_nan=True)


def _samples(cases: Cases, case: Case, least: int) -> dict[Kind, int]:
    """The long draws of `trial.rng`, if the claim does not notice their order.

    Their mean then stands for an expectation, and steering them would refute true claims.
    """
    tape, samples = case.tape, {}
    for block in moves.blocks(case.tape):
        z = block.read(tape)
        if block.kind.stream == "rng" and max(z.shape) >= least:
            order = np.random.default_rng(0).permutation(max(z.shape))
            tape = block.written(tape, z.take(order, np.argmax(z.shape)))
            samples[block.kind] = least if np.argmax(z.shape) else 0
    if samples and case.sides and _same(cases.run(case.seed, tape), case.sides.left):
        return samples
    return {}


def _with_search(finding: Finding, climb: Climb) -> Finding:
    """Take in the worst stable ratio, and the mildest clear violation if there is one."""
    cases = climb.cases
    if finding.verdict is not Verdict.VIOLATED and (found := _counterexample(climb)):
        assert found.sides
        assert found.excess
        example = {"seed": found.seed, **found.sides.entry(found.excess.entry)}
        example["draws"] = found.draws()
        reason = "the search found a counterexample"
        finding = replace(finding, verdict=Verdict.VIOLATED, reason=reason, counterexample=example)
        finding = _with_worst(replace(finding, failures=1), found)

    violated = finding.verdict is Verdict.VIOLATED
    for record in _thinned(climb.records[::-1]):
        case = _without_luck(cases, record)
        if case.sides is None:
            continue
        if (
            case.score > 1 + ROUNDING
            or (case.sides.most > case.yardstick.allowed(case.sides)).any()
        ):
            if violated and is_real(cases, case, BLIND):
                return _with_worst(finding, case)
        elif is_steady(cases, case, 1e-5):
            return _with_worst(finding, case)
    return finding


def _with_positive_sides(finding: Finding, climb: Climb, seeds: list[int]) -> Finding:
    """Climb again if the first ended where the right side is negative, which gives no ratio."""
    top = climb.records[-1]
    if finding.verdict is Verdict.VIOLATED or finding.ratio is None or top.sides is None:
        return finding
    if top.sides.right[top.yardstick.scores(top.sides).argmax()] >= 0:
        return finding
    cases = replace(climb.cases, positive=True)
    again = Climb(cases, climb.effort, climb.rng)
    again.search([cases.run(seed, {}) for seed in seeds])
    return _with_search(replace(finding, searched=cases.tried), again)


def _counterexample(climb: Climb) -> Case | None:
    def mildness(case: Case) -> tuple[bool, float]:
        share = case.excess.share if case.excess else 0
        return (False, share) if share >= MILD / 10 else (True, -share)

    cases = climb.cases
    for case in _thinned(sorted(climb.violations.values(), key=mildness)) + climb.records[-1:]:
        if case.sides and case.yardstick.shows(case.sides) and is_real(cases, case, BLIND):
            mild = case if cases.samples else mildest(cases, case)
            if is_real(cases, _without_luck(cases, mild), BLIND):
                return mild
    return None


def _without_luck(cases: Cases, case: Case) -> Case:
    """The same steered draws on the least favourable of some new samples."""
    others = (cases.run(case.seed + FRESH + i, case.tape) for i in range(8 * bool(cases.samples)))
    return min([case, *others], key=lambda one: one.score)


def _thinned(cases: list[Case]) -> list[Case]:
    """The first few, and ever fewer of the rest."""
    return [cases[i] for i in sorted({int(1.3**k) - 1 for k in range(40)}) if i < len(cases)]


def _with_worst(finding: Finding, case: Case) -> Finding:
    assert case.sides
    return _taking(finding, Worst.of(case.seed, case.sides, case.yardstick, real=True), case)


def _taking(finding: Finding, found: Worst | None, drawn: Case) -> Finding:
    if found is None or (finding.ratio is not None and found.ratio <= finding.ratio):
        return finding
    case, evidence = found.case | {"draws": drawn.draws()}, finding.evidence or found.ratio > 0
    return replace(finding, ratio=found.ratio, worst_case=case, evidence=evidence)


def _with_fresh_chance(finding: Finding, cases: Cases, design: Tape, allowed: float) -> Finding:
    """Judge the instance that the search chose on new trials, since it was fitted to the old."""
    fixed, tally = replace(cases, streams=("design",)), None
    for i in range(finding.trials):
        if (case := fixed.run(cases.template.seed + FRESH + i, design)).sides:
            tally = tally.add(case.seed, case.sides) if tally else Tally(case.seed, case.sides)
    if tally is None:
        return finding
    there = judge(tally.read(), allowed, _real_failures(cases, tally, allowed, design))
    finding = _taking(finding, tally.worst, case)
    order = list(Verdict).index
    if not there.failures or order(there.verdict) >= order(finding.verdict):
        return finding
    return replace(
        finding,
        verdict=there.verdict,
        reason=f"on the instance that the search chose, it {there.reason}",
        failures=there.failures,
        failure_interval=there.failure_interval,
        counterexample=there.counterexample and there.counterexample | {"draws": case.draws()},
    )
