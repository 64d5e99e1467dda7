"""What every backend is, and what a solve returns."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import inf
from time import perf_counter
from typing import Any, ClassVar, Generic

from optmdp.arrays import Floats
from optmdp.errors import InputError, reraise_interrupt
from optmdp.models import Capability, Certificate, Form, Language, Model, Outcome, Program, Status
from optmdp.models.contract import Answer
from optmdp.solvers.refinement import Refinement, Round

AnyModel = type[Model[Any]] | Model[Any]

ACCURACY = {"low": 1e-2, "medium": 1e-4, "high": 1e-9}

INSTALL = {
    "scip": "pip install pyscipopt",
    "cvxopt": "pip install cvxopt",
    "ecos": "pip install ecos",
    "piqp": "pip install piqp",
    "glpk": "put glpsol on the PATH (apt install glpk-utils, or conda install glpk)",
    "cbc": "put cbc on the PATH (apt install coinor-cbc, or conda install coin-or-cbc)",
    "gurobi": "pip install gurobipy, with a licence",
    "mosek": "pip install mosek, with a licence",
}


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

    def obstacle(self, model: AnyModel) -> str:
        """Why it does not solve such a model, where it can tell."""
        return ""


@dataclass
class Call:
    """The account of one attempt, which may be many programs."""

    deadline: float
    iterates: ChainMap[Hashable, Any]  # the solver's, by program: new ones, then the warm start's
    build_seconds: float = 0.0
    out_of_time: bool = False

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - perf_counter(), 1e-6)  # some solvers read 0 as no limit


class Instance(ABC):
    """A formulation of one shape, built for one solver."""

    @abstractmethod
    def load(self, program: Program) -> None:
        """Put in the program's numbers."""

    @abstractmethod
    def solve(self, program: Program, call: Call) -> Outcome:
        """Run the solver on the loaded program. An exception is the solver's crash."""


class Adapter(Backend):
    """A modelling language's solver `name`. `options` go to it as they are, and override ours."""

    language: ClassVar[Language]
    capabilities: list[set[Capability]]  # each is a set that one program may use together
    scales = False  # whether the solver has other settings for a balanced program
    may_crash = False  # the solver's own crashes are caught where it is called

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        self.name, self.options = name.lower(), dict(options or {})
        self._instance = lru_cache(maxsize=64)(self._build)
        self._last: tuple[object, Any] = None, {}  # an answer and its iterates

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.options)  # what it has built stays behind

    def solves(self, model: AnyModel) -> bool:
        return self._form(model) is not None

    def obstacle(self, model: AnyModel) -> str:
        for form in model.forms:
            if form.language is self.language:
                needs = form.needs.difference(*self.capabilities) or form.needs
                return f"it takes no program with {' and '.join(sorted(needs))}"
        remedy = f" (for Pyomo, {INSTALL[self.name]})" if self.name in ("glpk", "cbc") else ""
        cvxpy = f"only CVXPY finds it{remedy}, and the model has no CVXPY form"
        return cvxpy if self.language is Language.CVXPY else "the model has no Pyomo form"

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        form, accuracy = self._form(model), request.accuracy
        assert form is not None
        # Iterates pass on only with the very answer that they gave, so no other solve sees them.
        earlier = self._last[1] if request.warm_start is self._last[0] is not None else {}
        call = Call(perf_counter() + (request.time_limit or inf), ChainMap({}, earlier))
        solve = Refinement(partial(self._solve, call), accuracy, self.scales)
        x = model.solve_with(form, solve, accuracy)
        self._last = x, call.iterates.maps[0]
        status = ", ".join(sorted({one.solver_status for one in solve.rounds})) or "not needed"
        return Attempt(x, status, call.build_seconds, call.out_of_time, tuple(solve.rounds))

    @abstractmethod
    def _build(self, formulate: Callable[..., Any], shape: tuple[Hashable, ...]) -> Instance: ...

    def _solve(self, call: Call, program: Program) -> Outcome:
        outcome = Outcome({}, "out of time")
        if (started := perf_counter()) < call.deadline:
            instance = self._instance(program.formulate, program.shape)
            instance.load(program)
            call.build_seconds += perf_counter() - started
            try:
                outcome = instance.solve(program, call)
            except BaseException as error:  # a panic in a Rust solver is no Exception
                outcome = Outcome({}, crash_report(error))
        if outcome.out_of_time or perf_counter() >= call.deadline:
            call.out_of_time, outcome = True, replace(outcome, out_of_time=True)
        return outcome

    def _form(self, model: AnyModel) -> Form | None:
        mine = (form for form in model.forms if form.language is self.language)
        return next(
            (form for form in mine if any(map(form.needs.issubset, self.capabilities))), None
        )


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
