"""What every backend is, and what a solve returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple

from optmdp.arrays import Floats
from optmdp.errors import InputError, reraise_interrupt
from optmdp.models.contract import Answer, Capability, Certificate, Form, Language, Model, Status

AnyModel = type[Model[Any]] | Model[Any]

ACCURACY = {"low": 1e-2, "medium": 1e-4, "high": 1e-9}


def accuracy_of(given: str | float) -> float:
    """The largest certified gap to accept, from its name or a number."""
    try:
        accuracy = float(ACCURACY.get(str(given), given))
    except (TypeError, ValueError):
        accuracy = 0.0
    if not 0 < accuracy < float("inf"):
        raise InputError(f"accuracy is {given!r}: give {', '.join(ACCURACY)} or a positive number")
    return accuracy


def crash_report(error: BaseException) -> str:
    """A solver's exception as a one-line status. Ctrl-C, an exit and bad input are raised again."""
    reraise_interrupt(error)
    if isinstance(error, InputError | SystemExit):
        raise error
    return " ".join(f"{type(error).__name__}: {error}".split())


@dataclass(frozen=True)
class Request(Generic[Answer]):
    """What is asked of a backend."""

    accuracy: float
    warm_start: Answer | None = None
    time_limit: float | None = None


class Round(NamedTuple):
    """One call of a solver on one of a model's programs."""

    number: int  # 1 for a program's first statement, 2 for the next, and so on
    solver_status: str
    gap: float | None = None  # of its point; None where the model did not ask for refinement


@dataclass(frozen=True)
class Attempt(Generic[Answer]):
    """A backend's uncertified answer."""

    x: Answer | None
    solver_status: str = "finished"
    build_seconds: float = 0.0  # the part of the call spent building and compiling the model
    out_of_time: bool = False
    rounds: tuple[Round, ...] = ()


class Backend(ABC):
    """A way to solve some of the models."""

    name: str
    default_accuracy: str = "medium"
    may_crash: bool = True  # whether an exception from `attempt` is a status, and not our own bug

    @abstractmethod
    def solves(self, model: AnyModel) -> bool:
        """Whether this backend can solve such a model."""

    @abstractmethod
    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        """Try to solve `model`."""


class Adapter(Backend):
    """A modelling language's solver `name`. `options` go to it as they are, and override ours."""

    language: ClassVar[Language]
    capabilities: set[Capability]
    may_crash = False  # the solver's own crashes are caught where it is called

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        self.name, self.options = name.lower(), dict(options or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.options)  # what it has built stays behind

    def solves(self, model: AnyModel) -> bool:
        return self._form(model) is not None

    def _form(self, model: AnyModel) -> Form | None:
        mine = (form for form in model.forms if form.language is self.language)
        return next((form for form in mine if form.needs <= self.capabilities), None)


@dataclass(frozen=True)
class Solution(Generic[Answer]):
    """An answer with its certificate."""

    x: Answer
    status: Status
    certificate: Certificate
    solver: str
    solver_status: str
    build_seconds: float
    solve_seconds: float
    failures: tuple["Solution[Answer]", ...] = ()  # the other backends that `auto` tried
    rounds: tuple[Round, ...] = ()  # each call of a CVXPY or Pyomo solver, in order

    @property
    def gap(self) -> float:
        return self.certificate.gap

    @property
    def objective(self) -> float | Floats:
        return self.certificate.objective
