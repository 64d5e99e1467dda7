"""The header of a CSV or TSV file: its line, its separator, and which column is which."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from optmdp.errors import InputError

MAX_TITLE_LINES = 100
SEPARATORS = ",;\t|"

# Without brackets only these count as units, since cost_centre and reward_std are other columns.
UNITS = (
    "eur|euros?|usd|dollars?|gbp|pounds?|chf|jpy|yen|cny|inr|cad|aud|sek|nok|dkk|cents?|"
    "[mnu]?s|m?secs?|(milli)?seconds?|mins|minutes?|h|hrs?|hours?|days?|"
    "[km]?wh?|k?m|miles|kg|points?|pts|pct|percent"
)
_UNIT = re.compile(rf"\s*[(\[].*|(?<=\w{{4}})([ _/-]+(in[ _])?({UNITS})){{1,2}}$")


class Column(NamedTuple):
    """A column that a reader looks for."""

    spellings: str  # in lower case, with letters and digits only; an earlier one is preferred
    numeric: bool = False
    required: bool = False


STATE = Column(
    "state idstatefrom statefrom fromstate currentstate sourcestate startstate stateid statename "
    "curstate currstate oldstate originstate initialstate statet state1 from source src origin "
    "current s st s0 s1 start",
    required=True,
)
ACTION = Column(
    "action idaction actionid actionname actiont act decision control a at move", required=True
)
REWARD = Column(
    "reward rewards expectedreward immediatereward rew rwd payoff profit r", numeric=True
)
LOSS = Column("loss losses", numeric=True)
COST = Column("cost costs expectedcost immediatecost", numeric=True)


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]
    places: dict[str, int]  # of the columns that were looked for


def find_header(path: Path, data: bytes, columns: Mapping[str, Column], layout: str) -> Header:
    """The first line, and its separator, that names all the required columns."""
    required = [key for key, column in columns.items() if column.required]
    candidates = []
    for number, line in zip(range(1, MAX_TITLE_LINES + 2), io.BytesIO(data), strict=False):
        text = line[:100_000].decode(errors="ignore").rstrip()
        for separator in SEPARATORS:
            padded = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip() for cell in padded]
            while cells and not cells[-1]:
                cells.pop()
            header = Header(number, separator, cells, _match(cells, columns))
            if all(key in header.places for key in required):
                for cell in (cells[place] for place in header.places.values()):
                    if [other.lower() for other in cells].count(cell.lower()) > 1:
                        twice = f"the column {cell} appears twice: keep one"
                        raise InputError(f"{path}, line {number}: {twice}")
                return header
            candidates.append(header)
    if not data.strip():
        raise InputError(f"{path} is empty: {layout}")
    nearest = max(candidates, key=lambda header: len(header.places))
    if len(nearest.places) < 2:
        raise InputError(
            f"{path} has no header that names its columns, separated by commas, semicolons or "
            f"tabs: {layout}"
        )
    missing = " or ".join(key for key in required if key not in nearest.places)
    found = f"there is no column {missing} among {', '.join(nearest.cells)[:120]}"
    raise InputError(f"{path}, line {nearest.line}: {found}: {layout}")


def _match(cells: list[str], columns: Mapping[str, Column]) -> dict[str, int]:
    """Where each column is. Case, punctuation and a unit after the name make no difference."""
    titles = [re.sub("['\u2019\u2032]$", "prime", cell.lower()) for cell in cells]
    bare = [_UNIT.sub("", title) for title in titles]
    spelt = ["".join(filter(str.isalnum, title)) for title in titles + bare]
    places: dict[str, int] = {}
    for key, column in columns.items():
        found = (
            spelt.index(word) % len(cells) for word in column.spellings.split() if word in spelt
        )
        if free := [place for place in found if place not in places.values()]:
            places[key] = free[0]
    return places
