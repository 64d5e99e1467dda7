"""From a solver's name to its backend."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from optmdp.errors import InputError, unknown
from optmdp.models import MODELS, Language, is_built_in, model_class
from optmdp.solvers.backend import INSTALL, AnyModel, Backend, accuracy_of
from optmdp.solvers.native import NativeBackend
from optmdp.solvers.specs import EVERY_MODEL, SolverSpec, option_value, parse_solvers

# After `native`, in the order that `auto` tries them, each with the language that suits it best.
BACKENDS = {
    "highs": Language.PYOMO,
    "clarabel": Language.CVXPY,
    "scs": Language.CVXPY,
    "scip": Language.PYOMO,
}


@dataclass(frozen=True)
class Choice:
    """One solver spec, read. No backend stands for `auto`."""

    backend: Backend | None = None
    accuracy: float | None = None


def choose(spec: str | Backend | SolverSpec) -> Choice:
    """One solver, from `name:key=value,...`. `accuracy` is ours, and other keys are its own."""
    if isinstance(spec, Backend):
        return Choice(spec)
    if isinstance(spec, str):
        if EVERY_MODEL not in (solvers := parse_solvers(spec)):
            raise InputError(f"{spec} sets solvers by model: name one backend here")
        spec = solvers[EVERY_MODEL]
    if not isinstance(spec, SolverSpec):
        raise InputError(f"{spec!r} is not a solver: give a name or an instance of Backend")
    name, texts = spec
    accuracy = accuracy_of(texts["accuracy"]) if "accuracy" in texts else None
    options = {key: option_value(text) for key, text in texts.items() if key != "accuracy"}
    if name in ("auto", "native") and options:
        raise unknown(f"{name} option", next(iter(options)), ["accuracy"])
    return Choice(None if name == "auto" else make_backend(name, options), accuracy)


def make_backend(name: str, options: dict[str, Any]) -> Backend:
    """A new backend, which shares no state with any other."""
    if name == "native":
        return NativeBackend()
    from optmdp.solvers.discovery import adapter, look_up

    if name in BACKENDS:
        return adapter(BACKENDS[name], name, options)
    if found := look_up(name, options):
        return found
    if name in INSTALL:
        raise InputError(f"{name} is not installed: {INSTALL[name]}")
    raise unknown("solver", name, ["auto", *(known for known, backend in survey() if backend)])


def survey() -> Iterator[tuple[str, Backend | None]]:
    """The standard backends, the plug-ins and the well-known solvers, with None if missing."""
    from optmdp.solvers.discovery import look_up, outside_names

    standard = ["native", *BACKENDS]
    for name in dict.fromkeys([*standard, *INSTALL, *outside_names()]):
        backend = None
        with suppress(InputError):
            backend = make_backend(name, {}) if name in standard else look_up(name, {})
        if backend or name in INSTALL:
            yield name, backend


def backend_table() -> list[dict[str, Any]]:
    """Which backend solves which built-in models, or else how to install it."""
    table = []
    for name, backend in survey():
        models = [one for one in MODELS if backend and backend.solves(model_class(one))]
        hint = INSTALL.get(name, "installed, for models of your own")
        table.append({"name": name, "models": models, "install": "" if models else hint})
    return table


def able_backends(model: AnyModel) -> Iterator[Backend]:
    """The standard backends that solve `model`, fastest first, each loaded only when reached."""
    languages = {form.language for form in model.forms}
    for name in ("native", *sorted(BACKENDS, key=lambda name: BACKENDS[name] not in languages)):
        try:
            backend = make_backend(name, {})
        except InputError:  # not installed
            continue
        if backend.solves(model):
            yield backend


def refusal(backend: Backend, *models: AnyModel) -> InputError:
    """The error for a solver that takes none of these models. It says why, and who does."""
    able = dict.fromkeys(other.name for model in models for other in able_backends(model))
    kinds = [model if isinstance(model, type) else type(model) for model in models]
    names = " or ".join(kind.name if is_built_in(kind) else kind.__name__ for kind in kinds)
    obstacle = backend.obstacle(models[0])
    message = f"{backend.name} cannot solve {names}: use {', '.join(able) or 'another'}"
    return InputError(message + (f" ({obstacle})" if obstacle else ""))
