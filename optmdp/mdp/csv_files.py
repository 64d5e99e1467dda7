"""Transition tables in CSV, a row for each (state, action, next state)."""

import csv
import math
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from optmdp.errors import InputError, unknown
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.tables import Table, TableOptions

REQUIRED = ["idstatefrom", "idaction", "idstateto", "probability"]
COLUMNS = [*REQUIRED, "reward", "idoutcome"]
SYNONYMS = {"state": "idstatefrom", "action": "idaction", "nextstate": "idstateto"}
MAX_BYTES = 2**28

Row = dict[str, float]


class CsvFile(TableOptions):
    """A transition table: idstatefrom, idaction, idstateto, probability, reward."""

    name: ClassVar[str] = "a CSV table"

    start: int | None = None  # by default the lowest id
    outcome: int | None = None  # picks one of the models that `idoutcome` numbers

    def read(self, path: Path) -> LinearMDP:
        rows = self._one_model(_rows(path), path)
        table = Table.of_rows(
            [
                (
                    int(row["idstatefrom"]),
                    int(row["idaction"]),
                    int(row["idstateto"]),
                    row["probability"],
                    row.get("reward", 0.0),
                )
                for row in rows
            ]
        )
        if "reward" not in rows[0]:
            table = replace(table, rewards=None)
        start = int(table.states.min()) if self.start is None else self.start
        return self.layered(table, {start: 1.0}, str(path))

    def _one_model(self, rows: list[Row], path: Path) -> list[Row]:
        outcomes = sorted({int(row.get("idoutcome", 0)) for row in rows})
        if self.outcome is None and len(outcomes) == 1:
            return rows
        if self.outcome not in outcomes:
            raise InputError(
                f"{path}: the column idoutcome numbers its models {outcomes[0]} to {outcomes[-1]}: "
                f"pick one, as in outcome={outcomes[0]}"
            )
        return [row for row in rows if row.get("idoutcome", 0) == self.outcome]


def _rows(path: Path) -> list[Row]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB: use arrays")
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, skipinitialspace=True)
            lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{path} is not CSV text in UTF-8: save it as CSV UTF-8") from None
    if len(lines) < 2:
        raise InputError(f"{path} has no transitions: give a header and a row for each")
    columns = _header(lines[0][1], f"{path}, line {lines[0][0]}")
    return [_row(columns, cells, f"{path}, line {number}") for number, cells in lines[1:]]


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
            raise InputError(f"{place}: {unknown('column', cell.strip(), COLUMNS)}")
        if name and names.count(name) > 1:
            raise InputError(f"{place}: the column {name} appears twice: keep one")
    if missing := [name for name in REQUIRED if name not in names]:
        raise InputError(f"{place}: the column {missing[0]} is missing: add it")
    return names


def _row(columns: list[str], cells: list[str], place: str) -> Row:
    if "".join(cells[len(columns) :]).strip():
        counts = f"{len(cells)} values under {len(columns)} columns"
        raise InputError(f"{place} has {counts}: write decimals with a point, not a comma")
    cells = cells + [""] * (len(columns) - len(cells))
    return {
        column: _number(cell, column, place)
        for column, cell in zip(columns, cells, strict=False)
        if column
    }


def _number(cell: str, column: str, place: str) -> float:
    try:
        number = float(cell)
    except ValueError:
        number = math.nan
    if column.startswith("id") and not (number.is_integer() and abs(number) < 2**53):
        raise InputError(f"{place}: {column} is {cell!r}: give a whole number")
    if not math.isfinite(number):
        raise InputError(f"{place}: {column} is {cell!r}: give a plain finite number, like -0.25")
    return number
