"""Any conic solver that CVXPY finds, for any model that has a CVXPY form."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, SOC, ExpCone, SvecPSD
from cvxpy.reductions.solvers.defines import INSTALLED_CONIC_SOLVERS, SOLVER_MAP_CONIC

from optmdp.errors import InputError
from optmdp.models.contract import Answer, Feature, Form, Language, Model, Outcome, Program
from optmdp.solvers.backend import Attempt, Backend, Request

_CONES = {
    SOC: Feature.SECOND_ORDER,
    ExpCone: Feature.EXPONENTIAL,
    PSD: Feature.SEMIDEFINITE,
    SvecPSD: Feature.SEMIDEFINITE,
}


@dataclass(frozen=True)
class _Dialect:
    """One solver's words for an accuracy, a time limit and its own status."""

    tolerances: Callable[[float], dict[str, Any]] = lambda accuracy: {}
    time_limit: str | None = None
    status: Callable[[Any], object] | None = None
    resumes: bool = False  # whether it gains from starting at its last iterate
    when_balanced: Mapping[str, Any] = field(default_factory=dict)  # options that then pay


def _scs_tolerances(accuracy: float) -> dict[str, Any]:
    return dict.fromkeys(["eps_abs", "eps_rel"], max(accuracy * 1e-3, 1e-12))


def _interior_tolerances(least: float, *keys: str) -> Callable[[float], dict[str, Any]]:
    # An interior point is only about the square root of its duality gap from the optimum.
    return lambda accuracy: dict.fromkeys(keys, min(max(accuracy**2 * 1e-3, least), 1e-8))


_DIALECTS = {
    "scs": _Dialect(
        _scs_tolerances,
        "time_limit_secs",
        lambda raw: raw["info"]["status"],
        resumes=True,
        when_balanced={"scale": 1.0, "alpha": 1.8},
    ),
    "clarabel": _Dialect(
        _interior_tolerances(1e-13, "tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "time_limit",
        lambda raw: raw.status,
        when_balanced={"equilibrate_enable": False, "iterative_refinement_enable": False},
    ),
    "ecos": _Dialect(_interior_tolerances(1e-10, "abstol", "reltol")),
    "cvxopt": _Dialect(_interior_tolerances(1e-9, "abstol", "reltol")),
}

# CVXPY's map from parameters to solver data grows faster than they do. Past this many entries it
# is cheaper to compile each time with the numbers as constants.
_MOST_PARAMETERS = 100_000


@dataclass
class _Call:
    """The account of one attempt, which may be many programs."""

    deadline: float | None
    resume_from: dict[Hashable, Any]  # the solver's iterates behind the warm start
    iterates: dict[Hashable, Any] = field(default_factory=dict)
    statuses: dict[str, None] = field(default_factory=dict)
    build_seconds: float = 0.0

    @property
    def seconds_left(self) -> float:
        return np.inf if self.deadline is None else self.deadline - perf_counter()


class CvxpyBackend(Backend):
    """The CVXPY solver `name`. `options` go to it as they are, and override ours."""

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        self.name, self.options = name.lower(), dict(options or {})
        if name.upper() not in INSTALLED_CONIC_SOLVERS:
            raise InputError(f"CVXPY does not find {name}: `optmdp list` shows how to install it")
        solver = SOLVER_MAP_CONIC[name.upper()]
        self.features = {_CONES[cone] for cone in solver.SUPPORTED_CONSTRAINTS if cone in _CONES}
        if solver.MIP_CAPABLE:
            self.features.add(Feature.INTEGERS)
        self._dialect = _DIALECTS.get(self.name, _Dialect())
        self._problem = lru_cache(maxsize=64)(_build)
        self._last: tuple[object, dict[Hashable, Any]] = (None, {})  # an answer and its iterates
        if self.options:
            self._try_options()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.options)  # compiled problems stay behind

    def solves(self, model: type[Model[Any]] | Model[Any]) -> bool:
        return self._form(model) is not None

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        form, limit = self._form(model), request.time_limit
        assert form is not None
        # Iterates pass on only with the very answer that they gave, so no other solve sees them.
        resume_from = self._last[1] if request.warm_start is self._last[0] is not None else {}
        call = _Call(None if limit is None else perf_counter() + limit, resume_from)
        x = model.solve_with(
            form, lambda program: self._solve(program, request.accuracy, call), request.accuracy
        )
        self._last = x, call.iterates
        status = ", ".join(call.statuses) or "not needed"
        return Attempt(x, status, call.build_seconds, call.seconds_left <= 0)

    def _try_options(self) -> None:
        """Refuse now what the solver would refuse at the first solve."""
        x = cp.Variable()
        problem = cp.Problem(cp.Minimize(x), [x >= 0])
        data, chain, _ = problem.get_problem_data(self.name.upper())
        try:
            chain.solver.solve_via_data(data, False, False, dict(self.options), {})
        except (TypeError, ValueError, OverflowError) as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{self.name} refuses an option ({reason}): see its manual") from None

    def _form(self, model: type[Model[Any]] | Model[Any]) -> Form | None:
        mine = (form for form in model.forms if form.language is Language.CVXPY)
        return next((form for form in mine if form.needs <= self.features), None)

    def _solve(self, program: Program, accuracy: float, call: _Call) -> Outcome:
        if call.seconds_left <= 0:
            return Outcome({}, "out of time", out_of_time=True)
        started = perf_counter()
        problem, parametric = self._problem(program.formulate, program.shape)
        program.assign(problem)
        tuning = self._dialect.when_balanced if program.balanced else {}
        options = {**self._dialect.tolerances(accuracy), **tuning, **self.options}
        data, chain, inverse = problem.get_problem_data(
            self.name.upper(), ignore_dpp=not parametric, solver_opts=options
        )
        call.build_seconds += perf_counter() - started

        if call.deadline is not None and self._dialect.time_limit:
            options.setdefault(self._dialect.time_limit, max(call.seconds_left, 1e-6))
        key = program.formulate, program.shape, program.key
        iterate = dict(call.resume_from.get(key, {}))
        raw = chain.solver.solve_via_data(data, bool(iterate), False, options, iterate)
        if self._dialect.resumes and program.key is not None:
            call.iterates[key] = iterate

        # The answer is read from this solve's own result, never from the problem's variables,
        # which keep their old values after a failure.
        result = chain.solver.invert(raw, inverse[-1])
        result.dual_vars = {}  # nothing reads them, and recovering them is a tenth of the time
        for reduction, undo in zip(chain.reductions[-2::-1], inverse[-2::-1], strict=True):
            result = reduction.invert(result, undo)
        status = str(self._dialect.status(raw) if self._dialect.status else result.status)
        call.statuses[status] = None
        values = {
            name: np.asarray(result.primal_vars[variable.id], float).reshape(variable.shape)
            for name, variable in problem.var_dict.items()
            if variable.id in (result.primal_vars or {})
        }
        infeasible = result.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
        return Outcome(values, status, infeasible, call.seconds_left <= 0)


def _build(formulate: Callable[..., Any], shape: tuple[Hashable, ...]) -> tuple[Any, bool]:
    """A problem, and whether it is to be compiled once for all values of its parameters."""
    problem = formulate(*shape)
    entries = sum(parameter.size for parameter in problem.parameters())
    return problem, entries <= _MOST_PARAMETERS and problem.is_dpp()
