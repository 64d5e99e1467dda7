"""All that we use of CVXPY beyond its documented interface.

`Problem.solve` would hide a solver's own status, keep stale values after a failure, and mix the
time to compile with the time to solve. So the three steps are taken one by one.
"""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.defines import INSTALLED_CONIC_SOLVERS, SOLVER_MAP_CONIC

from optmdp.arrays import Floats
from optmdp.models.contract import Capability

_CONES = {
    "SOC": Capability.SECOND_ORDER,
    "ExpCone": Capability.EXPONENTIAL,
    "PSD": Capability.SEMIDEFINITE,
    "SvecPSD": Capability.SEMIDEFINITE,
}


def conic_solvers() -> list[str]:
    """Those that are installed, in lower case."""
    return [name.lower() for name in INSTALLED_CONIC_SOLVERS]


def capabilities_of(name: str) -> set[Capability]:
    solver = SOLVER_MAP_CONIC[name.upper()]
    cones = {cone.__name__ for cone in solver.SUPPORTED_CONSTRAINTS}
    found = {_CONES[cone] for cone in cones & _CONES.keys()}
    found.add(Capability.QUADRATIC)  # CVXPY makes it a cone where it must
    return found | {Capability.INTEGERS} if solver.MIP_CAPABLE else found


class Compiled:
    """A problem with its present numbers, in one solver's own format."""

    def __init__(self, problem: Any, solver: str, options: Mapping[str, Any], once: bool) -> None:
        """If it is compiled `once`, later calls only put in the new numbers."""
        self._problem = problem
        self._data, self._chain, self._inverse = problem.get_problem_data(
            solver.upper(), ignore_dpp=not once, solver_opts=options
        )

    def run(self, options: Mapping[str, Any], iterates: dict[str, Any]) -> Any:
        """The solver's raw result. It starts from `iterates` if there are any, and updates them."""
        solve = self._chain.solver.solve_via_data
        return solve(self._data, bool(iterates), False, dict(options), iterates)

    def read(self, raw: Any) -> tuple[str, dict[str, Floats]]:
        """CVXPY's status, and the variables by name from this result alone."""
        result = self._chain.solver.invert(raw, self._inverse[-1])
        result.dual_vars = {}  # nothing reads them, and recovering them is a tenth of the time
        steps = zip(self._chain.reductions[-2::-1], self._inverse[-2::-1], strict=True)
        for reduction, undo in steps:
            result = reduction.invert(result, undo)
        return result.status, {
            name: np.asarray(result.primal_vars[variable.id], float).reshape(variable.shape)
            for name, variable in self._problem.var_dict.items()
            if variable.id in (result.primal_vars or {})
        }


def conic_data(problem: Any) -> dict[str, Any]:
    """A `cvxpy.Problem` as: minimise c'x + offset subject to b - Ax in K.

    A is stored as SciPy stores a CSC matrix. K is in the order and convention of SCS: `z` zeros,
    `l` nonnegatives, second-order cones of sizes `q`, semidefinite cones of orders `s`, and `ep`
    exponential cones. The model's `variables` begin at these `columns` of x, in Fortran order.
    """
    options = {"use_quad_obj": False}
    data, chain, inverse = problem.get_problem_data("SCS", ignore_dpp=True, solver_opts=options)
    matrix, cones = data["A"].tocsc(), data["dims"]
    columns, renamed = data[cp.settings.PARAM_PROB].var_id_to_col, chain.compose_var_id_map()
    return {
        "c": data["c"],
        "offset": inverse[-1][cp.settings.OFFSET],
        "b": data["b"],
        "format": "csc",
        **{key: getattr(matrix, key) for key in ("shape", "data", "indices", "indptr")},
        "z": cones.zero,
        "l": cones.nonneg,
        "q": np.array(cones.soc, int),
        "s": np.array(cones.psd, int),
        "ep": cones.exp,
        "variables": list(problem.var_dict),
        "columns": [columns[renamed.get(v.id, [v.id])[0]] for v in problem.var_dict.values()],
    }
