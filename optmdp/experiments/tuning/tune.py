"""`optmdp.tune`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from optmdp.errors import InputError, OptmdpError
from optmdp.experiments.plan.grid import Entry, read_experiment, to_toml
from optmdp.experiments.plan.jobs import check, plan
from optmdp.experiments.plan.settings import resolve
from optmdp.experiments.runner import Runner, Watcher, running
from optmdp.experiments.store.outputs import Outputs
from optmdp.experiments.store.records import Record
from optmdp.experiments.store.results import Results
from optmdp.experiments.tuning.contenders import (
    Contender,
    Setup,
    check_held_out,
    contenders,
    read_setup,
    with_learners,
)

RANDOM_TRIALS = 6  # before the sampler starts to follow its model


class Attempt(NamedTuple):
    """One trial of one learner. The first is the learner as the file gives it."""

    learner: str
    trial: int
    spec: str
    score: float  # the mean of dynamic regret over the uniform policy's; infinite if it failed
    error: str | None


@dataclass(frozen=True)
class Tuning:
    attempts: list[Attempt]
    winners: dict[str, Attempt]  # by learner
    file: Path  # the winners, as an experiment
    results: Results  # of the winners on the test instances


def tune(
    file: str | Path,
    *,
    trials: int | None = None,
    feedback: Any = None,
    episodes: Any = None,
    seeds: Any = None,
    out: str | Path | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    progress: Callable[[float], object] = lambda _: None,
    watcher: Watcher | None = None,
) -> Tuning:
    """Give each learner of an experiment file the same number of trials, and test the winners.

    The file's own instances are the test, and its `[tune]` table names those to tune on.

    Args:
        trials, feedback, episodes, seeds: Replace the file's. `seeds` is the test's alone.
        out, jobs, cluster: As for `run_experiment`. The trials' runs are kept in `out`/tuning.
        progress: Is called with the share of the trials done so far.
        watcher: Is told how the test goes.
    """
    if find_spec("optuna") is None:
        raise InputError("tuning needs Optuna: install optmdp with the extra [tune]")
    flags = {"feedback": feedback, "episodes": episodes, "seeds": seeds}
    given = {key: value for key, value in flags.items() if value is not None}
    test = read_experiment(file, given)
    try:
        setup = read_setup(test, trials, forced=given.keys() - {"seeds"})
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    outputs = Outputs(out or test.out or "")
    with running([*test.entries, *setup.instances.entries], jobs, cluster) as runner:
        check(plan(test))
        check_held_out(setup, test)
        field = contenders(setup)
        if not any(contender.ranges for contender in field):
            raise InputError(f"{file} has nothing to tune: add [tune.ranges.LEARNER]")
        attempts = list(_search(field, setup, runner, outputs.folder / "tuning", progress))
        outputs.write_csv("trials.csv", Attempt._fields, attempts)

        winners = {each.name: _best(each.name, attempts) for each in field}
        entries = {c: replace(c.entries[0], spec=winners[c.name].spec, label=c.name) for c in field}
        tuned = with_learners(test, entries)
        note = f"The winners of optmdp tune {Path(file).name}, from {setup.trials} trials each."
        written = outputs.write("tuned.toml", to_toml(tuned, outputs.folder, note).encode())
        results = runner.run(tuned, outputs.folder, watcher or Watcher())
    return Tuning(attempts, winners, written, results)


def _search(
    field: Sequence[Contender],
    setup: Setup,
    runner: Runner,
    folder: Path,
    progress: Callable[[float], object],
) -> Iterator[Attempt]:
    """A trial of every learner at a time. Samplers are seeded, so a repeat finds its runs saved."""
    samplers = {contender: _Sampler(contender) for contender in field}
    for trial in range(setup.trials):
        asked = {c: samplers[c].ask() for c in field if c.ranges or trial == 0}
        specs, errors = {}, {}
        for contender, entry in asked.items():
            try:
                specs[contender] = resolve(entry).setting.spec
            except InputError as error:  # values that are each in range may not go together
                errors[contender] = str(error)
        valid = with_learners(setup.instances, {contender: asked[contender] for contender in specs})
        results = runner.run(valid, folder, _Silent(), checked=trial == 0)
        for contender, entry in asked.items():
            own = [run for run in results if run.settings["learner"].spec == specs.get(contender)]
            failure = next((run.error for run in own if run.error), errors.get(contender))
            samplers[contender].tell(score := math.inf if failure else _score(own))
            yield Attempt(contender.name, trial, entry.spec, score, failure)
        progress((trial + 1) / setup.trials)


def _score(records: Sequence[Record]) -> float:
    """The dynamic ratio is never negative, and ranks learners on the same losses as regret does."""
    ratios = [record.result.dynamic_ratio for record in records if record.result]
    if all(map(math.isnan, ratios)):
        raise InputError("every policy is optimal on the tuning instances: give [tune] others")
    return fmean(ratio for ratio in ratios if not math.isnan(ratio))


def _best(learner: str, attempts: Sequence[Attempt]) -> Attempt:
    best = min((each for each in attempts if each.learner == learner), key=lambda each: each.score)
    if best.error:
        raise OptmdpError(f"every trial of {learner} failed, the first with {best.error}")
    return best


class _Silent(Watcher):
    def finished(self, record: Record) -> None:
        """A failed trial is a row of the trials' table."""


class _Sampler:
    """Optuna's tree-structured Parzen estimator, after a first trial at the defaults."""

    def __init__(self, contender: Contender) -> None:
        import optuna

        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=RANDOM_TRIALS)
        self._study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        self._contender, self._asked = contender, 0
        self._spaces = {option: each.distribution() for option, each in contender.ranges.items()}

    def ask(self) -> Entry:
        self._asked += 1
        if self._asked == 1:
            return self._contender.entry({})
        self._trial, ranges = self._study.ask(self._spaces), self._contender.ranges
        values = self._trial.params.items()
        return self._contender.entry({option: ranges[option].text(v) for option, v in values})

    def tell(self, score: float) -> None:
        from optuna.trial import create_trial

        if self._asked > 1:
            self._study.tell(self._trial, score)
            return
        ranges, defaults = self._contender.ranges, self._contender.defaults
        params = {option: each.nearest(defaults.get(option)) for option, each in ranges.items()}
        if None not in params.values():
            self._study.add_trial(
                create_trial(params=params, distributions=self._spaces, value=score)
            )
