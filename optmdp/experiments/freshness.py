"""Which of a folder's records can stand in one table."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from optmdp.experiments.store import Record


def up_to_date(records: Iterable[Record]) -> list[Record]:
    """The records that no later one contradicts, latest first."""
    latest: dict[Hashable, Any] = {}
    problems: dict[Hashable, list[Record]] = {}
    kept = []
    for record in sorted(records, key=lambda record: record.saved, reverse=True):
        agreed = [latest.setdefault(topic, value) == value for topic, value in _facts(record)]
        mdp, adversary, *_ = specs = [setting.spec for setting in record.settings.values()]
        rivals = problems.setdefault((mdp, adversary, record.episodes), [])
        if not (all(agreed) and _same_problem(record, rivals)):
            continue
        # No mean over seeds mixes two versions of optmdp.
        if latest.setdefault((*specs, record.episodes), record.engine) == record.engine:
            kept.append(record)
            rivals.append(record)
    return kept


def _facts(record: Record) -> Iterator[tuple[Hashable, Any]]:
    """What a record says of its files and defaults. A file is known by its name and its place."""
    for axis, setting in record.settings.items():
        yield ("inputs", axis, setting.spec), setting.inputs
        for name, digest in setting.inputs.items():
            yield ("name", axis, name), digest
            yield ("place", setting.places.get(name, name)), digest
        for key, value in setting.options.items():
            yield ("option", axis, setting.spec, key), repr(value)


def _same_problem(record: Record, later: list[Record]) -> bool:
    """Whether a run by an earlier optmdp met the MDP and the losses that the later runs did.

    The uniform policy's regret tells, as it depends on both and on no learner.
    """
    if not later or record.engine == later[0].engine or record.result is None:
        return True
    found = {run.seed: run.result.uniform_regret for run in later if run.result}
    ours, slack = record.result.uniform_regret, 1e-12 * record.episodes
    theirs = [found[record.seed]] if record.seed in found else found.values()
    return not found or any(math.isclose(ours, other, abs_tol=slack) for other in theirs)
