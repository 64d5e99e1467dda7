"""The result store: a folder with one JSON file for each run, named by what the run is."""

import hashlib
import json
import os
import warnings
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from optmdp.episodes import Result
from optmdp.errors import InputError
from optmdp.experiments.plan.grid import AXES, BANDIT, under
from optmdp.files import write_whole

FORMAT = 3


@dataclass(frozen=True)
class Setting:
    """A run's MDP, adversary, feedback, learner or solver."""

    spec: str  # in its shortest spelling
    options: dict[str, Any]  # defaults included
    inputs: dict[str, str]  # the SHA-256 of each file that it reads, and of a plug-in's source
    label: str | None = None
    places: dict[str, str] = field(default_factory=dict)  # of the inputs; format 1 has none

    @property
    def name(self) -> str:
        return self.label or self.spec


@dataclass(frozen=True, eq=False)
class Record:
    """One run: what it is and, once it has run, its result or its failure."""

    settings: dict[str, Setting]  # by axis
    episodes: int
    seed: int
    engine: str  # the digest of optmdp's source
    result: Result | None = None
    error: str | None = None
    traceback: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    saved: str = ""  # in UTC

    @cached_property
    def key(self) -> str:
        """Covers all that decides the numbers, and so no label or place."""
        settings = {axis: (s.spec, s.options, s.inputs) for axis, s in self.settings.items()}
        if self.settings["feedback"].spec == BANDIT:  # so that runs of formats 1 and 2 keep theirs
            del settings["feedback"]
        text = json.dumps([settings, self.episodes, self.seed, self.engine], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    @property
    def names(self) -> dict[str, str]:
        return {axis: setting.name for axis, setting in self.settings.items()}

    def summary(self) -> dict[str, Any]:
        """All but the curve, ready for JSON. A failed run has `error`, and no regret."""
        facts: dict[str, Any] = {axis: setting.spec for axis, setting in self.settings.items()}
        facts |= {"episodes": self.episodes, "seed": self.seed}
        if labels := {axis: s.label for axis, s in self.settings.items() if s.label}:
            facts["labels"] = labels
        if self.result is None:
            blank = dict.fromkeys(["regret", "uniform_regret", "seconds"])
            return facts | blank | {"error": self.error}
        return facts | self.result.summary()

    def to_json(self) -> str:
        data = {"format": FORMAT} | {key: getattr(self, key) for key in self.__dataclass_fields__}
        data["settings"] = {axis: asdict(setting) for axis, setting in self.settings.items()}
        data["result"] = self.result.to_data() if self.result else None
        return json.dumps(data) + "\n"

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Record":
        if not (data["result"] or data["error"]):
            raise ValueError("neither a result nor an error")
        settings = dict(data["settings"])
        if data["format"] < 3:
            settings["feedback"] = {"spec": BANDIT, "options": {}, "inputs": {}}
        return cls(
            settings={axis: Setting(**settings[axis]) for axis in AXES},
            episodes=int(data["episodes"]),
            seed=int(data["seed"]),
            engine=str(data["engine"]),
            result=Result.from_data(data["result"]) if data["result"] else None,
            error=data["error"],
            traceback=data["traceback"],
            versions=dict(data["versions"]),
            saved=str(data["saved"]),
        )

    def __str__(self) -> str:
        mdp, adversary, feedback, learner, solver = self.names.values()
        adversary += under(feedback)
        learner += "" if solver == "auto" else f" with {solver}"
        return f"{learner} on {mdp} against {adversary}, K={self.episodes:,}, seed {self.seed}"

    def __repr__(self) -> str:
        return f"<Record: {self}>"


class Store:
    """Files are only ever replaced whole, so any number of commands may share a folder."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.runs = self.folder / "runs"

    def path(self, record: Record) -> Path:
        """A failure has a name of its own, so that it never overwrites a result."""
        return self.runs / f"{record.key}{'' if record.result else '.failed'}.json"

    def read(self) -> dict[str, Record]:
        """Every whole record, by key. A result hides a failure of the same run."""
        records: dict[str, Record] = {}
        for path in sorted(self.runs.glob("[!.]*.json")):
            record = _read(path)
            if record and (record.result or record.key not in records):
                records[record.key] = record
        return records

    def save(self, record: Record) -> Record:
        """Write `record`, stamped with the time."""
        record = replace(record, saved=datetime.now(UTC).isoformat(timespec="microseconds"))
        write_whole(self.path(record), record.to_json().encode())
        if record.result:
            self.path(replace(record, result=None)).unlink(missing_ok=True)
        return record


def _read(path: Path) -> Record | None:
    try:
        data = json.loads(path.read_bytes())
        version = data["format"]
        if version <= FORMAT:
            return Record.from_data(data)
    except FileNotFoundError:  # a failure that another command has just made good
        return None
    except (OSError, ValueError, KeyError, TypeError):
        warnings.warn(f"{path} is not a whole result, and is ignored", stacklevel=2)
        return None
    raise InputError(
        f"{path} has format {version}, and this optmdp reads up to {FORMAT}: upgrade optmdp"
    )


def check_writable(folder: Path) -> None:
    """Refuse before any work is done, and create nothing."""
    nearest = next(path for path in [folder, *folder.absolute().parents] if os.path.lexists(path))
    try:
        with TemporaryFile(dir=nearest) as trial:  # permissions alone do not show a full disk
            trial.write(b"?")
    except OSError as error:
        remedy = "choose a writable folder with room"
        raise InputError(f"cannot save in {nearest} ({error.strerror}): {remedy}") from None
