"""Backends beyond the standard ones: plug-ins, and whatever CVXPY or Pyomo finds."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from optmdp.errors import InputError
from optmdp.models import MODELS, model_class
from optmdp.models.contract import Answer, Model
from optmdp.solvers.backend import AnyModel, Attempt, Backend, Request
from optmdp.specs import load_object

ENTRY_POINTS = "optmdp.backends"


class _BothLanguages(Backend):
    """One solver that both CVXPY and Pyomo reach. A model takes the first that can state it."""

    may_crash = False

    def __init__(self, backends: Sequence[Backend]) -> None:
        self.name, self._backends = backends[0].name, backends

    def solves(self, model: AnyModel) -> bool:
        return any(backend.solves(model) for backend in self._backends)

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        return next(one for one in self._backends if one.solves(model)).attempt(model, request)


def outside_names() -> list[str]:
    """The plug-ins that have an entry point, and the conic solvers that CVXPY finds."""
    from optmdp.solvers.cvxpy_internals import conic_solvers

    names = [*entry_points(group=ENTRY_POINTS).names, *conic_solvers()]
    return sorted({name.lower() for name in names} - {"ecos_bb"})


def look_up(name: str, options: dict[str, Any]) -> Backend | None:
    """The plug-in `package.module:Class`, or the entry point or outside solver of this name."""
    paths = {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}
    if ":" in name or name in paths:
        return _plug_in(paths.get(name, name), options)

    from optmdp.solvers.cvxpy_backend import CvxpyBackend
    from optmdp.solvers.pyomo_backend import PyomoBackend

    found = [kind(name, options) for kind in (PyomoBackend, CvxpyBackend) if _finds(kind, name)]
    return _BothLanguages(found) if len(found) > 1 else next(iter(found), None)


def _finds(kind: Any, name: str) -> bool:
    """Whether a generic backend can use the solver, and can state some model to it."""
    try:
        backend = kind(name)
    except InputError:
        return False
    return any(backend.solves(model_class(model)) for model in MODELS)


def _plug_in(path: str, options: dict[str, Any]) -> Backend:
    kind = load_object(path)
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise InputError(f"{path} is not a backend: subclass optmdp.solvers.Backend")
    try:
        return kind(**options)
    except TypeError as error:
        raise InputError(f"cannot make {path} ({error}): check its options") from None
