"""From a spec as it was written to what it means, so that equal runs get equal keys."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from os.path import isfile  # Path.is_file raises on text too long to be a name
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from optmdp.adversaries import Adversary, make_adversary
from optmdp.errors import InputError
from optmdp.experiments.grid import Entry
from optmdp.experiments.sources import Source, plug_in_sources
from optmdp.experiments.store import Setting
from optmdp.learners import make_learner
from optmdp.mdp.catalogue import FAMILIES, SOURCES
from optmdp.solvers.specs import parse_solvers
from optmdp.specs import Options, build, load_object, parse_spec

_FILE_SUFFIXES = (".csv", ".npy", ".npz")
_PLUG_IN = re.compile(r"(?:^|=)\s*([^\W\d][\w.]*):[^\W\d]\w*\s*(?=$|[:,])")


@dataclass(frozen=True)
class Part:
    """A run's MDP, adversary, learner or solver: how it is recorded, and how to make it."""

    setting: Setting
    written: str
    files: dict[str, Source]  # by the text that names each in `written`
    modules: list[Source]

    def spec(self, copies: Callable[[Source], Path] | None) -> str:
        """The spec to run, on the files themselves or on `copies` of them."""
        paths = {text: copies(file) if copies else file.path for text, file in self.files.items()}
        return _renamed(self.written, paths)


def resolve(entry: Entry) -> Part:
    written = entry.spec.strip()
    files = _files(entry)
    modules = _modules(written, entry.folder)
    options: dict[str, Any] = {}
    if entry.axis == "solver":
        spec = _solver(written)
    else:
        located = _renamed(written, {text: file.path for text, file in files.items()})
        spec, options = _meaning(entry.axis, written, located, files)
    inputs = {source.name: source.digest for source in [*files.values(), *modules]}
    return Part(Setting(spec, options, inputs, entry.label), written, files, modules)


def _files(entry: Entry) -> dict[str, Source]:
    """The file that a spec names, and any that a plug-in's options do."""
    if entry.axis == "solver":
        return {}
    name, options = parse_spec(entry.spec)
    texts = []
    if name.lower().endswith(_FILE_SUFFIXES):
        texts = [name]
    elif ":" in name:
        words = [text for text in options.values() if isinstance(_typed(text), str)]
        texts = [text for text in words if isfile(entry.folder / text)]  # noqa: PTH113
    return {text: Source.of(Path(text).as_posix(), entry.folder / text) for text in texts}


def _modules(spec: str, folder: Path) -> list[Source]:
    sources = []
    for name in _PLUG_IN.findall(spec):
        if str(folder.resolve()) not in sys.path:
            sys.path.append(str(folder.resolve()))
        if name.partition(".")[0] not in {"optmdp", *sys.stdlib_module_names}:
            try:
                import_module(name)
            except ImportError:  # building the spec says so, with the remedy
                continue
            except Exception as error:
                raise InputError(f"importing {name} raised {error!r}: mend the plug-in") from error
            sources += plug_in_sources(name)
    return sources


def _meaning(
    axis: str, written: str, located: str, files: Mapping[str, Source]
) -> tuple[str, dict[str, Any]]:
    """The shortest spelling of a spec, and all its options with the defaults filled in."""
    name, given = parse_spec(written)
    paths = {key: files[text].name for key, text in given.items() if text in files}
    values: dict[str, Any] = {key: _typed(text) for key, text in given.items()}
    if name in files:
        reader = SOURCES.get(f"FILE{Path(name).suffix.lower()}")
        name, defaults = files[name].name, _defaults(load_object(reader) if reader else Adversary)
    elif axis == "mdp" and name not in FAMILIES and ":" not in name:
        name, defaults = _environment(name)
    else:
        made = _made(axis, located)
        defaults = _defaults(type(made)) if isinstance(made, Options) else {}
        values = made.model_dump() if isinstance(made, Options) else dict(given)
    values |= paths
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


def _defaults(owner: type[BaseModel]) -> dict[str, Any]:
    fields = owner.model_fields.items()
    return {key: field.default for key, field in fields if not field.is_required()}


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
    listing = ",".join(f"{key}={_text(options[key])}" for key in sorted(options))
    return f"{name}:{listing}" if listing else name


def _renamed(spec: str, names: Mapping[str, Path]) -> str:
    if not names:
        return spec
    name, options = parse_spec(spec)
    listing = ",".join(f"{key}={names.get(text, text)}" for key, text in options.items())
    return str(names.get(name, name)) + (f":{listing}" if listing else "")
