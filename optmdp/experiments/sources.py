"""The files that a run's numbers depend on: optmdp's own source, plug-ins and input files."""

import ast
import hashlib
import os
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from optmdp.errors import InputError

# With the modules at the top, these decide a run's numbers.
_ENGINE = ("adversaries", "episodes", "learners", "mdp", "models", "solvers")

_imported: dict[str, tuple[Any, str]] = {}  # a module's import, and its digest at the time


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
    folders = {"": str(Path(__file__).parents[1])}
    folders |= {name: import_module(f"optmdp.{name}").__path__[0] for name in _ENGINE}
    digest = hashlib.sha256()
    for name, folder in folders.items():
        for path in sorted(Path(folder).glob("**/*.py" if name else "*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def plug_in_sources(name: str) -> list[Source]:
    """An imported module's file, and those of the user's own modules that it imports."""
    module = sys.modules[name]
    if name == "__main__" or not getattr(module, "__file__", None):
        raise InputError(f"the plug-in in {name} has no module of its own: move it to a .py file")
    file = Path(str(module.__file__))
    root = file.parents[name.count(".") + (file.stem == "__init__")]
    installed = root.name in ("site-packages", "dist-packages")  # its neighbours are libraries
    found, waiting = {file.relative_to(root).as_posix(): file}, [name]
    seen = set()
    while waiting:
        current = waiting.pop()
        top = current.partition(".")[0]
        if current in seen or top in ("", "optmdp") or (installed and top != name.split(".")[0]):
            continue
        seen.add(current)
        waiting.append(current.rpartition(".")[0])
        stem = current.replace(".", "/")
        for relative in (f"{stem}.py", f"{stem}/__init__.py"):
            if (root / relative).is_file():
                found[relative] = root / relative
                waiting += _imports(root / relative, relative.rpartition("/")[0].replace("/", "."))
    sources = [Source.of(relative, path) for relative, path in sorted(found.items())]
    for source in sources:
        _check_loaded(source)
    return sources


def _check_loaded(source: Source) -> None:
    """Python runs a module as it was when imported, so the key must not describe a later edit."""
    name = source.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return
    known, digest = _imported.get(name, (None, None))
    if digest != source.digest if known is spec else _newer_than_bytecode(source, spec.cached):
        raise InputError(f"{name} was edited after Python imported it: reload it, or restart")
    _imported[name] = spec, source.digest


def _newer_than_bytecode(source: Source, cached: str | None) -> bool:
    """An import stamps its bytecode with the source's time, in bytes 8 to 12 (PEP 552)."""
    if sys.dont_write_bytecode or not cached or not os.access(cached, os.W_OK):
        return False
    flags, modified = struct.unpack("<II", Path(cached).read_bytes()[4:12])
    return bool(flags == 0 and modified != int(source.path.stat().st_mtime) % 2**32)


def _imports(file: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)
