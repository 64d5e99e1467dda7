"""Backends beyond the standard ones: plug-ins, and whatever CVXPY or Pyomo finds."""

from functools import cached_property
from importlib.metadata import entry_points
from typing import Any

from optmdp.errors import InputError
from optmdp.models.contract import Answer, Language, Model
from optmdp.solvers.backend import Adapter, AnyModel, Attempt, Backend, Request
from optmdp.specs import load_object

ENTRY_POINTS = "optmdp.backends"

_ADAPTERS = {
    Language.PYOMO: "optmdp.solvers.pyomo_backend:PyomoBackend",
    Language.CVXPY: "optmdp.solvers.cvxpy_backend:CvxpyBackend",
}


class _BothLanguages(Backend):
    """A solver through Pyomo, and through CVXPY for a model that Pyomo cannot give it."""

    may_crash = False

    def __init__(self, pyomo: Adapter) -> None:
        self.name, self.options, self._pyomo = pyomo.name, pyomo.options, pyomo

    @cached_property
    def _cvxpy(self) -> Backend | None:  # made late, since CVXPY is slow to import
        found = _finds(Language.CVXPY, self.name)
        return adapter(Language.CVXPY, self.name, self.options) if found else None

    def _for(self, model: AnyModel) -> Backend:
        stated = any(form.language is Language.CVXPY for form in model.forms)
        return (self._cvxpy if stated and not self._pyomo.solves(model) else None) or self._pyomo

    def solves(self, model: AnyModel) -> bool:
        return self._for(model).solves(model)

    def obstacle(self, model: AnyModel) -> str:
        return self._for(model).obstacle(model)

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        return self._for(model).attempt(model, request)


def adapter(language: Language, name: str, options: dict[str, Any]) -> Backend:
    """The solver that this language finds under this name."""
    found: Adapter = load_object(_ADAPTERS[language])(name, options)
    return _BothLanguages(found) if language is Language.PYOMO else found


def outside_names() -> list[str]:
    """The plug-ins that have an entry point, and the solvers that CVXPY finds."""
    from optmdp.solvers.cvxpy_internals import installed_solvers

    names = [*entry_points(group=ENTRY_POINTS).names, *installed_solvers()]
    return sorted({name.lower() for name in names} - {"ecos_bb"})  # CVXPY advises against it


def look_up(name: str, options: dict[str, Any]) -> Backend | None:
    """The plug-in `package.module:Class`, or the entry point or outside solver of this name."""
    paths = {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}
    if ":" in name or name in paths:
        return _plug_in(paths.get(name, name), options)
    for language in _ADAPTERS:
        if _finds(language, name):
            return adapter(language, name, options)
    if name in outside_names():
        raise InputError(f"CVXPY has {name} only for nonlinear programs: use a conic or QP solver")
    return None


def _finds(language: Language, name: str) -> bool:
    try:
        adapter(language, name, {})
    except InputError:
        return False
    return True


def _plug_in(path: str, options: dict[str, Any]) -> Backend:
    kind = load_object(path)
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise InputError(f"{path} is not a backend: subclass optmdp.solvers.Backend")
    try:
        return kind(**options)
    except TypeError as error:
        raise InputError(f"cannot make {path} ({error}): check its options") from None
