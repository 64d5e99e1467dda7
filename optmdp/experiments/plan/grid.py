"""What to run: grids of specs, from keywords, flags or a TOML file."""

import json
import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from optmdp import defaults
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError, unknown
from optmdp.specs import whole_number

AXES = ("mdp", "adversary", "feedback", "learner", "solver")
BANDIT = "bandit"  # the paper's feedback, which goes without saying in names, keys and files
DEFAULTS = {
    "mdp": defaults.MDP,
    "adversary": defaults.ADVERSARY,
    "feedback": BANDIT,
    "learner": defaults.LEARNER,
    "solver": "auto",
    "episodes": None,  # the adversary decides: see `default_episodes`
    "seeds": 1,
}
MAX_RUNS = 100_000
MAX_BYTES = 2**22

Values: TypeAlias = dict[str, list[Any]]  # some keys of a grid, as read


def under(feedback: str) -> str:
    """The words that a name ends with, such as " under total"."""
    return "" if feedback == BANDIT else f" under {feedback}"


@dataclass(frozen=True)
class Entry:
    """A spec as the user wrote it."""

    axis: str
    spec: str
    label: str | None
    folder: Path  # where its files and plug-ins are looked for


@dataclass(frozen=True)
class Grid:
    """Every combination of these is a run."""

    entries: dict[str, list[Entry]]  # by axis
    episodes: list[int | None]
    seeds: list[int]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.entries.values())) * len(self.episodes) * len(self.seeds)

    @classmethod
    def of(cls, values: Values) -> "Grid":
        return cls({axis: values[axis] for axis in AXES}, values["episodes"], values["seeds"])

    def having(self, values: Values) -> "Grid":
        """This grid with some keys replaced."""
        return Grid.of({**self.entries, "episodes": self.episodes, "seeds": self.seeds, **values})


@dataclass(frozen=True)
class Experiment:
    grids: list[Grid]
    out: Path | None = None
    folder: Path = Path()  # where its file's paths start
    tune: Any = field(default_factory=dict)  # that table of its file, unread

    def __post_init__(self) -> None:
        if (runs := sum(grid.size for grid in self.grids)) > MAX_RUNS:
            raise InputError(f"{runs:,} runs are past the limit of {MAX_RUNS:,}: split the grid")

    @property
    def entries(self) -> list[Entry]:
        """Each once, in the order written."""
        lists = (grid.entries[axis] for grid in self.grids for axis in AXES)
        return list(dict.fromkeys(entry for entries in lists for entry in entries))


def read_experiment(file: str | Path | None, overrides: Mapping[str, Any]) -> Experiment:
    """The experiment of a file, if any, with `overrides` in place of those keys in every grid."""
    fallback, forced = _values(DEFAULTS, Path()), _values(overrides, Path())
    if file is None:
        return Experiment([Grid.of(fallback | forced)])
    path = Path(file)
    document = _document(path)
    try:
        shared = read_keys(document, "grid", "out", "base", "tune")
        out, base, tune = shared.pop("out", None), shared.pop("base", ""), shared.pop("tune", {})
        for key, value in [("out", out), ("base", base)]:
            if not isinstance(value, str | None):
                raise InputError(f"{key} is {value!r}: give a folder, in quotes")
        folder = path.parent / Path(base).expanduser()
        grids = [Grid.of(fallback | keys | forced) for keys in read_grids(shared, folder)]
        out = Path("results", path.stem) if out is None else path.parent / Path(out).expanduser()
        return Experiment(grids, out, folder, tune)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_grids(table: Mapping[str, Any], folder: Path) -> list[Values]:
    """The keys of each of a table's `[[grid]]`, which take what they omit from the table."""
    shared = dict(table)
    grids = shared.pop("grid", [{}])
    if not (isinstance(grids, list) and grids and all(isinstance(grid, dict) for grid in grids)):
        raise InputError("grid is not a list of tables: start each grid with [[grid]]")
    return [_values(shared, folder) | _values(grid, folder) for grid in grids]


def to_toml(experiment: Experiment, out: Path, comment: str) -> str:
    """An experiment file to keep in `out`, which it also names as the folder for its results."""

    def text(value: str) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    def item(entry: Entry) -> str:
        return (
            f"{{ {text(entry.label)} = {text(entry.spec)} }}" if entry.label else text(entry.spec)
        )

    base = Path(os.path.relpath(experiment.folder.resolve(), out.resolve())).as_posix()
    lines = [f"# {' '.join(comment.split())}", f"base = {text(base)}", 'out = "."']
    for grid in experiment.grids:
        lines += ["", "[[grid]]"]
        for axis, entries in grid.entries.items():
            if (items := list(map(item, entries))) != [text(BANDIT)]:
                lines += [f"{axis} = [", *(f"    {each}," for each in items), "]"]
        lines += [f"episodes = {grid.episodes}"] if None not in grid.episodes else []
        lines.append(f"seeds = {grid.seeds}")
    return "\n".join([*lines, ""])


def _document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB: split it")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        remedy = 'write key = "spec" with straight quotes, plain spaces, / in paths, # on titles'
        raise InputError(f"{path} is not TOML: {error}: {remedy}") from None
    if not document:
        raise InputError(f'{path} sets nothing: add a line such as mdp = "random"')
    return document


def read_keys(table: Mapping[str, Any], *others: str) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for written, value in table.items():
        key = written.strip().lower()
        if key not in DEFAULTS and key not in others:
            raise unknown("key", written, [*DEFAULTS, *others])
        if key in known:
            raise InputError(f"{key} is set twice: keep one")
        known[key] = value
    return known


def _values(table: Mapping[str, Any], folder: Path) -> Values:
    values: Values = {}
    for key, given in read_keys(table).items():
        single = isinstance(given, str | Mapping) or not hasattr(given, "__len__")
        items = [given] if single else list(given)
        if key in AXES:
            values[key] = [entry for item in items for entry in _entries(key, item, folder)]
        elif key == "episodes":
            values[key] = [None if K is None else _count(key, K, 1, MAX_EPISODES) for K in items]
        elif single:
            values[key] = list(range(_count(key, given, 1, MAX_RUNS)))
        else:
            values[key] = [_count("a seed", item, 0, 2**63) for item in items]
        if not values[key]:
            raise InputError(f"{key} is empty: give at least one, or leave the key out")
    return values


def _entries(axis: str, item: Any, folder: Path) -> list[Entry]:
    """A spec, or a table of label = spec."""
    entries = []
    for label, spec in item.items() if isinstance(item, Mapping) else [(None, item)]:
        if label is not None and str(label).lower() in (*DEFAULTS, "out"):
            raise InputError(f"{label} stands among the labels of {axis}: move it above [{axis}]")
        if not isinstance(spec, str | Path) or not str(spec).strip():
            found = f"{axis} {'' if label is None else f'{label!r} '}is {spec!r}"
            raise InputError(f'{found}: give a spec in quotes, "name" or "name:key=value"')
        entries.append(Entry(axis, str(spec), None if label is None else str(label), folder))
    return entries


def _count(name: str, given: Any, least: int, most: int) -> int:
    return whole_number(name, str(given) if isinstance(given, bool) else given, least, most)
