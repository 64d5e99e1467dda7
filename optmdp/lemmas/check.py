"""Run the trials of some lemmas on an MDP."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

from optmdp import defaults
from optmdp.errors import InputError, SolveError
from optmdp.lemmas.base import Bound, Lemma, Trial
from optmdp.lemmas.catalogue import EXPLICIT, LEMMAS, make_lemma
from optmdp.lemmas.data import make_source
from optmdp.lemmas.instance import Instance
from optmdp.lemmas.report import Report
from optmdp.lemmas.search.hunt import examine
from optmdp.lemmas.sides import sides_by_claim
from optmdp.lemmas.tally import Tally
from optmdp.lemmas.verdicts import Verdict
from optmdp.mdp import MDP, make_mdp
from optmdp.solvers import Backend, Solvers
from optmdp.specs import whole_number

MAX_TRIALS = 100_000
MAX_SEARCH = 10**7
SLOW_TRIAL, SEARCH_SECONDS = 0.01, 20  # a slower trial is searched for about this long a claim
FULLY_SEARCHED = 6  # a lemma with more claims divides the effort of this many among them


def verify(
    *lemmas: float | str | Lemma,
    mdp: str | Path | MDP = defaults.VERIFY_MDP,
    solver: str | Backend = "auto",
    trials: float | None = None,
    scale: float = 1.0,
    seed: int = 0,
    data: Any = "uniform",
    zeta: float | None = None,
    as_printed: bool = False,
    search: float | None = None,
) -> list[Report]:
    """Test each of `lemmas`, or all of the paper's, and return a report on each.

    Args:
        trials: By default, each lemma's own number. Trial i has the seed `seed + i`.
        scale: Multiplies every right side.
        data: For Lemmas 5, 6 and 9: a learner, whose run gives the transitions, or the user's own
            as rows (layer, state, action, next state), in an array or a .npy file.
        zeta: Take the MDP to meet Definition 3 with this zeta, instead of measuring it.
        as_printed: Judge by the printed statement even where it is known to need a correction.
        search: How many cases to try for each claim, after the trials, in a climb towards its worst
            ratio. By default, each lemma's own number; 0 turns the search off.
    """
    settings = mdp, solver, trials, scale, seed, data, zeta, as_printed, search
    return list(pending_reports(lemmas, *settings))


def pending_reports(
    lemmas: Sequence[float | str | Lemma],
    mdp: str | Path | MDP,
    solver: str | Backend,
    trials: float | None,
    scale: float,
    seed: int,
    data: Any,
    zeta: float | None,
    as_printed: bool,
    search: float | None,
) -> Iterator[Report]:
    """Refuse bad arguments of `verify` now, and test each lemma when its report is asked for."""
    specs = lemmas or tuple(LEMMAS)
    checks = [make_lemma(spec) for spec in specs]
    if not 0 <= scale < math.inf:
        raise InputError(f"scale is {scale}: give a finite number, at least 0")
    asked = None if trials is None else whole_number("trials", trials, 1, MAX_TRIALS)
    effort = None if search is None else whole_number("search", search, 0, MAX_SEARCH)
    seed = whole_number("seed", seed, 0, 2**62)
    models = list(dict.fromkeys(model for lemma in checks for model in lemma.models))
    pools = [Solvers(solver, models, accuracy=None) for _ in checks]
    instance = Instance.of(make_mdp(mdp), zeta)
    instance.data = make_source(data, instance)

    def report(spec: object, lemma: Lemma, solvers: Solvers) -> Report:
        started = perf_counter()
        count = int(min(asked or lemma.trials, lemma.most_trials(instance)))
        drawn = [Trial(instance, seed + i, solvers, scale) for i in range(count)]
        tallies, seconds = _tallies(lemma, drawn)
        search, notes = _affordable(lemma, seconds) if effort is None else (effort, [])
        met = sum(not tally.unmet for tally in tallies)
        share = min(1, FULLY_SEARCHED / max(1, met)) if lemma.effort is None else 1
        claims = [examine(lemma, drawn[0], tally, search, share) for tally in tallies]
        flags = {"mdp": mdp, "solver": _alone(lemma, solver), "data": data, "zeta": zeta}
        flags |= {"trials": count, "scale": scale, "seed": seed, "search": search}
        return Report(
            lemma=lemma.label,
            mdp=instance.mdp.name,
            claims=claims,
            trials=len({reading.seed for tally in tallies for reading in tally.readings}),
            policies=sum(trial.policies for trial in drawn),
            functions=sum(trial.functions for trial in drawn),
            failure_probability=lemma.failure_probability(instance),
            scale=scale,
            seed=seed,
            as_printed=as_printed,
            caveat=lemma.caveat,
            solved=solvers.usage(),
            notes=notes + solvers.notes(),
            seconds=perf_counter() - started,
            command=_command(spec, flags, as_printed),
        )

    return map(report, specs, checks, pools)


def assert_holds(*lemmas: float | str | Lemma, **options: Any) -> list[Report]:
    """`verify` for a test: raises `AssertionError` unless every verdict is `holds`.

    By default it tests each of the paper's statements that has an explicit constant.
    """
    __tracebackhide__ = True
    reports = verify(*(lemmas or EXPLICIT), **options)
    if others := [report for report in reports if report.verdict is not Verdict.HOLDS]:
        raise AssertionError("\n".join(map(repr, others)))
    return reports


def _tallies(lemma: Lemma, trials: list[Trial]) -> tuple[list[Tally], float]:
    """Each claim's plain trials, and the processor time of the quickest."""
    unmet, seconds = "; ".join(lemma.premises(trials[0].instance)), math.inf
    tallies: dict[str, Tally] = {}
    for trial in trials:
        bounds, stuck, started = [], False, process_time()
        try:
            for bound in lemma.trial(trial):
                bounds.append(replace(bound, unmet=unmet) if unmet else bound)
        except SolveError as error:  # says nothing about the lemma, either way
            bounds.append(Bound(str(error), math.nan, 0.0, unmet=unmet, auxiliary=True))
            stuck = True
        seconds = min(seconds, process_time() - started)
        for claim, sides in sides_by_claim(bounds, trial.scale).items():
            tally = tallies.get(claim)
            tallies[claim] = tally.add(trial.seed, sides) if tally else Tally(trial.seed, sides)
        if stuck:
            break
    return [tally.read() for tally in tallies.values()], seconds


def _affordable(lemma: Lemma, seconds: float) -> tuple[int | None, list[str]]:
    """The effort for a slow lemma that names none: a power of 4, so that it rarely varies."""
    if lemma.effort is not None or seconds < SLOW_TRIAL:
        return None, []
    effort = 4 ** int(math.log(max(16, SEARCH_SECONDS / seconds), 4))
    return effort, [f"a trial is slow, so the search had {effort} cases a claim: see --search"]


def _alone(lemma: Lemma, solver: str | Backend) -> str | Backend:
    """The solver to replay one lemma with: `auto`, if this one served only the others."""
    try:
        Solvers(solver, lemma.models)
    except InputError:
        return "auto"
    return solver


def _command(spec: object, flags: dict[str, Any], as_printed: bool) -> str | None:
    given = {flag: value for flag, value in flags.items() if value is not None}
    if not all(isinstance(value, str | Path | int | float) for value in (spec, *given.values())):
        return None
    words = [word for flag, value in given.items() for word in (f"--{flag}", str(value))]
    return shlex.join(["optmdp", "verify", str(spec), *words, *["--as-printed"] * as_printed])
