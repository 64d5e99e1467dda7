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
from optmdp.episodes.feedback import FEEDBACKS, make_feedback
from optmdp.errors import InputError
from optmdp.experiments.plan.grid import Entry
from optmdp.experiments.plan.plug_ins import module_names, plug_in_sources
from optmdp.experiments.plan.sources import Source
from optmdp.experiments.store.records import Setting
from optmdp.learners import LEARNERS, make_learner
from optmdp.mdp.catalogue import FAMILIES, SOURCES, names_an_environment
from optmdp.solvers.specs import parse_solvers
from optmdp.specs import NAMES_A_FILE, Options, build, load_object, parse_spec, write_spec

_FILE_SUFFIXES = (".csv", ".tsv", ".npy", ".npz")
_BUILT_IN = {"mdp": FAMILIES, "adversary": ADVERSARIES, "feedback": FEEDBACKS, "learner": LEARNERS}
_MAKERS: dict[str, Callable[[str], object]] = {
    "mdp": lambda spec: build("MDP", spec, FAMILIES),
    "adversary": make_adversary,
    "feedback": make_feedback,
    "learner": make_learner,
}
_NAME = ""  # among a spec's files, the key of the one that is its name


@dataclass(frozen=True)
class Part:
    """One of a run's specs: how it is recorded, and how to make it."""

    setting: Setting
    name: str
    options: dict[str, str]  # as written
    files: dict[str, Source]  # by the option that names each
    modules: list[Source]
    opened: list[Source]  # by a plug-in's own code, from a default that no spec can redirect

    @property
    def sources(self) -> list[Source]:
        return [*self.files.values(), *self.opened, *self.modules]

    def spec(self, copies: Callable[[Source], Path] | None = None) -> str:
        """The spec to run, on the files themselves or on `copies` of them."""
        paths = {key: copies(file) if copies else file.path for key, file in self.files.items()}
        return _located(self.name, self.options, paths)


def resolve(entry: Entry) -> Part:
    """Call this while `importing` the modules that lie beside the entry."""
    written, files, opened = entry.spec.strip(), {}, []
    name, given = (written, {}) if entry.axis == "solver" else parse_spec(written, entry.folder)
    is_file = entry.axis != "solver" and name.lower().endswith(_FILE_SUFFIXES)
    plug_ins = [] if is_file else module_names(written)
    modules = [source for module in plug_ins for source in plug_in_sources(module, entry.folder)]
    if is_file:
        files = {_NAME: Source.of(Path(name).as_posix(), entry.folder / name)}
    elif entry.axis != "solver" and (":" in name or name in _BUILT_IN[entry.axis]):
        owner = _owner(entry.axis, name)
        files = dict(_option_files(entry, owner, given, plug_in=":" in name))
        opened = _default_files(owner, given)
    spec, options = (
        (_solver(written), {})
        if entry.axis == "solver"
        else _meaning(entry.axis, name, given, files)
    )
    sources = [*files.values(), *opened, *modules]
    inputs, places = {s.name: s.digest for s in sources}, {s.name: s.place for s in sources}
    setting = Setting(spec, options, inputs, entry.label, places)
    return Part(setting, name, given, files, modules, opened)


def _owner(axis: str, name: str) -> Any:
    """The class or function that takes a spec's options. A Gymnasium id has none to load."""
    with suppress(InputError):  # making the spec says what is wrong with it
        return load_object(_BUILT_IN[axis].get(name, name))


def _option_files(
    entry: Entry, owner: Any, given: Mapping[str, str], plug_in: bool
) -> Iterator[tuple[str, Source]]:
    """The files that options name, as written or by default: beside the entry, or else here.

    A built-in declares such options. A plug-in need not, so any text of its options may be a path.
    """
    fields = getattr(owner, "model_fields", {})
    for key, text in ((_defaults(owner) if fields else {}) | dict(given)).items():
        field = fields.get(key)
        declared = field and (field.annotation is Path or NAMES_A_FILE in field.metadata)
        free = plug_in and not (field and get_origin(field.annotation) is Literal)
        if (declared or free) and _is_text(text):
            places = [entry.folder / text, Path(text)]
            if path := next(filter(isfile, places), None):
                yield key, Source.of(Path(text).as_posix(), path)


def _default_files(owner: Any, given: Mapping[str, str]) -> list[Source]:
    """The files that the defaults of a function or a plain class name, from the working folder."""
    defaults = {} if hasattr(owner, "model_fields") else _defaults(owner)
    paths = [Path(text) for key, text in defaults.items() if key not in given and _is_text(text)]
    return [Source.of(path.as_posix(), path) for path in filter(isfile, paths)]


def _is_text(value: Any) -> bool:
    return isinstance(value, str | Path) and isinstance(_typed(str(value)), str)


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
    elif axis == "mdp" and name not in FAMILIES and (":" not in name or names_an_environment(name)):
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
        return _MAKERS[axis](spec)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"making {spec} raised {error!r}: check its options") from error


def _environment(name: str) -> tuple[str, dict[str, Any]]:
    """A Gymnasium id with its version, and its defaults. Building it reports any fault."""
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

    from optmdp.mdp.importers import toy_text

    if ":" in name:
        return name, {}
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
    """Of a model's fields, or of the parameters of a function or any other class."""
    if isinstance(owner, type) and issubclass(owner, BaseModel):
        fields = owner.model_fields.items()
        return {key: field.default for key, field in fields if not field.is_required()}
    function = owner.__init__ if isinstance(owner, type) else owner  # type: ignore[misc]
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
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
