"""Any conic solver that CVXPY finds, for any model that has a CVXPY form."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from optmdp.errors import InputError
from optmdp.models.contract import Answer, Language, Model, Outcome, Program
from optmdp.solvers.backend import Adapter, Attempt, Request, crash_report
from optmdp.solvers.cvxpy_internals import Compiled, capabilities_of, conic_solvers
from optmdp.solvers.refinement import Refinement


@dataclass(frozen=True)
class _Dialect:
    """One solver's words for an accuracy, a time limit and its own status."""

    tolerances: Callable[[float], dict[str, Any]] = lambda accuracy: {}
    time_limit: str | None = None
    status: Callable[[Any], object] | None = None
    interrupted: Callable[[Any], bool] = lambda raw: False  # whether it caught a Ctrl-C itself
    resumes: bool = False  # whether it is SCS, which goes on from an earlier iterate
    always: Mapping[str, Any] = field(default_factory=dict)  # options that it needs here
    when_balanced: Mapping[str, Any] = field(default_factory=dict)  # that speed up a balanced one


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
        interrupted=lambda raw: raw["info"]["status_val"] == -5,
        resumes=True,
        when_balanced={"scale": 1.0, "alpha": 1.8, "max_iters": 50_000},
    ),
    "clarabel": _Dialect(
        _interior_tolerances(1e-13, "tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "time_limit",
        lambda raw: raw.status,
        when_balanced={"equilibrate_enable": False, "iterative_refinement_enable": False},
    ),
    "ecos": _Dialect(
        _interior_tolerances(1e-10, "abstol", "reltol"),
        interrupted=lambda raw: raw["info"]["exitFlag"] == -4,
    ),
    "cvxopt": _Dialect(
        _interior_tolerances(1e-9, "abstol", "reltol"),
        always={"kktsolver": "robust"},  # EstOM's KKT system is singular while data is scarce
    ),
}

# CVXPY's map from parameters to solver data grows faster than they do. Past this many entries it
# is cheaper to compile each time with the numbers as constants.
_MOST_PARAMETERS = 100_000

# Unless a program is balanced, SCS's residuals say little about the certificate, and it may go on
# for a million iterations. So it pauses after each of these numbers, and the certificate is read.
_STAGES = 400, 800, 1600, 3200, 6400, 12_800, 25_600
_PATIENCE = 3  # the stages within which the gap must halve


@dataclass
class _Call:
    """The account of one attempt, which may be many programs."""

    deadline: float | None
    resume_from: dict[Hashable, Any]  # the solver's iterates behind the warm start
    iterations: int = 0  # the most that a program gets in this stage
    paused: bool = False  # whether some program used them all
    iterates: dict[Hashable, Any] = field(default_factory=dict)
    statuses: dict[str, None] = field(default_factory=dict)
    build_seconds: float = 0.0

    @property
    def seconds_left(self) -> float:
        return np.inf if self.deadline is None else self.deadline - perf_counter()


class CvxpyBackend(Adapter):
    """The CVXPY solver `name`."""

    language = Language.CVXPY

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(name, options)
        if self.name not in conic_solvers():
            raise InputError(f"CVXPY does not find {name}: `optmdp list` shows how to install it")
        self.capabilities = capabilities_of(name)
        self._dialect = _DIALECTS.get(self.name, _Dialect())
        self._problem = lru_cache(maxsize=64)(_build)
        self._last: tuple[object, dict[Hashable, Any]] = (None, {})  # an answer and its iterates
        if self.options:
            self._try_options()

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        form, limit = self._form(model), request.time_limit
        assert form is not None
        # Iterates pass on only with the very answer that they gave, so no other solve sees them.
        resume_from = self._last[1] if request.warm_start is self._last[0] is not None else {}
        call = _Call(None if limit is None else perf_counter() + limit, resume_from)
        once = partial(self._solve, accuracy=request.accuracy, call=call)
        solve = Refinement(once, request.accuracy)
        x, gaps = None, [np.inf]  # the best answer so far, and its gap after each stage
        for call.iterations in _STAGES:
            call.paused, call.iterates, call.statuses = False, {}, {}
            found = model.solve_with(form, solve, request.accuracy)
            if x is None and not call.paused:
                x = found
                break
            gap = np.inf if found is None else model.certify(found).gap
            x = found if x is None or gap < gaps[-1] else x
            gaps.append(min(gap, gaps[-1]))
            stalled = len(gaps) > _PATIENCE and gaps[-1] > gaps[-1 - _PATIENCE] / 2
            if gap <= request.accuracy or stalled or not call.paused or call.seconds_left <= 0:
                break
            call.resume_from = call.iterates
        self._last = x, call.iterates
        status = ", ".join(call.statuses) or "not needed"
        return Attempt(x, status, call.build_seconds, call.seconds_left <= 0, tuple(solve.rounds))

    def _try_options(self) -> None:
        """Refuse now what the solver would refuse at the first solve."""
        x = cp.Variable()
        problem = cp.Problem(cp.Minimize(x), [x >= 0])
        compiled = Compiled(problem, self.name, {}, once=False)
        try:
            compiled.run(self.options, {})
        except Exception as error:  # Clarabel raises the base class
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{self.name} refuses an option ({reason}): see its manual") from None

    def _solve(self, program: Program, accuracy: float, call: _Call) -> Outcome:
        if call.seconds_left <= 0:
            return Outcome({}, "out of time", out_of_time=True)
        started = perf_counter()
        problem, parametric = self._problem(program.formulate, program.shape)
        program.assign(problem)
        dialect = self._dialect
        tuning = dialect.when_balanced if program.balanced else {}
        options = {**dialect.tolerances(accuracy), **dialect.always, **tuning, **self.options}
        compiled = Compiled(problem, self.name, options, once=parametric)
        call.build_seconds += perf_counter() - started

        if call.deadline is not None and dialect.time_limit:
            options.setdefault(dialect.time_limit, max(call.seconds_left, 1e-6))
        try:
            if dialect.resumes:
                raw = _resume(compiled, program, options, call)
            else:
                raw = compiled.run(options, {})
        except BaseException as error:  # a panic in a Rust solver is no Exception
            call.statuses[status := crash_report(error)] = None
            return Outcome({}, status)
        if dialect.interrupted(raw):
            raise KeyboardInterrupt

        verdict, values = compiled.read(raw)
        status = str(dialect.status(raw) if dialect.status else verdict)
        call.statuses[status] = None
        infeasible = verdict in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
        return Outcome(values, status, infeasible, call.seconds_left <= 0)


def _resume(compiled: Compiled, program: Program, options: dict[str, Any], call: _Call) -> Any:
    """Run SCS from its iterate for the program in this place, if there is one."""
    key = program.formulate, program.shape, program.key or len(call.iterates)
    cache = call.iterates[key] = dict(call.resume_from.get(key, {}))
    if "max_iters" in options:
        return compiled.run(options, cache)
    scale = {"scale": cache["SCS"]["info"]["scale"]} if cache else {}  # which SCS adapts as it goes
    raw = compiled.run(scale | options | {"max_iters": call.iterations}, cache)
    if raw["info"]["iter"] >= call.iterations:
        call.paused = True
        if np.isfinite(raw["x"]).all() and np.isfinite(raw["y"]).all():
            cache["SCS"] = raw  # CVXPY keeps only a solved iterate
    return raw


def _build(formulate: Callable[..., Any], shape: tuple[Hashable, ...]) -> tuple[Any, bool]:
    """A problem, and whether it is to be compiled once for all values of its parameters."""
    problem = formulate(*shape)
    entries = sum(parameter.size for parameter in problem.parameters())
    return problem, entries <= _MOST_PARAMETERS and problem.is_dpp()
