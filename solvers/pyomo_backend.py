"""Any solver that Pyomo finds, for any model that has a Pyomo form.

All that we use of Pyomo beyond its documented interface is in this file.
"""

import multiprocessing
import signal
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from math import isfinite
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common import dependencies
from pyomo.contrib.solver.common.results import SolutionStatus, TerminationCondition
from pyomo.contrib.solver.solvers.highs import Highs
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.contract import Capability, Language, Outcome, Program, pyomo_objective
from optmdp.solvers.backend import Adapter, Call, Instance

_GLOBAL_SOLVERS = {"scip", "baron", "couenne"}  # whose "infeasible" holds for a nonconvex model

# Pyomo's lock is a semaphore, which a killed worker would leak.
if multiprocessing.parent_process():
    dependencies.capture_output_lock = threading.Lock()


class PyomoBackend(Adapter):
    """The Pyomo solver `name`."""

    language = Language.PYOMO

    def __init__(self, name: str, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(name, options)
        self._kind = {"highs": _Highs, "scip": _Scip}.get(self.name, _Other)
        self.capabilities = self._kind.examine(self.name, self.options)
        if self.name in _GLOBAL_SOLVERS:
            self.capabilities[0].add(Capability.NONCONVEX)

    def _build(self, formulate: Callable[..., Any], shape: tuple[Hashable, ...]) -> Instance:
        return self._kind(formulate(*shape), self.name, self.options)


class _Instance(Instance):
    """A built model, and the solver object that it stays with."""

    def __init__(self, model: Any, name: str, options: Mapping[str, Any]) -> None:
        self.model, self.name, self.options = model, name, options
        self._has_start = False
        self._variables = {
            variable.name: (list(variable.values()), _shape(variable))
            for variable in model.component_objects(pyo.Var)
        }

    @staticmethod
    @abstractmethod
    def examine(name: str, options: Mapping[str, Any]) -> list[set[Capability]]:
        """What the solver can do. Refuses one that is missing, and options known to be wrong."""

    def load(self, program: Program) -> None:
        program.assign(self.model)
        self._has_start = bool(program.start)
        for name, guess in program.start.items():
            for entry, value in zip(self._variables[name][0], guess.ravel().tolist(), strict=True):
                entry.set_value(value)

    def _arrays(self, value: Callable[[Any], float | None]) -> dict[str, Floats]:
        """Every variable by name. A solver gives no value to one that no row mentions."""
        return {
            name: np.array([value(entry) or 0.0 for entry in entries]).reshape(shape)
            for name, (entries, shape) in self._variables.items()
        }

    def _run(self, solver: Any, options: Mapping[str, Any]) -> Outcome:
        """Solve through `pyomo.contrib.solver`, reading the point from this solve's own result."""
        solver.config.solver_options.set_value(options)
        solver.config.warmstart_discrete_vars = self._has_start
        results = solver.solve(
            self.model, load_solutions=False, raise_exception_on_nonoptimal_result=False
        )
        ending, values = results.termination_condition, {}
        if ending is TerminationCondition.interrupted:  # SCIP catches Ctrl-C itself
            raise KeyboardInterrupt
        status = ending.name
        if results.solution_status in (SolutionStatus.optimal, SolutionStatus.feasible):
            values = self._arrays(results.solution_loader.get_vars().get)
        elif ending in (TerminationCondition.unknown, TerminationCondition.error):
            errors = [line for line in results.solver_log.splitlines() if "ERROR" in line]
            status = " ".join([status, *errors[:1]])
        infeasible = ending is TerminationCondition.provenInfeasible
        late = ending is TerminationCondition.maxTimeLimit
        return Outcome(values, status, infeasible, late, results.objective_bound)


class _Highs(_Instance):
    """Persistent: after the first solve, only the parameters' new values reach HiGHS."""

    _solver: Any = None

    @staticmethod
    def examine(name: str, options: Mapping[str, Any]) -> list[set[Capability]]:
        import highspy

        trial = highspy.Highs()  # type: ignore[no-untyped-call]
        trial.setOptionValue("output_flag", False)
        for key, value in options.items():  # Pyomo would drop a wrong one in silence
            if trial.setOptionValue(key, value) != highspy.HighsStatus.kOk:
                raise InputError(f"HiGHS refuses {key}={value}: see its list of options")
        return [{Capability.INTEGERS}, {Capability.QUADRATIC}]  # it has no mixed-integer QP

    def load(self, program: Program) -> None:
        super().load(program)
        if self._solver is None:
            solver = Highs(treat_fixed_vars_as_params=False)
            for check in solver.config.auto_updates:
                solver.config.auto_updates[check] = check == "update_parameters"
            solver.set_instance(self.model)
            self._solver = solver
            self._integers = any(v.is_integer() for v in self.model.component_data_objects(pyo.Var))

    def solve(self, program: Program, call: Call) -> Outcome:
        highs = self._solver._solver_model
        highs.clearSolver()  # an old basis would make ties depend on earlier solves
        highs.setOptionValue("log_to_console", False)  # Pyomo captures the solve, not the update
        # The thread count is left alone: it is fixed by the first solve in the process.
        options: dict[str, Any] = {
            "time_limit": call.seconds_left,
            "output_flag": False,
            "mip_rel_gap": 0.0,
            "mip_abs_gap": program.accuracy / 10,
        }
        options |= self.options
        if not self._integers:  # an LP's clock runs on from the earlier solves
            options["time_limit"] += highs.getRunTime()
        with _on_ctrl_c(self._cancel):
            outcome = self._run(self._solver, options)
        if outcome.solver_status in ("unknown", "error"):  # only the log says why
            outcome = self._run(self._solver, options | {"output_flag": True})
        return outcome

    def _cancel(self) -> None:
        if self._solver is not None:
            self._solver._solver_model.cancelSolve()
        self._solver = None  # it would cancel the next solve too


@contextmanager
def _on_ctrl_c(cancel: Callable[[], None]) -> Iterator[None]:
    """Let Ctrl-C cancel a solve, and raise it afterwards. In a callback it would be lost."""
    default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (default and threading.current_thread() is threading.main_thread()):
        yield
        return
    pressed = threading.Event()

    def handle(*_: object) -> None:
        pressed.set()
        cancel()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed.is_set():  # also in place of any error that cancelling caused
            raise KeyboardInterrupt


class _Scip(_Instance):
    """Through PySCIPOpt. Pyomo's persistent SCIP would turn each parameter into a variable."""

    @staticmethod
    def examine(name: str, options: Mapping[str, Any]) -> list[set[Capability]]:
        if find_spec("pyscipopt") is None:
            raise InputError("scip is not installed: pip install pyscipopt")
        if options:
            from pyscipopt import Model as Scip

            trial = Scip()
            for key, value in options.items():
                if key not in trial.getParams():
                    raise InputError(f"SCIP has no option {key}: see its list of parameters")
                try:
                    trial.setParam(key, value)
                except (TypeError, ValueError):
                    raise InputError(f"SCIP refuses {key}={value}: give another value") from None
        return [{Capability.INTEGERS, Capability.QUADRATIC}]

    def solve(self, program: Program, call: Call) -> Outcome:
        seconds = min(call.seconds_left, 1e20)
        options = {"limits/time": seconds, "limits/absgap": program.accuracy / 10}
        return self._run(ScipDirect(), {**options, "numerics/feastol": 1e-7, **self.options})


class _Other(_Instance):
    """Through `pyomo.environ.SolverFactory`: GLPK, CBC, Gurobi, CPLEX and the like."""

    @staticmethod
    def examine(name: str, options: Mapping[str, Any]) -> list[set[Capability]]:
        solver = pyo.SolverFactory(name) if name in pyo.SolverFactory else None
        if solver is None or not solver.available(exception_flag=False):
            raise InputError(f"Pyomo does not find {name}: `optmdp list` shows how to install it")
        words = {Capability.INTEGERS: "integer", Capability.QUADRATIC: "quadratic_objective"}
        if not hasattr(solver, "has_capability"):
            return [set(words)]
        return [{capability for capability, word in words.items() if solver.has_capability(word)}]

    def solve(self, program: Program, call: Call) -> Outcome:
        limit = {"timelimit": int(call.seconds_left) + 1} if isfinite(call.deadline) else {}
        results = pyo.SolverFactory(self.name).solve(
            self.model, load_solutions=False, options=dict(self.options), **limit
        )
        ending, values, bound = results.solver.termination_condition, {}, None
        infeasible = ending == pyo.TerminationCondition.infeasible
        if len(results.solution) and not infeasible:
            for variable in self.model.component_data_objects(pyo.Var):
                variable.set_value(None)
            results.solver.status = pyo.SolverStatus.ok  # the certificate judges the point
            self.model.solutions.load_from(results)
            values = self._arrays(lambda entry: entry.value)
            minimise = pyomo_objective(self.model).is_minimizing()
            bound = results.problem.lower_bound if minimise else results.problem.upper_bound
        late = ending == pyo.TerminationCondition.maxTimeLimit
        return Outcome(values, str(ending), infeasible, late, bound)


def _shape(variable: Any) -> tuple[int, ...]:
    if not variable.is_indexed():
        return ()
    return tuple(len(axis) for axis in variable.index_set().subsets())
