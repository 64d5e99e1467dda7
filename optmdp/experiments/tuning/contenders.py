"""What a file's `[tune]` table asks for: the instances to tune on, and each learner's ranges."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from optmdp.errors import InputError, unknown
from optmdp.experiments.plan.grid import Entry, Experiment, read_grids, read_keys
from optmdp.experiments.plan.jobs import check, plan
from optmdp.experiments.plan.settings import Part, resolve
from optmdp.experiments.report.replicates import grouped
from optmdp.experiments.tuning.ranges import Range, read_range
from optmdp.learners import make_learner
from optmdp.mdp.catalogue import FAMILIES
from optmdp.specs import load_object, parse_spec, whole_number, write_spec

TRIALS, MAX_TRIALS = 20, 10_000
SEEDS = 2
APART = 10**6  # is added to seeds, so that tuning shares no randomness with the test


@dataclass(frozen=True)
class Setup:
    instances: Experiment  # to tune on, with the learners as written
    trials: int
    ranges: Mapping[str, Any]  # as in the file, by learner


@dataclass(frozen=True, eq=False)
class Contender:
    """A learner to tune."""

    name: str
    entries: list[Entry]  # its spellings in the file
    ranges: dict[str, Range]
    defaults: dict[str, Any]

    def entry(self, options: Mapping[str, Any]) -> Entry:
        """Its spec with these options too."""
        first = self.entries[0]
        name, fixed = parse_spec(first.spec, first.folder)
        return replace(first, spec=write_spec(name, fixed | dict(options)), label=None)


def read_setup(test: Experiment, trials: int | None, forced: Collection[str]) -> Setup:
    """The keys of `[tune]`, or of each `[[tune.grid]]`, replace those of the test's grids.

    For the keys in `forced`, the test's values hold for tuning too.
    """
    if not isinstance(test.tune, Mapping):
        raise InputError("tune is not a table: start it with [tune]")
    table = read_keys(test.tune, "trials", "ranges", "grid")
    count, ranges = table.pop("trials", TRIALS), table.pop("ranges", {})
    if not (isinstance(ranges, dict) and all(isinstance(own, dict) for own in ranges.values())):
        raise InputError("a learner's ranges are a table: start it with [tune.ranges.LEARNER]")
    grids = []
    for keys in read_grids({"seeds": SEEDS} | table, test.folder):
        if "learner" in keys:
            raise InputError("[tune] names learners: it tunes those of the experiment, above it")
        keys = {key: values for key, values in keys.items() if key not in forced}
        keys["seeds"] = [APART + seed for seed in keys["seeds"]]
        for grid in test.grids:
            held_out = "mdp" in keys or "adversary" in keys
            drawn = {} if held_out else {"mdp": list(map(_redrawn, grid.entries["mdp"]))}
            grids.append(grid.having(keys | drawn))
    trials = whole_number("trials", str(count if trials is None else trials), 1, MAX_TRIALS)
    distinct = {repr(grid): grid for grid in grids}
    return Setup(Experiment(list(distinct.values())), trials, ranges)


def _redrawn(entry: Entry) -> Entry:
    """Another MDP of the same family."""
    name, options = parse_spec(entry.spec, entry.folder)
    if name not in FAMILIES or "seed" not in load_object(FAMILIES[name]).model_fields:
        remedy = 'name the instances to tune on, as mdp = ["..."] under [tune]'
        raise InputError(f"{entry.spec} has no seed with which to draw another like it: {remedy}")
    seed = APART + whole_number("seed", options.get("seed", 0), 0, 2**62)
    return replace(entry, spec=write_spec(name, options | {"seed": seed}), label=None)


def check_held_out(setup: Setup, test: Experiment) -> None:
    """No MDP may meet the same adversary in both, under any spelling or in any copy of a file."""

    def identity(part: Part) -> str:
        named = {key: file.digest for key, file in part.files.items()}
        kind = named.get("", parse_spec(part.setting.spec)[0])
        return repr([kind, sorted((part.setting.options | named).items())])

    def instances(experiment: Experiment) -> dict[tuple[str, ...], str]:
        return {
            tuple(map(identity, job.parts[:2])): " against ".join([*job.record.names.values()][:2])
            for job in plan(experiment)
        }

    tested = instances(test)
    if both := [name for key, name in instances(setup.instances).items() if key in tested]:
        remedy = "give [tune] another mdp or adversary"
        raise InputError(f"{both[0]} is both tuned and tested on: {remedy}")


def contenders(setup: Setup) -> list[Contender]:
    """Each distinct learner, with the ranges of its class and those of the file in their place."""
    learners = (entry for entry in setup.instances.entries if entry.axis == "learner")
    spellings = grouped(learners, lambda entry: resolve(entry).setting.spec)
    names = {
        spec: next((entry.label for entry in entries if entry.label), entries[0].spec.strip())
        for spec, entries in spellings.items()
    }
    if strangers := [name for name in setup.ranges if name not in names.values()]:
        raise unknown("learner in [tune.ranges]", strangers[0], names.values())
    found = []
    for spec, entries in spellings.items():
        bare = Contender(names[spec], entries, {}, resolve(entries[0]).setting.options)
        try:
            found.append(replace(bare, ranges=dict(_ranges(bare, setup))))
        except InputError as error:
            raise InputError(f"the ranges of {bare.name}: {error}") from None
    return found


def _ranges(bare: Contender, setup: Setup) -> Iterator[tuple[str, Range]]:
    part, asked = resolve(bare.entries[0]), setup.ranges.get(bare.name, {})
    learner = make_learner(part.spec())
    declared = getattr(type(learner), "ranges", {})
    for option, given in {**declared, **asked}.items():
        try:
            if option in part.options:
                raise InputError(f"{option} is fixed in its spec: drop it there, or its range")
            found = read_range(learner, option, given)
            for end in found.ends:
                trial = with_learners(
                    setup.instances, {bare: bare.entry({option: found.text(end)})}
                )
                check(plan(replace(trial, grids=trial.grids[:1]))[:1])
        except InputError:
            # A built-in's own range may not suit the options that its spec fixes.
            ours = type(learner).__module__.startswith("optmdp.")
            if option in asked or not ((ours and part.options) or option in part.options):
                raise
        else:
            yield option, found


def with_learners(experiment: Experiment, chosen: Mapping[Contender, Entry]) -> Experiment:
    """The experiment with these in their contenders' places, and no other learners."""
    standing = {entry: new for contender, new in chosen.items() for entry in contender.entries}
    grids = [
        grid.having({"learner": learners})
        for grid in experiment.grids
        if (learners := [standing[old] for old in grid.entries["learner"] if old in standing])
    ]
    return replace(experiment, grids=grids)
