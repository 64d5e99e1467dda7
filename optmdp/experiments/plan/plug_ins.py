"""Which files a plug-in's source is, and how a study gets the modules that lie beside it."""

import ast
import importlib
import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

from optmdp.errors import InputError
from optmdp.experiments.plan.sources import Source

_PLUG_IN = re.compile(r"(?:^|=)\s*([^\W\d][\w.]*):(?:[^\W\d]\w*|[\w./-]+-v\d+)\s*(?=$|[:,])")
_NEVER_A_USERS = {"", "optmdp", *sys.stdlib_module_names}

_imported: dict[str, tuple[Any, str]] = {}  # a module's import, and its digest at the time


def module_names(spec: str) -> list[str]:
    """The modules of every `package.module:Class` or `package.module:Name-v0` in a spec."""
    return _PLUG_IN.findall(spec)


def source_files(name: str, folder: Path) -> dict[str, Path]:
    """A plug-in's file, and those of the user's modules that it imports, by path from their root.

    A module in `folder` comes before any on Python's path. Installed libraries are not followed.
    """
    found: dict[str, Path] = {}
    waiting, seen = [name], set()
    while waiting:
        current = waiting.pop()
        if current in seen:
            continue
        seen.add(current)
        waiting.append(current.rpartition(".")[0])
        for root in _roots(current, folder, plug_in=top_module(current) == top_module(name)):
            if relative := _file_of(current, root):
                found[relative] = root / relative
                waiting += _imports(root / relative, relative.rpartition("/")[0].replace("/", "."))
                break
    return dict(sorted(found.items()))


def top_module(name: str) -> str:
    """The top package of a module, given by its name or its path."""
    return re.split(r"[./]", name)[0]


def _file_of(name: str, root: Path) -> str | None:
    stem = name.replace(".", "/")
    files = (f"{stem}/__init__.py", f"{stem}.py")
    return next((file for file in files if (root / file).is_file()), None)


def _roots(name: str, folder: Path, plug_in: bool) -> Iterator[Path]:
    """The folders in which a user's module may lie, in the order of precedence."""
    top = top_module(name)
    if top in _NEVER_A_USERS and not (plug_in and top not in sys.modules):
        return
    yield folder
    try:
        spec = None if top in _NEVER_A_USERS or _file_of(top, folder) else find_spec(top)
    except ValueError:  # a module made in memory
        return
    if spec and (spec.submodule_search_locations or spec.has_location):
        for place in spec.submodule_search_locations or [str(spec.origin)]:
            root = Path(place).parent
            if plug_in or root.name not in ("site-packages", "dist-packages"):
                yield root


def _imports(file: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError):  # importing it says what is wrong
        return
    depth = package.count(".") + bool(package)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from module_names(node.value)  # a spec, or an environment's entry point


def homes_of(specs: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """For specs and their folders, the folder of each top module that lies in one of them."""
    homes: dict[str, Path] = {}
    for spec, given in dict.fromkeys(specs):
        folder = given.resolve()
        for name in module_names(spec):
            files = source_files(name, folder)
            if not files and top_module(name) in sys.stdlib_module_names and _file_of(name, folder):
                raise InputError(f"{name} is also a module of Python's own: rename the plug-in")
            for top in [top_module(file) for file, path in files.items() if path == folder / file]:
                if homes.setdefault(top, folder) != folder:
                    found = f"{homes[top]} and {folder} each have a module {top}"
                    raise InputError(f"{found}, and this experiment needs both: rename one")
    return homes


class _FromSource(SourceFileLoader):
    """Ignores bytecode, which misses a second edit within one second if the size stays the same."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, homes: Mapping[str, Path]) -> None:
        self._homes = homes

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if top_module(name) not in self._homes:
            return None
        spec = PathFinder.find_spec(name, path or [str(self._homes[name])])
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FromSource(name, spec.loader.path)
        return spec


@contextmanager
def importing(homes: Mapping[str, Path]) -> Iterator[None]:
    """Within, each of these modules is imported afresh from its folder, whatever has its name.

    Afterwards they are forgotten, and any modules that had their names are back.
    """

    def withdraw(tops: Iterable[str]) -> dict[str, Any]:
        wanted = set(tops)
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if top_module(name) in wanted
        }

    # At the end of the path, a folder serves imports that no statement shows, and hides no library.
    added = sorted({str(folder) for folder in homes.values()} - set(sys.path))
    finder, displaced = _Finder(homes), withdraw(homes)
    before = set(sys.modules)
    sys.meta_path.insert(0, finder)
    sys.path += added
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = [place for place in sys.path if place not in added]
        for name in set(sys.modules) - before:
            file = getattr(sys.modules.get(name), "__file__", None)
            if file and str(Path(file).parent) in added:
                del sys.modules[name]
        withdraw(homes)
        sys.modules.update(displaced)


def plug_in_sources(name: str, folder: Path) -> list[Source]:
    """Import a plug-in's module, and return the source that it stands on."""
    if top_module(name) == "optmdp":
        return []
    files = source_files(name, folder.resolve())
    try:
        module = importlib.import_module(name)
    except ImportError:  # building the spec says so, with the remedy
        return []
    except Exception as error:
        raise InputError(f"importing {name} raised {error!r}: mend the plug-in") from error
    if not files and top_module(name) in sys.stdlib_module_names:
        return []
    if name == "__main__" or not getattr(module, "__file__", None):
        raise InputError(f"the plug-in in {name} has no module of its own: move it to a .py file")
    if (file := Path(str(module.__file__))).suffix != ".py":  # a compiled module
        files["/".join([*name.split(".")[:-1], file.name])] = file
    sources = [Source.of(relative, path) for relative, path in files.items()]
    for source in sources:
        _check_loaded(source)
    return sources


def _check_loaded(source: Source) -> None:
    """Python runs a module as it was when imported, so the key must not describe a later edit."""
    name = source.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or isinstance(spec.loader, _FromSource):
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
