"""Run the trials of some lemmas on an MDP."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from optmdp import defaults
from optmdp.errors import InputError, SolveError
from optmdp.lemmas.base import Bound, Lemma, Trial
from optmdp.lemmas.catalogue import LEMMAS, make_lemma
from optmdp.lemmas.data import make_source
from optmdp.lemmas.instance import Instance
from optmdp.lemmas.report import Report
from optmdp.lemmas.verdicts import Reading, Verdict, judge, read
from optmdp.mdp import MDP, make_mdp
from optmdp.solvers import Backend, Solvers
from optmdp.specs import whole_number

MAX_TRIALS = 100_000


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
) -> list[Report]:
    """Test each of `lemmas`, or all of the paper's, and return a report on each.

    Args:
        trials: By default, each lemma's own number. Trial i has the seed `seed + i`.
        scale: Multiplies every right side.
        data: For Lemmas 5, 6 and 9: a learner, whose run gives the transitions, or the user's own
            as rows (layer, state, action, next state), in an array or a .npy file.
        zeta: Take the MDP to meet Definition 3 with this zeta, instead of measuring it.
        as_printed: Judge by the printed statement even where it is known to need a correction.
    """
    return list(pending_reports(lemmas, mdp, solver, trials, scale, seed, data, zeta, as_printed))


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
) -> Iterator[Report]:
    """Refuse bad arguments of `verify` now, and test each lemma when its report is asked for."""
    specs = lemmas or tuple(LEMMAS)
    checks = [make_lemma(spec) for spec in specs]
    if not 0 <= scale < math.inf:
        raise InputError(f"scale is {scale}: give a finite number, at least 0")
    asked = None if trials is None else whole_number("trials", trials, 1, MAX_TRIALS)
    seed = whole_number("seed", seed, 0, 2**62)
    models = list(dict.fromkeys(model for lemma in checks for model in lemma.models))
    pools = [Solvers(solver, models, accuracy=None) for _ in checks]
    instance = Instance.of(make_mdp(mdp), zeta)
    instance.data = make_source(data, instance)

    def report(spec: object, lemma: Lemma, solvers: Solvers) -> Report:
        started = perf_counter()
        count = int(min(asked or lemma.trials, lemma.most_trials(instance)))
        drawn = [Trial(instance, seed + i, solvers, scale) for i in range(count)]
        allowed = lemma.failure_probability(instance)
        readings = _run(lemma, drawn, "; ".join(lemma.premises(instance)))
        flags = {"mdp": mdp, "solver": _alone(lemma, solver), "data": data, "zeta": zeta}
        flags |= {"trials": count, "scale": scale, "seed": seed}
        return Report(
            lemma=lemma.label,
            mdp=instance.mdp.name,
            claims=[judge(claim, found, allowed) for claim, found in readings.items()],
            trials=len({one.seed for found in readings.values() for one in found}),
            policies=sum(trial.policies for trial in drawn),
            functions=sum(trial.functions for trial in drawn),
            failure_probability=allowed,
            scale=scale,
            seed=seed,
            as_printed=as_printed,
            caveat=lemma.caveat,
            solved=solvers.usage(),
            seconds=perf_counter() - started,
            command=_command(spec, flags, as_printed),
        )

    return map(report, specs, checks, pools)


def assert_holds(*lemmas: float | str | Lemma, **options: Any) -> list[Report]:
    """`verify` for a test: raises `AssertionError` unless every verdict is `holds`."""
    __tracebackhide__ = True
    reports = verify(*lemmas, **options)
    if others := [report for report in reports if report.verdict is not Verdict.HOLDS]:
        raise AssertionError("\n".join(map(repr, others)))
    return reports


def _run(lemma: Lemma, trials: Sequence[Trial], unmet: str) -> dict[str, list[Reading]]:
    readings = defaultdict(list)
    for trial in trials:
        try:
            for bound in lemma.trial(trial):
                reading = read(bound, trial.seed, trial.scale)
                readings[bound.claim].append(reading._replace(unmet=unmet or bound.unmet))
        except SolveError as error:  # says nothing about the lemma, either way
            unknown = Bound(str(error), math.nan, 0.0, unmet=unmet)
            readings[unknown.claim].append(read(unknown, trial.seed, trial.scale))
            break
    return readings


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
