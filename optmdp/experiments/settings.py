"""From a spec as it was written to what it means, so that equal runs get equal keys."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os.path import isfile  # Path.is_file raises on text too long to be a name
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import BaseModel

from optmdp.adversaries import ADVERSARIES, Stored, make_adversary
from optmdp.errors import InputError
from optmdp.experiments.grid import Entry
from optmdp.experiments.plug_ins import module_names, plug_in_sources
from optmdp.experiments.sources import Source
from optmdp.experiments.store import Setting
from optmdp.learners import LEARNERS, make_learner
from optmdp.mdp.catalogue import FAMILIES, SOURCES
from optmdp.solvers.specs import parse_solvers
from optmdp.specs import NAMES_A_FILE, Options, build, load_object, parse_spec, write_spec

_FILE_SUFFIXES = (".csv", ".tsv", ".npy", ".npz")
_BUILT_IN = {"mdp": FAMILIES, "adversary": ADVERSARIES, "learner": LEARNERS}
_NAME = ""  # among a spec's files, the key of the one that is its name


@dataclass(frozen=True)
class Part:
    """A run's MDP, adversary, learner or solver: how it is recorded, and how to make it."""

    setting: Setting
    name: str
    options: dict[str, str]  # as written
    files: dict[str, Source]  # by the option that names each
    modules: list[Source]

    @property
    def sources(self) -> list[Source]:
        return [*self.files.values(), *self.modules]

    def spec(self, copies: Callable[[Source], Path] | None = None) -> str:
        """The spec to run, on the files themselves or on `copies` of them."""
        paths = {key: copies(file) if copies else file.path for key, file in self.files.items()}
        return _located(self.name, self.options, paths)


def resolve(entry: Entry) -> Part:
    """Call this while `importing` the modules that lie beside the entry."""
    written, files = entry.spec.strip(), {}
    name, given = (written, {}) if entry.axis == "solver" else parse_spec(written, entry.folder)
    is_file = entry.axis != "solver" and name.lower().endswith(_FILE_SUFFIXES)
    plug_ins = [] if is_file else module_names(written)
    modules = [source for module in plug_ins for source in plug_in_sources(module, entry.folder)]
    options: dict[str, Any] = {}
    if entry.axis == "solver":
        spec = _solver(written)
    else:
        named = {_NAME: Source.of(Path(name).as_posix(), entry.folder / name)} if is_file else {}
        files = named or dict(_option_files(entry, name, given))
        spec, options = _meaning(entry.axis, name, given, files)
    sources = [*files.values(), *modules]
    inputs, places = {s.name: s.digest for s in sources}, {s.name: s.place for s in sources}
    return Part(Setting(spec, options, inputs, entry.label, places), name, given, files, modules)


def _option_files(
    entry: Entry, name: str, given: Mapping[str, str]
) -> Iterator[tuple[str, Source]]:
    """The files that options name, as written or by default: beside the entry, or else here.

    A built-in declares such options. A plug-in need not, so any text of its options may be a path.
    """
    built_in = _BUILT_IN[entry.axis]
    if name not in built_in and ":" not in name:
        return
    owner = load_object(built_in.get(name, name))
    fields = getattr(owner, "model_fields", {})
    for key, text in (_defaults(owner) | dict(given)).items():
        field = fields.get(key)
        declared = field and (field.annotation is Path or NAMES_A_FILE in field.metadata)
        free = name not in built_in and not (field and get_origin(field.annotation) is Literal)
        if (
            (declared or free)
            and isinstance(text, str | Path)
            and isinstance(_typed(str(text)), str)
        ):
            places = [entry.folder / text, Path(text)]
            if path := next(filter(isfile, places), None):
                yield key, Source.of(Path(text).as_posix(), path)


def _located(name: str, options: Mapping[str, str], paths: Mapping[str, Path]) -> str:
    parts = {_NAME: name, **options, **paths}
    return write_spec(str(parts.pop(_NAME)), parts)


def _meaning(
    axis: str, name: str, given: Mapping[str, str], files: Mapping[str, Source]
) -> tuple[str, dict[str, Any]]:
    """The shortest spelling of a spec, and all its options with the defaults filled in."""
    values: dict[str, Any] = {key: _typed(text) for key, text in given.items()}
    if _NAME in files:
        reader = SOURCES.get(f"FILE{Path(name).suffix.lower()}") if axis == "mdp" else None
        name, defaults = files[_NAME].name, _defaults(load_object(reader) if reader else Stored)
    elif axis == "mdp" and name not in FAMILIES and ":" not in name:
        name, defaults = _environment(name)
    else:
        made = _made(axis, _located(name, given, {key: file.path for key, file in files.items()}))
        defaults = _defaults(type(made)) if isinstance(made, Options) else {}
        values = made.model_dump() if isinstance(made, Options) else dict(given)
    values |= {key: file.name for key, file in files.items() if key != _NAME}
    changed = {
        key: values.get(key, text)
        for key, text in given.items()
        if key not in defaults or _text(values.get(key)) != _text(defaults[key])
    }
    options = json.dumps(defaults | values, default=_name_of)
    return _spell(name, changed), json.loads(options)


def _made(axis: str, spec: str) -> object:
    try:
        if axis == "mdp":
            return build("MDP", spec, FAMILIES)
        return make_learner(spec) if axis == "learner" else make_adversary(spec)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"making {spec} raised {error!r}: check its options") from error


def _environment(name: str) -> tuple[str, dict[str, Any]]:
    """A Gymnasium id with its version, and its defaults. Building it reports any fault."""
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

    from optmdp.mdp.importers import toy_text

    identifier = toy_text.resolve_id(name) or name
    if identifier not in toy_text.known_ids():
        return identifier, {}
    spec = gymnasium.spec(identifier)
    parameters = inspect.signature(load_env_creator(str(spec.entry_point))).parameters
    defaults = {key: parameter.default for key, parameter in parameters.items()}
    return identifier, defaults | spec.kwargs | _defaults(toy_text.ToyText)


def _solver(spec: str) -> str:
    return ",".join(
        (f"{model}=" if model else "") + _spell(name, {k: _typed(options[k]) for k in options})
        for model, (name, options) in sorted(parse_solvers(spec).items())
    )


def _defaults(owner: Any) -> dict[str, Any]:
    """Of a class's fields, or a function's parameters."""
    if isinstance(owner, type) and issubclass(owner, BaseModel):
        fields = owner.model_fields.items()
        return {key: field.default for key, field in fields if not field.is_required()}
    parameters = inspect.signature(owner).parameters if inspect.isfunction(owner) else {}
    return {key: each.default for key, each in parameters.items() if each.default is not each.empty}


def _typed(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return int(float(text)) if float(text).is_integer() else float(text)
    return text


def _text(value: Any) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _name_of(value: Any) -> str:
    """For an option that JSON cannot hold. Its spec and its source are in the key already."""
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def _spell(name: str, options: Mapping[str, Any]) -> str:
    return write_spec(name, {key: _text(options[key]) for key in sorted(options)})
