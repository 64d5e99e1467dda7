"""Which of a folder's records can stand in one table."""

import math
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from itertools import product, starmap
from typing import Any

from optmdp.experiments.report.replicates import grouped
from optmdp.experiments.store.records import Record


def up_to_date(records: Iterable[Record]) -> list[Record]:
    """The records that no later one contradicts, latest first."""
    latest: dict[Hashable, Any] = {}
    kept = []
    for record in sorted(records, key=lambda record: record.saved, reverse=True):
        agreed = [latest.setdefault(topic, value) == value for topic, value in _facts(record)]
        configuration = *(setting.spec for setting in record.settings.values()), record.episodes
        # No mean over seeds mixes two versions of optmdp.
        if all(agreed) and latest.setdefault(configuration, record.engine) == record.engine:
            kept.append(record)
    others = _of_other_problems(kept)
    return [record for record in kept if record not in others]


def _facts(record: Record) -> Iterator[tuple[Hashable, Any]]:
    """What a record says of its files and defaults. A file is known by its name and its place."""
    for axis, setting in record.settings.items():
        yield ("inputs", axis, setting.spec), setting.inputs
        for name, digest in setting.inputs.items():
            yield ("name", axis, name), digest
            yield ("place", setting.places.get(name, name)), digest
        for key, value in setting.options.items():
            yield ("option", axis, setting.spec, key), repr(value)


def _of_other_problems(latest_first: list[Record]) -> set[Record]:
    """The runs of each earlier optmdp that met another MDP or other losses than the latest did.

    The uniform policy's regret tells, as it depends on both and on no learner or feedback. Against
    an adversary that reacts it depends on those too, so there an earlier optmdp's runs seldom stay.
    """
    others: set[Record] = set()
    for runs in grouped((run for run in latest_first if run.result), _problem).values():
        latest, *earlier = grouped(runs, lambda run: run.engine).values()
        for version in earlier:
            if not _agree(_uniform_regrets(version), _uniform_regrets(latest), runs[0].episodes):
                others.update(version)
    return others


def _problem(record: Record) -> Hashable:
    return record.settings["mdp"].spec, record.settings["adversary"].spec, record.episodes


def _uniform_regrets(runs: list[Record]) -> dict[int, float]:
    return {run.seed: run.result.uniform_regret for run in runs if run.result}


def _agree(ours: dict[int, float], theirs: dict[int, float], episodes: int) -> bool:
    """On every seed that both have, since losses may be random. With none, on any two seeds."""
    close = partial(math.isclose, abs_tol=1e-12 * episodes)
    if shared := ours.keys() & theirs.keys():
        return all(close(ours[seed], theirs[seed]) for seed in shared)
    return any(starmap(close, product(ours.values(), theirs.values())))
