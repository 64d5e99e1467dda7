"""CSV and TSV files as people save them. We find the header, and pandas parses what follows it."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from optmdp.arrays import Bools, Floats, Ints
from optmdp.errors import InputError
from optmdp.mdp.importers.headers import Column, Header, find_header
from optmdp.mdp.names import Labels, tidy

MAX_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows of a file that are not blank, under the reader's own names for the columns."""

    path: Path
    frame: pd.DataFrame  # indexed by line number
    numeric: list[str]
    titles: dict[str, str]  # what the file calls each column
    ignored: list[str]  # the titles of its other columns
    comma_line: int | None = None  # a line which shows that decimals are written with a comma

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, key: str) -> bool:
        return key in self.titles

    @property
    def notes(self) -> list[str]:
        listing = ", ".join(map(repr, self.ignored))
        return [f"{self.path.name}: ignored the columns {listing}"] if self.ignored else []

    @property
    def paid(self) -> str | None:
        """Which of reward, cost and loss it has, if any."""
        keys = [key for key in ("reward", "cost", "loss") if key in self]
        if len(keys) > 1:
            both = " and ".join(self.titles[key] for key in keys)
            raise InputError(f"{self.path} has the columns {both}: keep one, or rename the other")
        return keys[0] if keys else None

    def place(self, row: int | np.integer) -> str:
        return f"{self.path}, line {self.frame.index[int(row)]}"

    def where(self, chosen: Bools) -> "Sheet":
        return replace(self, frame=self.frame[chosen])

    def numbers(self, key: str, blank: float | Floats = np.nan) -> Floats:
        """A numeric column. An empty cell is refused, unless `blank` has a number for its row."""
        cells = self.frame[key]
        values = cells.to_numpy(float) if cells.dtype.kind in "iuf" else self._from_text(cells)
        if not np.isfinite(values).all():
            values = np.where(cells.isna(), blank, values)
            example = "-0.25"
            if self.comma_line:
                example = f"-0,25, as line {self.comma_line} has a decimal comma"
            self.require(np.isfinite(values), key, f"give a plain finite number, like {example}")
        return values

    def labels(self, key: str, may_be_blank: bool | Bools = False) -> Labels:
        """A column of names, listed in the order in which they first appear."""
        codes, distinct = _factorize(self.frame[key].to_numpy())
        names = _spelt_out(distinct, numeric=False)
        if not "".join(names).isdigit() and (tidied := list(map(tidy, names))) != names:
            merged, distinct = pd.factorize(np.array(tidied, object))
            codes, names = merged[codes], distinct.tolist()
        if "" in names:
            self.require(
                (codes != names.index("")) | may_be_blank, key, "fill it in, or remove the row"
            )
        return Labels(codes, names)

    def require(self, valid: Bools, key: str, remedy: str) -> None:
        """Refuse the first row that is not valid, quoting its cell in this column."""
        if not valid.all():
            row = int(valid.argmin())
            [cell] = _spelt_out(self.frame[key].to_numpy()[row : row + 1], key in self.numeric)
            shown = repr(cell[:40]) if cell else "empty"
            raise InputError(f"{self.place(row)}: {self.titles[key]} is {shown}: {remedy}")

    def _from_text(self, cells: "pd.Series[Any]") -> Floats:
        """A column that pandas left as text, for a percentage, a typeset minus sign, or a fault."""
        text = cells.astype(str).str.strip().str.replace("\u2212", "-")
        if self.comma_line:  # 1.250 may then be over a thousand
            grouped = text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}") & cells.map(type).isin([str])
            text = text.mask(grouped, "").str.replace(",", ".")
        values = pd.to_numeric(text.str.replace(r"\s*%$", "e-2", regex=True), errors="coerce")
        return values.to_numpy(float)


def read_sheet(path: Path, columns: Mapping[str, Column], layout: str) -> Sheet:
    """The `columns` that a file has. `layout` tells a user what to write, if some are missing."""
    data = _read(path)
    header = find_header(path, data, columns, layout)
    data = _without_remarks(data, header)
    numeric = [key for key in header.places if columns[key].numeric]
    try:
        frame = _parse(path, data, header, numeric, ".")
    except InputError:  # spreadsheets fill rows up with empty cells, which is slow to look for
        padding = header.separator.encode() + b" \t"
        data = b"\n".join([line.rstrip(padding) for line in data.split(b"\n")])
        frame = _parse(path, data, header, numeric, ".")
    if comma_line := _decimal_comma(path, frame[numeric], header.separator):
        frame = _parse(path, data, header, numeric, ",")
    if frame.empty:
        raise InputError(f"{path} has a header but no rows: {layout}")
    titles = {key: header.cells[place] for key, place in header.places.items()}
    ignored = [cell for cell in header.cells if cell and cell not in titles.values()]
    return Sheet(path, frame, numeric, titles, ignored, comma_line)


def _read(path: Path) -> bytes:
    """The file as UTF-8, with plain line ends."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB: use arrays")
        data = path.read_bytes()
        if not data.isascii():
            data = data.decode("utf-8-sig").encode()
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8: save it as CSV UTF-8") from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def _without_remarks(data: bytes, header: Header) -> bytes:
    """Comments, code fences and rows of tabs become empty lines."""
    if not any(character in data for character in b"#`\t"):
        return data
    in_names = re.search(re.escape(header.separator.encode()) + rb"#\w", data)
    comment = rb"#( .*)?" if in_names else rb"#.*"
    return re.sub(rb"\n(%b|```.*|[\t ,;]+)$" % comment, b"\n", data, flags=re.MULTILINE)


def _parse(
    path: Path, data: bytes, header: Header, numeric: Sequence[str], decimal: str
) -> pd.DataFrame:
    """The columns that were looked for, without blank rows.

    Names stay text, so that 0011 is not 11. Most fit in 8 bytes, and those are held as one integer
    each, which is three times as fast as a Python string.
    """
    named = [place for key, place in header.places.items() if key not in numeric]
    unread = set(range(len(header.cells) + 1)) - set(header.places.values())
    kinds: dict[Any, Any] = dict.fromkeys(unread, "S1") | dict.fromkeys(named, "S8")
    cells = _cells(path, data, header, kinds, decimal)
    if cut := [place for place in named if cells[place].view(np.uint8)[7::8].any()]:
        cells = _cells(path, data, header, kinds | dict.fromkeys(cut, object), decimal)
    columns = {
        key: cells[place].view(np.uint64) if cells[place].dtype == "S8" else cells[place]
        for key, place in header.places.items()
    }
    lines = pd.RangeIndex(header.line + 1, header.line + 1 + len(cells[0]))
    blank = np.ones(len(lines), bool)
    for key, column in columns.items():
        if blank.any():
            blank &= (
                column == 0 if key not in numeric and column.dtype != object else pd.isna(column)
            )
    frame = pd.DataFrame(columns, lines, copy=False)
    return frame[~blank] if blank.any() else frame


def _cells(
    path: Path, data: bytes, header: Header, kinds: dict[Any, Any], decimal: str
) -> list[NDArray[Any]]:
    """Every column below the header, with an entry for each line."""
    body, width = io.BytesIO(data), len(header.cells)
    for _ in range(header.line):
        body.readline()

    def too_wide(row: int) -> InputError:
        found = f"line {header.line + 1 + row} has more values than the {width} columns"
        remedy = "quote a name that holds a separator, and write decimals with a point"
        return InputError(f"{path}, {found}: {remedy}")

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                body,
                sep=header.separator,
                decimal=decimal,
                names=range(width + 1),  # one more, to catch a value that has no column
                dtype=kinds,
                keep_default_na=False,  # a state may be called NA or None
                na_values=[""],
                skipinitialspace=b" " in data,  # which would cost a third more on any file
                skip_blank_lines=False,  # so that rows can be traced to their lines
            )
    except pd.errors.ParserError as error:
        found = re.search(r"(line|row) (\d+)", str(error))
        if found and found[1] == "line":
            raise too_wide(int(found[2]) - 1) from None
        place = f"{path}, line {header.line + int(found[2]) + 1}" if found else path
        raise InputError(f"{place} has a quote that is never closed: remove it") from None
    if not frame.index.equals(pd.RangeIndex(len(frame))):  # pandas made an index of the excess
        raise too_wide(0)
    *cells, excess = (np.ascontiguousarray(frame[place]) for place in range(width + 1))
    if (filled := excess.view(np.uint8)).any():
        raise too_wide(int(filled.nonzero()[0][0]))
    return cells


def _factorize(cells: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """Each cell's index among the distinct ones, and those."""
    if cells.dtype == object:
        return pd.factorize(cells, use_na_sentinel=False)
    # Packed digits collide in pandas's hash table. An odd factor scatters them, and can be undone.
    factor = 0x9E3779B97F4A7C15
    codes, distinct = pd.factorize(cells * np.uint64(factor), size_hint=2**16)
    return codes, distinct * np.uint64(pow(factor, -1, 2**64))


def _spelt_out(cells: NDArray[Any], numeric: bool) -> list[str]:
    """Cells as the file has them."""
    if numeric or cells.dtype == object:
        return ["" if pd.isna(cell) else str(cell) for cell in cells.tolist()]
    return list(map(bytes.decode, cells.view("S8").tolist()))


def _decimal_comma(path: Path, numbers: pd.DataFrame, separator: str) -> int | None:
    """The first line whose number must have a decimal comma, if any has."""
    doubtful = None
    for _, cells in numbers.select_dtypes(exclude="number").items():
        text = cells.astype(str).str.strip()
        commas = text[text.str.fullmatch(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?\s*%?")]
        # Semicolons go with decimal commas. Elsewhere 1,250 may well be over a thousand.
        grouped = commas.str.fullmatch(r"\D?[1-9]\d{0,2},\d{3}") & (separator != ";")
        if not grouped.all():
            return int(commas.index[~grouped][0])
        if len(commas) and not doubtful:
            doubtful = f"line {commas.index[0]}: the comma in {commas.iloc[0]!r}"
    if doubtful:
        remedy = "write decimals with a point, and thousands with no separator"
        raise InputError(f"{path}, {doubtful} could mark decimals or thousands: {remedy}")
    return None
