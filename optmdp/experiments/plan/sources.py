"""The files that a run's numbers depend on: optmdp's own source, and the user's files."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from optmdp.errors import InputError

# With the modules at the top, these decide a run's numbers.
_ENGINE = ("adversaries", "episodes", "learners", "linalg", "mdp", "models", "solvers")


@dataclass(frozen=True)
class Source:
    """A user's file, as it was when the experiment was read."""

    name: str  # as in the spec; for a module, its path from the import root
    path: Path
    digest: str
    stamp: tuple[int, int]

    @classmethod
    def of(cls, name: str, path: Path) -> "Source":
        try:
            stamp = _stamp(path)
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
        return cls(name, path, digest, stamp)

    @property
    def place(self) -> str:
        """The same for every name of one file. It is a digest, so that saved runs show no path."""
        return hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:16]

    def check_unchanged(self) -> None:
        if self.path.is_file() and _stamp(self.path) == self.stamp:
            return
        if Source.of(self.name, self.path).digest != self.digest:
            raise InputError(f"{self.path} changed during the experiment: run it again")


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@cache
def engine_digest() -> str:
    """Changes with any default or rule, whether or not the version number does."""
    folders = {"": str(Path(__file__).parents[2])}
    folders |= {name: import_module(f"optmdp.{name}").__path__[0] for name in _ENGINE}
    digest = hashlib.sha256()
    for name, folder in folders.items():
        for path in sorted(Path(folder).glob("**/*.py" if name else "*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
