"""Which backend solves which model during a run, and the account of what each did."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from math import inf, nan
from time import perf_counter
from typing import Any, cast

from optmdp.errors import InputError, SolveError
from optmdp.models import model_class
from optmdp.models.contract import Answer, Certificate, Model, Status
from optmdp.solvers.backend import ACCURACY, AnyModel, Backend, Request, Solution, accuracy_of
from optmdp.solvers.catalogue import Choice, able_backends, choose, refusal
from optmdp.solvers.judge import judge
from optmdp.solvers.native import NativeBackend
from optmdp.solvers.specs import EVERY_MODEL, SolverSpec, parse_solvers

Listener = Callable[[Model[Any], Request[Any], Solution[Any]], object]

# Each is told of every solve in this thread, whichever `Solvers` does it.
LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())

_AUTO = Choice()
_WORTH_ANOTHER_TRY = (Status.INACCURATE, Status.FAILED)
_SETTLED = (Status.OPTIMAL, Status.INFEASIBLE)


@dataclass
class Usage:
    model: str
    solver: str
    problems: int = 0
    max_gap: float = 0.0
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    failures: int = 0  # solves that `auto` had to hand to another backend


class Solvers:
    """A run's own backends.

    One name applies to each of `models` that it can solve, and the others stay on `auto`;
    `estom=highs,optimal-design=scs` sets them apart. A choice that would solve nothing is refused
    here. If no models are listed, a name applies to any that it can solve.

    `accuracy` holds where the spec names none, and None means the backend's own default.
    """

    def __init__(
        self,
        solver: str | Backend = "auto",
        models: Iterable[str | type[Model[Any]]] = (),
        accuracy: str | float | None = "low",
    ) -> None:
        self._accuracy = None if accuracy is None else accuracy_of(accuracy)
        self._usage: dict[tuple[str, str], Usage] = {}
        self._automatic: dict[str, Backend] = {}
        self._routes: dict[tuple[type, bool], tuple[Choice, Backend]] = {}
        self._failures: dict[tuple[str, str], str] = {}  # the first of each model and backend
        self._trusted: dict[str, None] = {}
        used = [model_class(model) for model in models]
        specs: Any = {EVERY_MODEL: solver}
        if isinstance(solver, str):
            specs = parse_solvers(solver, [model.name for model in used])
        if EVERY_MODEL in specs:
            choice = choose(specs[EVERY_MODEL])
            backend = choice.backend
            able = [model for model in used if backend is None or backend.solves(model)]
            if backend and used and not able:
                raise refusal(backend, *used)
            self._choices = {model.name: choice for model in able}
            self._rest = replace(choice, backend=None) if used else choice
        else:
            self._choices, self._rest = _choices_by_model(str(solver), specs, used), _AUTO
        self._spec = solver if isinstance(solver, str) else solver.name

    def __str__(self) -> str:
        return self._spec

    def solve(
        self,
        model: Model[Answer],
        warm_start: Answer | None = None,
        accuracy: str | float | None = None,
        time_limit: float | None = None,
        throw: bool = True,
    ) -> Solution[Answer]:
        """Solve `model` on its backend. The arguments are those of `optmdp.solvers.solve`."""
        choice, backend = self._route(model)
        if time_limit is not None and not time_limit > 0:
            raise InputError(f"time_limit is {time_limit}: give a positive number of seconds")
        gap = accuracy_of(accuracy) if accuracy is not None else choice.accuracy or self._accuracy
        request = Request(gap or ACCURACY[backend.default_accuracy], warm_start, time_limit)
        started, solution = perf_counter(), judge(backend, model, request)
        if choice.backend is None and (model.not_compiled or solution.status in _WORTH_ANOTHER_TRY):
            solution = self._move_on(model, request, gap, solution, started)
        self._count(model, solution)
        for listener in LISTENERS.get():
            listener(model, request, solution)
        if throw and solution.status is not Status.OPTIMAL:
            raise _failure(model, request, solution)
        return solution

    def accuracy(self, model: AnyModel) -> float:
        """The largest gap that this pool accepts on such a model."""
        choice, backend = self._route(model)
        return choice.accuracy or self._accuracy or ACCURACY[backend.default_accuracy]

    def backend(self, model: AnyModel) -> Backend:
        """The backend that is tried first on such a model."""
        return self._route(model)[1]

    def usage(self) -> list[dict[str, Any]]:
        """Who solved what so far: one row of plain data per model and backend."""
        return [asdict(usage) for usage in self._usage.values()]

    def notes(self) -> list[str]:
        """A line for each backend that failed under `auto`, and each bound taken on trust."""
        return [*self._trusted] + [
            f"{model} on {solver} ended as {cause}: another backend took over, "
            f"{self._usage[model, solver].failures:,} times in all"
            for (model, solver), cause in self._failures.items()
        ]

    def _route(self, model: AnyModel) -> tuple[Choice, Backend]:
        """What the spec says of this model, and the backend that is tried first."""
        kind = model if isinstance(model, type) else type(model)
        route = self._routes.get(key := (kind, model.has_kernel))
        if route is not None and route[1].solves(model):
            return route
        named = (self._choices[name] for name in _names(kind) if name in self._choices)
        choice = next(named, self._rest)
        if choice is self._rest and choice.backend and not choice.backend.solves(model):
            choice = replace(choice, backend=None)
        backend = choice.backend or next(self._candidates(model), None)
        if backend is None:
            raise InputError(f"no standard solver handles this {model.name}: name one that can")
        if not backend.solves(model):
            raise refusal(backend, model)
        if choice.backend or not self._rest.backend:  # or the named one may suit the next instance
            self._routes[key] = choice, backend
        return choice, backend

    def _candidates(self, model: AnyModel) -> Iterator[Backend]:
        for backend in able_backends(model):
            yield self._automatic.setdefault(backend.name, backend)

    def _move_on(
        self,
        model: Model[Answer],
        request: Request[Answer],
        accuracy: float | None,
        first: Solution[Answer],
        began: float,
    ) -> Solution[Answer]:
        """Try the other backends within the same time limit, and keep the best answer.

        Where no `accuracy` was named, each is asked for its own default, and an answer that
        already meets that stands.
        """
        tried, limit = [first], request.time_limit
        for backend in self._candidates(model):
            left = None if limit is None else limit - (perf_counter() - began)
            if tried[-1].status in _SETTLED or (left is not None and left <= 0):
                break
            if backend.name != first.solver:
                gap = accuracy or ACCURACY[backend.default_accuracy]
                if first.gap <= gap:
                    tried[0] = replace(first, status=Status.OPTIMAL)
                    break
                tried.append(judge(backend, model, Request(gap, request.warm_start, left)))
        best = min(tried, key=lambda one: (one.status not in _SETTLED, one.gap))
        if model.not_compiled:
            cause = NativeBackend().obstacle(model)
            refused = Certificate(inf, nan, Status.FAILED, {"cause": cause})
            tried.insert(
                0, Solution(cast("Answer", None), Status.FAILED, refused, "native", cause, 0, 0)
            )
        failures = tuple(one for one in tried if one is not best)
        for one in failures:
            usage = self.usage_of(model.name, one.solver)
            usage.failures += 1
            usage.build_seconds += one.build_seconds
            usage.solve_seconds += one.solve_seconds
            self._failures.setdefault((model.name, one.solver), _verdict(request, one))
        return replace(best, failures=failures)

    def usage_of(self, model: str, solver: str) -> Usage:
        key = model, solver
        return self._usage.get(key) or self._usage.setdefault(key, Usage(*key))

    def _count(self, model: Model[Any], solution: Solution[Any]) -> None:
        usage = self.usage_of(model.name, solution.solver)
        usage.problems += model.problems
        usage.build_seconds += solution.build_seconds
        usage.solve_seconds += solution.solve_seconds
        if solution.status is Status.OPTIMAL:
            usage.max_gap = max(usage.max_gap, float(solution.certificate.gap))
        if trusted := solution.certificate.details.get("trusted"):
            self._trusted[f"{model.name} on {solution.solver} trusts the solver: {trusted}"] = None


_thread = threading.local()


def solve(
    model: Model[Answer],
    solver: str | Backend = "auto",
    accuracy: str | float | None = None,
    warm_start: Answer | None = None,
    time_limit: float | None = None,
    throw: bool = True,
) -> Solution[Answer]:
    """Solve `model`, and certify the answer from the model's data alone.

    Args:
        solver: A spec such as `scs:max_iters=500`, or a `Backend`. A named backend is the one
            used. `auto` takes the fastest, and moves on if its answer fails the certificate.
        accuracy: The largest gap to accept: `low` (1e-2), `medium` (1e-4), `high` (1e-9) or a
            number. The default is `high` for native kernels and `medium` for the others.
        warm_start: The `x` of a similar problem.
        time_limit: In seconds. The backend is asked to keep it.
        throw: Whether a status other than `optimal` raises `SolveError`, or is returned.
    """
    if not isinstance(model, Model):
        raise InputError(f"a {type(model).__name__} is not a model: build one from optmdp.models")
    # Kept so that a shape compiles once, and per thread because a compiled problem is mutable.
    pools = _thread.__dict__ if isinstance(solver, str) else {}
    key: Any = (solver, type(model)) if isinstance(solver, str) else None
    if key not in pools:
        pools[key] = Solvers(solver, [type(model)], accuracy=None)
    pool: Solvers = pools[key]
    return pool.solve(model, warm_start, accuracy, time_limit, throw)


def _names(model: type[Model[Any]]) -> list[str]:
    """A model's name, and those of the models that it is a variant of."""
    return [vars(kind)["name"] for kind in model.__mro__ if "name" in vars(kind)]


def _choices_by_model(
    spec: str, specs: dict[str, SolverSpec], used: list[type[Model[Any]]]
) -> dict[str, Choice]:
    classes = {name: model for model in used for name in _names(model)}
    classes |= {model.name: model for model in used}
    named = {name: classes.get(name) or model_class(name) for name in specs}
    if used and not any(issubclass(model, tuple(used)) for model in named.values()):
        names = ", ".join(dict.fromkeys(model.name for model in used))
        raise InputError(f"{spec} names no model that is used here: set {names}")
    choices = {name: choose(one) for name, one in specs.items()}
    for name, choice in choices.items():
        if choice.backend and not choice.backend.solves(named[name]):
            raise refusal(choice.backend, named[name])
    return choices


def _verdict(request: Request[Any], solution: Solution[Any]) -> str:
    """A certificate may name the cause itself, as `details["cause"]`."""
    if cause := solution.certificate.details.get("cause"):
        return f"{solution.status}, since {cause}"
    found = f"gap {solution.gap:.2g} where {request.accuracy:.2g} was asked"
    return f"{solution.status} ({found}; the solver said {solution.solver_status!r})"


def _failure(model: Model[Any], request: Request[Any], solution: Solution[Any]) -> SolveError:
    verdict, explained = _verdict(request, solution), "cause" in solution.certificate.details
    remedy = "" if explained else ": try another solver, a lower accuracy or more time"
    others = "".join(f"; on {one.solver} it is {one.status}" for one in solution.failures)
    return SolveError(f"{model.name} on {solution.solver} is {verdict}{others}{remedy}")
