"""Which backend solves which model during a run, and the account of what each did."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from time import perf_counter
from typing import Any

from optmdp.errors import InputError, SolveError, unknown
from optmdp.models import MODELS, is_built_in, model_class
from optmdp.models.contract import Answer, Model, Status
from optmdp.solvers.backend import ACCURACY, Backend, Request, Solution, accuracy_of
from optmdp.solvers.catalogue import Choice, able_backends, choose
from optmdp.solvers.judge import judge

AnyModel = type[Model[Any]] | Model[Any]
Listener = Callable[[Model[Any], Request[Any], Solution[Any]], object]

# Each is told of every solve in this thread, whichever `Solvers` does it.
LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())

_AUTO = Choice()
_WORTH_ANOTHER_TRY = (Status.INACCURATE, Status.FAILED)


@dataclass
class _Usage:
    model: str
    solver: str
    problems: int = 0
    max_gap: float = 0.0
    build_seconds: float = 0.0
    solve_seconds: float = 0.0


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
        self._usage: dict[tuple[str, str], _Usage] = {}
        self._automatic: dict[str, Backend] = {}
        self._first: dict[Any, Backend] = {}
        classes = [model_class(model) if isinstance(model, str) else model for model in models]
        if isinstance(solver, str) and re.match(r"[^:]*=", solver):
            self._choices, self._rest = _choices_by_model(solver, classes), _AUTO
        else:
            choice = choose(solver)
            backend = choice.backend
            able = [model for model in classes if backend is None or backend.solves(model)]
            if backend and classes and not able:
                raise _refusal(backend, *classes)
            self._choices = {model.name: choice for model in able}
            self._rest = replace(choice, backend=None) if classes else choice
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
        choice = self._choices.get(model.name, self._rest)
        if choice is self._rest and choice.backend and not choice.backend.solves(model):
            choice = replace(choice, backend=None)
        backend = choice.backend or self._fastest(model)
        if not backend.solves(model):
            raise _refusal(backend, model)
        if time_limit is not None and not time_limit > 0:
            raise InputError(f"time_limit is {time_limit}: give a positive number of seconds")
        if accuracy is None:
            gap = choice.accuracy or self._accuracy or ACCURACY[backend.default_accuracy]
        else:
            gap = accuracy_of(accuracy)
        request, started = Request(gap, warm_start, time_limit), perf_counter()
        solution = judge(backend, model, request)
        if solution.status in _WORTH_ANOTHER_TRY and choice.backend is None:
            solution = self._move_on(model, request, solution, started)
        self._count(model, solution)
        for listener in LISTENERS.get():
            listener(model, request, solution)
        if throw and solution.status is not Status.OPTIMAL:
            raise _failure(model, request, solution)
        return solution

    def usage(self) -> list[dict[str, Any]]:
        """Who solved what so far: one row of plain data per model and backend."""
        return [asdict(usage) for usage in self._usage.values()]

    def _candidates(self, model: Model[Any]) -> Iterator[Backend]:
        for backend in able_backends(model):
            yield self._automatic.setdefault(backend.name, backend)

    def _fastest(self, model: Model[Any]) -> Backend:
        backend = self._first.get((type(model), model.has_kernel))
        if backend is None or not backend.solves(model):
            backend = next(self._candidates(model), None)
            if backend is None:
                raise InputError(f"no standard solver handles this {model.name}: name one that can")
            self._first[type(model), model.has_kernel] = backend
        return backend

    def _move_on(
        self, model: Model[Answer], request: Request[Answer], best: Solution[Answer], started: float
    ) -> Solution[Answer]:
        """Try the other backends within the same time limit, and keep the best answer."""
        tried, limit = best.solver, request.time_limit
        for backend in self._candidates(model):
            left = None if limit is None else limit - (perf_counter() - started)
            if left is not None and left <= 0:
                break
            if backend.name != tried:
                solution = judge(backend, model, replace(request, time_limit=left))
                if solution.status in (Status.OPTIMAL, Status.INFEASIBLE):
                    return solution
                best = solution if solution.gap < best.gap else best
        return best

    def _count(self, model: Model[Any], solution: Solution[Any]) -> None:
        key = model.name, solution.solver
        usage = self._usage.get(key) or self._usage.setdefault(key, _Usage(*key))
        usage.problems += model.problems
        usage.build_seconds += solution.build_seconds
        usage.solve_seconds += solution.solve_seconds
        if solution.status is Status.OPTIMAL:
            usage.max_gap = max(usage.max_gap, float(solution.certificate.gap))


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


def _choices_by_model(spec: str, used: list[type[Model[Any]]]) -> dict[str, Choice]:
    """Read `model=solver,model=solver`, where each solver may have options of its own."""
    classes = {model.name: model for model in used}
    specs: dict[str, str] = {}
    name = ""
    for item in spec.split(","):
        key, _, value = (part.strip() for part in item.partition("="))
        if key in specs:
            raise InputError(f"{spec}: {key} is set twice: keep one")
        if key in MODELS or key in classes:
            name, specs[key] = key, value
        elif ":" in specs.get(name, ""):
            specs[name] += f",{item}"
        else:
            raise unknown("model", key, MODELS)
    if classes and not classes.keys() & specs.keys():
        raise InputError(f"{spec} names no model that is used here: set {', '.join(classes)}")
    choices = {name: choose(value) for name, value in specs.items()}
    for name, choice in choices.items():
        model = classes.get(name) or model_class(name)
        if choice.backend and not choice.backend.solves(model):
            raise _refusal(choice.backend, model)
    return choices


def _refusal(backend: Backend, *models: AnyModel) -> InputError:
    able = dict.fromkeys(other.name for model in models for other in able_backends(model))
    kinds = [model if isinstance(model, type) else type(model) for model in models]
    names = " or ".join(kind.name if is_built_in(kind) else kind.__name__ for kind in kinds)
    return InputError(f"{backend.name} cannot solve {names}: use {', '.join(able) or 'another'}")


def _failure(model: Model[Any], request: Request[Any], solution: Solution[Any]) -> SolveError:
    found = f"gap {solution.gap:.2g} where {request.accuracy:.2g} was asked"
    return SolveError(
        f"{model.name} on {solution.solver} is {solution.status} ({found}; the solver said "
        f"{solution.solver_status!r}): try another solver, a lower accuracy or more time"
    )
