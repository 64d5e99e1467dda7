"""Transition tables in CSV, a row for each (state, action, next state)."""

import csv
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError, unknown
from optmdp.mdp.importers.tables import Table, TableOptions
from optmdp.mdp.linear import LinearMDP

REQUIRED = ["idstatefrom", "idaction", "idstateto", "probability"]
COLUMNS = [*REQUIRED, "reward", "loss", "idoutcome"]
SYNONYMS = {"state": "idstatefrom", "action": "idaction", "nextstate": "idstateto"}
MAX_BYTES = 2**28


class CsvFile(TableOptions):
    """A transition table: idstatefrom, idaction, idstateto, probability, and reward or loss."""

    name: ClassVar[str] = "a CSV table"

    start: int | None = None  # by default the lowest id
    outcome: int | None = None  # picks one of the models that `idoutcome` numbers

    def read(self, path: Path, name: str) -> LinearMDP:
        columns = self._one_model(_columns(path), path)
        states, actions, successors = (columns[key].astype(np.int64) for key in REQUIRED[:3])
        amounts = columns.get("reward"), columns.get("loss")
        table = Table(states, actions, successors, columns["probability"], *amounts)
        start = int(states.min()) if self.start is None else self.start
        return self.layered(table, {start: 1.0}, name)

    def _one_model(self, columns: dict[str, Floats], path: Path) -> dict[str, Floats]:
        outcomes = columns.get("idoutcome", np.zeros_like(columns["probability"]))
        first, last = int(outcomes.min()), int(outcomes.max())
        if self.outcome is None and first == last:
            return columns
        if not (chosen := outcomes == self.outcome).any():
            raise InputError(
                f"{path}: the column idoutcome numbers its models {first} to {last}: "
                f"pick one, as in outcome={first}"
            )
        return {key: values[chosen] for key, values in columns.items()}


def _columns(path: Path) -> dict[str, Floats]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB: use arrays")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not CSV text in UTF-8: save it as CSV UTF-8") from None
    # Spreadsheets pad rows with empty cells, and keep rows that have nothing else.
    padded = text.replace(' "', '"').replace('""', "").split("\n")
    every = [line.rstrip(", \t") for line in padded]
    lines = list(filter(None, every))

    def place(index: int) -> str:
        return f"{path}, line {[n for n, line in enumerate(every, 1) if line][index]}"

    if not lines:
        raise InputError(f"{path} is empty: give a header and a row for each transition")
    names = _header(_cells(lines[0]), f"{path}, line {every.index(lines[0]) + 1}")
    if len(lines) < 2:
        raise InputError(f"{path} has no transitions: give a row for each")
    values = _parse(lines[1:], names)
    if values is None:
        low, high = 1, len(lines)
        while high - low > 1:  # bisect for the first line at fault
            middle = (low + high) // 2
            faulty = _parse(lines[low:middle], names) is None
            low, high = (low, middle) if faulty else (middle, high)
        raise InputError(place(low) + _fault(_cells(lines[low]), names))
    return {name: column for name, column in zip(names, values.T, strict=True) if name}


def _parse(lines: list[str], names: list[str]) -> Floats | None:
    """A number for each line and column, or None if a line is at fault."""
    # A column without a name, such as a row index, may hold anything.
    unnamed: Any = {i: lambda _: 0.0 for i, name in enumerate(names) if not name}
    try:
        values = np.loadtxt(
            lines, delimiter=",", quotechar='"', comments=None, converters=unnamed, ndmin=2
        )
    except ValueError:
        return None
    if values.shape != (len(lines), len(names)) or not np.isfinite(values).all():
        return None
    ids = values[:, [name.startswith("id") for name in names]]
    return values if ((ids == ids.round()) & (abs(ids) < 2**53)).all() else None


def _fault(cells: list[str], names: list[str]) -> str:
    if len(cells) > len(names):
        counts = f"{len(cells)} values under {len(names)} columns"
        return f" has {counts}: write decimals with a point, not a comma"
    for name, cell in zip(names, cells + [""] * len(names), strict=False):
        if name and (not cell.strip() or _parse([cell], [name]) is None):
            kind = (
                "a whole number" if name.startswith("id") else "a plain finite number, like -0.25"
            )
            return f": {name} is {cell[:40]!r}: give {kind}"
    return " has a stray quote: remove it"


def _cells(line: str) -> list[str]:
    return next(csv.reader([line[:10_000]]))


def _header(cells: list[str], place: str) -> list[str]:
    names = ["".join(filter(str.isalnum, cell.lower())) for cell in cells]
    names = [SYNONYMS.get(name, name) for name in names]
    if not set(names) & set(COLUMNS):
        raise InputError(
            f"{place}: {','.join(cells)[:80]!r} is not a comma-separated header: remove any title "
            f"row, separate by commas (not semicolons or tabs), and name {', '.join(COLUMNS[:5])}"
        )
    for cell, name in zip(cells, names, strict=True):
        # An ignored column, such as a terminal flag, could change what the table means.
        if name and name not in COLUMNS:
            raise InputError(f"{place}: {unknown('column', cell.strip(), COLUMNS)}, or remove it")
        if name and names.count(name) > 1:
            raise InputError(f"{place}: the column {name} appears twice: keep one")
    if missing := [name for name in REQUIRED if name not in names]:
        raise InputError(f"{place}: the column {missing[0]} is missing: add it")
    return names
