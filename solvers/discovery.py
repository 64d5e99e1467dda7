"""Backends beyond the standard ones: plug-ins, and whatever CVXPY or Pyomo finds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from optmdp.errors import InputError, unknown
from optmdp.models import MODELS, model_class
from optmdp.models.contract import Answer, Model
from optmdp.solvers.backend import Attempt, Backend, Request
from optmdp.solvers.catalogue import BACKENDS, make_backend
from optmdp.specs import load_object

ENTRY_POINTS = "optmdp.backends"

INSTALL = {
    "scip": "pip install pyscipopt",
    "cvxopt": "pip install cvxopt",
    "ecos": "pip install ecos",
    "glpk": "put glpsol on the PATH (apt install glpk-utils, or conda install glpk)",
    "cbc": "put cbc on the PATH (apt install coinor-cbc, or conda install coin-or-cbc)",
    "gurobi": "pip install gurobipy, with a licence",
    "mosek": "pip install mosek, with a licence",
}


class _BothLanguages(Backend):
    """One solver that both CVXPY and Pyomo reach. A model takes the first that can state it."""

    def __init__(self, backends: Sequence[Backend]) -> None:
        self.name, self._backends = backends[0].name, backends

    def solves(self, model: type[Model[Any]] | Model[Any]) -> bool:
        return any(backend.solves(model) for backend in self._backends)

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        return next(one for one in self._backends if one.solves(model)).attempt(model, request)


def discover(name: str, options: dict[str, Any]) -> Backend:
    """The plug-in `package.module:Class`, or the entry point or outside solver of this name."""
    if found := _look_up(name, options):
        return found
    if name in INSTALL:
        raise InputError(f"{name} is not installed: {INSTALL[name]}")
    raise unknown("solver", name, ["auto", *(known for known, backend in survey() if backend)])


def survey() -> Iterator[tuple[str, Backend | None]]:
    """The standard backends, the plug-ins and the well-known solvers, with None if missing."""
    from cvxpy.reductions.solvers.defines import INSTALLED_CONIC_SOLVERS

    others = [*entry_points(group=ENTRY_POINTS).names, *set(INSTALLED_CONIC_SOLVERS) - {"ECOS_BB"}]
    standard = ["native", *BACKENDS]
    for name in dict.fromkeys([*standard, *INSTALL, *sorted(map(str.lower, others))]):
        backend = None
        with suppress(InputError):
            backend = make_backend(name, {}) if name in standard else _look_up(name, {})
        if backend or name in INSTALL:
            yield name, backend


def backend_table() -> list[dict[str, Any]]:
    """Which backend solves which models, or else how to install it."""
    return [
        {"name": name, "models": _models_of(backend), "install": ""}
        if backend
        else {"name": name, "models": [], "install": INSTALL[name]}
        for name, backend in survey()
    ]


def _look_up(name: str, options: dict[str, Any]) -> Backend | None:
    paths = {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}
    if ":" in name or name in paths:
        return _plug_in(paths.get(name, name), options)

    from optmdp.solvers.cvxpy_backend import CvxpyBackend
    from optmdp.solvers.pyomo_backend import PyomoBackend

    found = [kind(name, options) for kind in (PyomoBackend, CvxpyBackend) if _finds(kind, name)]
    return _BothLanguages(found) if len(found) > 1 else next(iter(found), None)


def _models_of(backend: Backend) -> list[str]:
    return [name for name in MODELS if backend.solves(model_class(name))]


def _finds(kind: Any, name: str) -> bool:
    """Whether a generic backend can use the solver, and can state some model to it."""
    try:
        return bool(_models_of(kind(name)))
    except InputError:
        return False


def _plug_in(path: str, options: dict[str, Any]) -> Backend:
    kind = load_object(path)
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise InputError(f"{path} is not a backend: subclass optmdp.solvers.Backend")
    try:
        return kind(**options)
    except TypeError as error:
        raise InputError(f"cannot make {path} ({error}): check its options") from None
