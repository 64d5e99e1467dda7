"""From a solver's name to its backend."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from optmdp.errors import InputError, unknown
from optmdp.models import Model
from optmdp.solvers.backend import Backend, accuracy_of
from optmdp.solvers.native import NativeBackend
from optmdp.specs import load_object, parse_spec

_CVXPY = "optmdp.solvers.cvxpy_backend:CvxpyBackend"
_PYOMO = "optmdp.solvers.pyomo_backend:PyomoBackend"

# After `native`, in the order that `auto` tries them.
BACKENDS = {"highs": _PYOMO, "clarabel": _CVXPY, "scs": _CVXPY, "scip": _PYOMO}


@dataclass(frozen=True)
class Choice:
    """One solver spec, read. No backend stands for `auto`."""

    backend: Backend | None = None
    accuracy: float | None = None


def choose(spec: str | Backend) -> Choice:
    """Read `name:key=value,...`. The key `accuracy` is ours, and the others go to the solver."""
    if isinstance(spec, Backend):
        return Choice(spec)
    if not isinstance(spec, str):
        raise InputError(f"{spec!r} is not a solver: give a name or an instance of Backend")
    name, texts = parse_spec(spec)
    accuracy = accuracy_of(texts.pop("accuracy")) if "accuracy" in texts else None
    options = {key: _typed(text) for key, text in texts.items()}
    name = name if ":" in name else name.lower()
    if name in ("auto", "native") and options:
        raise unknown(f"{name} option", next(iter(options)), ["accuracy"])
    return Choice(None if name == "auto" else make_backend(name, options), accuracy)


def make_backend(name: str, options: dict[str, Any]) -> Backend:
    """A new backend, which shares no state with any other."""
    if name == "native":
        return NativeBackend()
    if name in BACKENDS:
        backend: Backend = load_object(BACKENDS[name])(name, options)
        return backend
    from optmdp.solvers.discovery import discover

    return discover(name, options)


def able_backends(model: type[Model[Any]] | Model[Any]) -> Iterator[Backend]:
    """The standard backends that solve `model`, fastest first, each loaded only when reached."""
    for name in ("native", *BACKENDS):
        try:
            backend = make_backend(name, {})
        except InputError:  # not installed
            continue
        if backend.solves(model):
            yield backend


def _typed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text.lower())
    with suppress(ValueError):
        return float(text)
    return text
