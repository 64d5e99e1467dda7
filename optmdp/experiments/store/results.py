"""Many runs together: which of a folder's records are current, and their tidy tables."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from optmdp.errors import InputError
from optmdp.experiments.plan.grid import AXES
from optmdp.experiments.store.freshness import up_to_date
from optmdp.experiments.store.outputs import Outputs
from optmdp.experiments.store.records import Record, Store

if TYPE_CHECKING:
    from pandas import DataFrame

_MEASURES = (
    *("regret", "uniform_regret", "ratio", "class_gap", "regret_error", "seconds"),
    *("dynamic_regret", "uniform_dynamic_regret", "dynamic_ratio", "dynamic_regret_error"),
    *("value", "best_value", "uniform_value"),
)
_CURVES = "regret", "uniform_regret", "dynamic_regret", "uniform_dynamic_regret"
_SPECS = tuple(f"{axis}_spec" for axis in AXES)
RUN_COLUMNS = (*AXES, "episodes", "seed", *_MEASURES, "notes", "error", *_SPECS, "key")
CURVE_COLUMNS = (*AXES, "episodes", "seed", "episode", *_CURVES)


@dataclass(frozen=True, repr=False)
class Results:
    """The records of an experiment or a folder."""

    records: list[Record]
    folder: Path | None = None
    superseded: int = 0  # the folder's other records, from before an edit or an upgrade

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return f"<Results: {len(self):,} runs, {len(self.failures):,} failed>"

    @property
    def failures(self) -> list[Record]:
        return [record for record in self if record.result is None]

    def table(self) -> "DataFrame":
        """A row for each run. A failed one has its `error`, and NaN for its numbers."""
        from pandas import DataFrame

        return DataFrame(self._run_rows(), columns=list(RUN_COLUMNS))

    def curves(self) -> "DataFrame":
        """A row for each point of each run's regret curve."""
        from pandas import DataFrame

        return DataFrame(self._curve_rows(), columns=list(CURVE_COLUMNS))

    def to_csv(self, folder: str | Path) -> list[Path]:
        """Write both tables, as runs.csv and curves.csv unless those are files of the user."""
        outputs = Outputs(folder)
        outputs.write_csv("runs.csv", RUN_COLUMNS, self._run_rows())
        outputs.write_csv("curves.csv", CURVE_COLUMNS, self._curve_rows())
        return outputs.written

    def _run_rows(self) -> Iterator[list[Any]]:
        for record in self:
            found = [getattr(record.result, key, None) for key in _MEASURES]
            measures = [math.nan if value is None else value for value in found]
            notes = "; ".join(record.result.notes) if record.result else ""
            specs = [setting.spec for setting in record.settings.values()]
            yield [*_identity(record), *measures, notes or None, record.error, *specs, record.key]

    def _curve_rows(self) -> Iterator[list[Any]]:
        for record in self:
            if record.result:
                identity, curve = _identity(record), record.result.curve
                blank = np.full(len(curve.episodes), math.nan)  # format 1 has no dynamic regret
                found = (getattr(curve, name) for name in ("episodes", *_CURVES))
                columns = [blank if column is None else column for column in found]
                for point in zip(*(column.tolist() for column in columns), strict=True):
                    yield [*identity, *point]


def _identity(record: Record) -> list[Any]:
    return [*record.names.values(), record.episodes, record.seed]


def load_results(folder: str | Path) -> Results:
    """The current runs of a folder that `optmdp run --out` or `run_experiment` has filled."""
    store = Store(folder)
    records = store.read()
    if not records:
        inner = sorted(path.parent for path in store.folder.glob("*/runs"))
        remedy = f"try {inner[0]}" if inner else f"fill it with optmdp run --out {folder}"
        raise InputError(f"there are no results in {folder}: {remedy}")
    kept = current(records.values())
    return Results(kept, store.folder, len(records) - len(kept))


def current(records: Iterable[Record]) -> list[Record]:
    """The records that are up to date, in natural order, under their latest labels."""
    kept = up_to_date(records)
    labels: dict[tuple[str, str], str] = {}
    # A label names one spec. It may be another spec's own name only if that has a label too.
    every = [(axis, s) for record in kept for axis, s in record.settings.items()]
    taken = {(axis, s.spec) for axis, s in every} - {(axis, s.spec) for axis, s in every if s.label}
    for axis, s in every:
        if s.label and (axis, s.spec) not in labels and (axis, s.label) not in taken:
            labels[axis, s.spec] = s.label
            taken.add((axis, s.label))
    for axis, s in every:
        if s.label and (axis, s.spec) not in labels and (axis, s.spec) in taken:
            labels[axis, s.spec] = f"{s.spec} (earlier)"  # its label has gone to a later spec

    def relabelled(record: Record) -> Record:
        items = record.settings.items()
        settings = {axis: replace(s, label=labels.get((axis, s.spec))) for axis, s in items}
        return replace(record, settings=settings)

    return sorted(map(relabelled, kept), key=lambda r: [natural(str(x)) for x in _identity(r)])


def natural(name: str) -> tuple[list[Any], str]:
    """A sort key that puts d=8 before d=16."""
    pieces = re.split(r"(\d+(?:\.\d+)?)", name.lower())
    return [float(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
