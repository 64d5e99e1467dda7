"""Any conic or QP solver that CVXPY finds, for any model that has a CVXPY form."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import cvxpy as cp
import numpy as np

from optmdp.errors import InputError
from optmdp.models.contract import Language, Outcome, Program
from optmdp.solvers.backend import Adapter, Call, Instance
from optmdp.solvers.cvxpy_internals import Compiled, capabilities_of

_Tolerances = Callable[[float], dict[str, Any]]  # a solver's options for an accuracy


@dataclass(frozen=True)
class _Dialect:
    """One solver's words for an accuracy and a time limit, and how to read its raw result."""

    tolerances: _Tolerances = lambda accuracy: {}
    time_limit: str | None = None
    status: Callable[[Any], object] | None = None
    interrupted: Callable[[Any], bool] = lambda raw: False  # whether it caught a Ctrl-C itself
    bound: Callable[[Any], float] | None = None  # from branch and bound
    when_balanced: Mapping[str, Any] = field(default_factory=dict)  # options that speed that up


def _residuals(**others: Any) -> _Tolerances:
    keys = "eps_abs", "eps_rel"
    return lambda accuracy: dict.fromkeys(keys, max(accuracy * 1e-3, 1e-12)) | others


def _interior(least: float, *keys: str, **others: Any) -> _Tolerances:
    # An interior point is only about the square root of its duality gap from the optimum.
    return lambda accuracy: dict.fromkeys(keys, min(max(accuracy**2 * 1e-3, least), 1e-8)) | others


_DIALECTS = {
    "scs": _Dialect(
        _residuals(),
        "time_limit_secs",
        lambda raw: raw["info"]["status"],
        interrupted=lambda raw: raw["info"]["status_val"] == -5,
        when_balanced={"scale": 1.0, "alpha": 1.8},
    ),
    "clarabel": _Dialect(
        _interior(1e-13, "tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "time_limit",
        lambda raw: raw.status,
        when_balanced={"equilibrate_enable": False, "iterative_refinement_enable": False},
    ),
    "ecos": _Dialect(
        _interior(1e-10, "abstol", "reltol"), interrupted=lambda raw: raw["info"]["exitFlag"] == -4
    ),
    # EstOM's KKT system is singular while data is scarce, which only "robust" survives.
    "cvxopt": _Dialect(_interior(1e-9, "abstol", "reltol", kktsolver="robust")),
    "osqp": _Dialect(
        _residuals(max_iter=50_000),
        "time_limit",
        lambda raw: raw.info.status,
        interrupted=lambda raw: raw.info.status_val == 10,
    ),
    "piqp": _Dialect(_interior(1e-13, "eps_abs", "eps_duality_gap_abs", "eps_duality_gap_rel")),
    "highs": _Dialect(
        lambda accuracy: {"mip_rel_gap": 0.0, "mip_abs_gap": accuracy / 10},
        "time_limit",
        bound=lambda raw: raw["info"].mip_dual_bound,
    ),
    "scip": _Dialect(
        lambda accuracy: {"limits/absgap": accuracy / 10, "numerics/feastol": 1e-7},
        "limits/time",
        interrupted=lambda raw: raw["scip_status"] == "userinterrupt",
        bound=lambda raw: raw["model"].getDualbound(),
    ),
    "scipy": _Dialect(
        lambda accuracy: {"mip_rel_gap": 0.0}, "time_limit", bound=lambda raw: raw.mip_dual_bound
    ),
}


class CvxpyBackend(Adapter):
    """The CVXPY solver `name`."""

    language = Language.CVXPY

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(name, options)
        self.capabilities = capabilities_of(self.name)
        if not self.capabilities:
            raise InputError(f"CVXPY does not find {name}: `optmdp list` shows how to install it")
        self.dialect = _DIALECTS.get(self.name, _Dialect())
        self.scales = bool(self.dialect.when_balanced)
        if self.options:
            self._try_options()

    def _build(self, formulate: Callable[..., Any], shape: tuple[Hashable, ...]) -> Instance:
        return (_Scs if self.name == "scs" else _Instance)(formulate(*shape), self)

    def _try_options(self) -> None:
        """Refuse now what the solver would refuse at the first solve."""
        x = cp.Variable()
        compiled = Compiled(cp.Problem(cp.Minimize(x), [x >= 0]), self.name, self.options)
        compiled.load(Program(cp.Problem, (), {}))
        try:
            compiled.run(self.options)
        except Exception as error:  # Clarabel raises the base class
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{self.name} refuses an option ({reason}): see its manual") from None


class _Instance(Instance):
    def __init__(self, problem: Any, backend: CvxpyBackend) -> None:
        self._backend, self._integers = backend, problem.is_mixed_integer()
        self._compiled = Compiled(problem, backend.name, backend.options)

    def load(self, program: Program) -> None:
        self._compiled.load(program)

    def solve(self, program: Program, call: Call) -> Outcome:
        dialect = self._backend.dialect
        options = dialect.tolerances(program.accuracy)
        if program.balanced:
            options |= dialect.when_balanced
        if dialect.time_limit and isfinite(call.deadline):
            options[dialect.time_limit] = call.seconds_left
        raw, paused = self._run(program, options | self._backend.options, call)
        if dialect.interrupted(raw):
            raise KeyboardInterrupt
        verdict, values = self._compiled.read(raw)
        status = str(dialect.status(raw) if dialect.status else verdict)
        infeasible, bound = verdict in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE), None
        if values and self._integers and dialect.bound:
            bound = self._compiled.objective(dialect.bound(raw))
        return Outcome(values, status, infeasible, bound=bound, paused=paused)

    def _run(self, program: Program, options: dict[str, Any], call: Call) -> tuple[Any, bool]:
        """The solver's raw result, and whether it has only paused."""
        return self._compiled.run(options), False


class _Scs(_Instance):
    """SCS goes on from its last iterate for the program in this place, if there is one."""

    def _run(self, program: Program, options: dict[str, Any], call: Call) -> tuple[Any, bool]:
        place = program.formulate, program.shape, program.key
        last = call.iterates.get(place)
        ours = {"max_iters": program.iterations or 50_000}
        if last:
            ours["scale"] = last["info"]["scale"]  # which SCS adapts as it goes
        raw = self._compiled.run(ours | options, last)
        if np.isfinite(raw["x"]).all() and np.isfinite(raw["y"]).all():
            call.iterates[place] = raw
        return raw, "max_iters" not in options and raw["info"]["iter"] == program.iterations
