"""All that we use of CVXPY beyond its documented interface.

`Problem.solve` would hide a solver's own status, keep stale values after a failure, and mix the
time to compile with the time to solve. So the three steps are taken one by one.
"""

from collections.abc import Mapping
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS, SOLVER_MAP_CONIC, SOLVER_MAP_QP
from cvxpy.reductions.solvers.solver import expand_cones
from scipy import sparse

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.contract import Capability, Program

_CONES = {
    Capability.SECOND_ORDER: cp.SOC,
    Capability.EXPONENTIAL: cp.ExpCone,
    Capability.POWER: cp.PowCone3D,
    Capability.SEMIDEFINITE: cp.PSD,
}

# CVXPY's map from parameters to solver data grows faster than they do. Past this many entries it
# is cheaper to compile each time with the numbers as constants.
_MOST_PARAMETERS = 100_000


def installed_solvers() -> list[str]:
    """In lower case."""
    return [name.lower() for name in INSTALLED_SOLVERS]


def capabilities_of(name: str) -> list[set[Capability]]:
    """For each of a solver's interfaces, without integers and with, as `Solver.can_solve` rules."""
    found = []
    for interfaces in (SOLVER_MAP_CONIC, SOLVER_MAP_QP) if name in installed_solvers() else ():
        if solver := interfaces.get(name.upper()):
            cones = solver.SUPPORTED_CONSTRAINTS
            found.append(_expressible(solver, set(cones)))
            if solver.MIP_CAPABLE:
                cones = getattr(solver, "MI_SUPPORTED_CONSTRAINTS", cones)
                found.append(_expressible(solver, set(cones)) | {Capability.INTEGERS})
    return found


def _expressible(solver: Any, cones: set[type]) -> set[Capability]:
    found = {need for need, cone in _CONES.items() if expand_cones({cone}, cones)[0] <= cones}
    if solver.supports_quad_obj() or Capability.SECOND_ORDER in found:  # CVXPY makes it a cone
        found.add(Capability.QUADRATIC)
    return found


class Compiled:
    """A problem in one solver's own format."""

    def __init__(self, problem: Any, solver: str, options: Mapping[str, Any]) -> None:
        self._problem, self._solver, self._options = problem, solver.upper(), options
        entries = sum(parameter.size for parameter in problem.parameters())
        self._once = entries <= _MOST_PARAMETERS and problem.is_dpp()
        self._data: dict[str, Any] = {}
        self._direct: _Direct | None = None
        self._refusal = ""

    def load(self, program: Program) -> None:
        """Put in the program's numbers, compiling first if need be."""
        if self._direct and self._direct.write(program.parameters, self._data):
            return
        program.assign(self._problem)
        try:
            self._data, self._chain, self._inverse = self._problem.get_problem_data(
                self._solver, ignore_dpp=not self._once, solver_opts=self._options
            )
        except cp.SolverError as error:  # a status, so that `auto` can move on
            self._refusal = f"{error} Its form's `needs` should say what it uses."
            return
        if self._once and self._solver in ("SCS", "CLARABEL") and _Direct.suits(self._problem):
            direct = _Direct(self._problem, self._data, self._chain)
            self._direct = direct if direct.write(program.parameters, self._data) else None
        if self._direct:  # with no constraints listed, no dual values are unpacked
            for rows in (self._chain.solver.EQ_CONSTR, self._chain.solver.NEQ_CONSTR):
                self._inverse[-1].inverse_data[rows] = []

    def run(self, options: Mapping[str, Any], start: Any = None) -> Any:
        """The solver's raw result. SCS may `start` from an earlier one."""
        if self._refusal:
            raise cp.SolverError(self._refusal)
        solver, data, options = self._chain.solver, self._data, dict(options)
        if self._direct and self._solver == "CLARABEL":  # CVXPY would build P again
            numbers = data.get("P", self._direct.no_squares), data["c"], data["A"], data["b"]
            cones = dims_to_solver_cones(data["dims"])
            settings = solver.parse_solver_opts(False, options)
            return clarabel.DefaultSolver(*numbers, cones, settings).solve()
        if self._solver == "SCIPY":
            options = {"scipy_options": options}
        cache = {self._solver: start} if start else {}
        return solver.solve_via_data(data, bool(start), False, options, cache)

    def read(self, raw: Any) -> tuple[str, dict[str, Floats]]:
        """CVXPY's status, and the variables by name from this result alone."""
        result = self._chain.solver.invert(raw, self._inverse[-1])
        if not result.primal_vars:
            return result.status, {}
        if self._direct:
            return result.status, self._direct.read(np.array(*result.primal_vars.values()))
        steps = zip(self._chain.reductions[-2::-1], self._inverse[-2::-1], strict=True)
        for reduction, undo in steps:
            result = reduction.invert(result, undo)
        return result.status, {
            name: np.asarray(result.primal_vars[variable.id], float).reshape(variable.shape)
            for name, variable in self._problem.var_dict.items()
        }

    def objective(self, value: float) -> float:
        """The problem's objective where the solver's, which is always minimised, has this value."""
        return _sense(self._problem) * float(value + self._inverse[-1][cp.settings.OFFSET])


class _Direct:
    """From parameters to a conic solver's data, and from its x to variables, without CVXPY.

    The data are affine in the parameters. CVXPY keeps that as sparse tensors, which take the
    parameters, flattened and followed by a 1, to P, (c, offset) and (-A, b), flattened by columns.
    """

    @staticmethod
    def suits(problem: Any) -> bool:
        """Whether there are parameters, and CVXPY stores each leaf entry by entry."""
        leaves = *problem.parameters(), *problem.variables()
        packed = any(x._has_dim_reducing_attr or x.is_complex() or not x.size for x in leaves)
        return bool(problem.parameters()) and not packed

    def __init__(self, problem: Any, data: dict[str, Any], chain: Any) -> None:
        tensors, (m, n) = data[cp.settings.PARAM_PROB], data["A"].shape
        self._flat = np.ones(tensors.total_param_size + 1)
        self._least = np.full(len(self._flat), -np.inf)
        self._parameters = {}  # views of `_flat`
        for leaf in tensors.parameters:
            entries = slice(start := tensors.param_id_to_col[leaf.id], start + leaf.size)
            self._parameters[leaf.name()] = self._flat[entries].reshape(leaf.shape, order="F")
            self._least[entries] = 0 if leaf.is_nonneg() else -np.inf
        columns = _columns(problem, data, chain)
        self._variables = [(name, x, columns[name]) for name, x in problem.var_dict.items()]
        rows = sparse.csc_array(tensors.A)
        self._vectors = {"b": rows[m * n :].tocsr(), "c": sparse.csr_array(tensors.q)[:n]}
        self._matrices = {"A": _pattern(-rows[: m * n], m, n)}
        if "P" in data:
            self._matrices["P"] = _pattern(tensors.P, n, n, upper=True)
        self.no_squares = sparse.csc_array((n, n))

    def write(self, parameters: Mapping[str, Any], data: dict[str, Any]) -> bool:
        """False, and nothing is written, for NaN or a wrong sign: CVXPY words that error."""
        for name, view in self._parameters.items():
            view[...] = np.reshape(parameters[name], view.shape)
        if not (self._flat >= self._least).all():
            return False
        for key, tensor in self._vectors.items():
            data[key] = tensor @ self._flat
        for key, (matrix, tensor) in self._matrices.items():
            matrix.data, data[key] = tensor @ self._flat, matrix
        return True

    def read(self, x: Floats) -> dict[str, Floats]:
        """As in CVXPY, a variable declared nonnegative or bounded is clipped to be so."""
        values = {}
        for name, variable, start in self._variables:
            value = x[start : start + variable.size].reshape(variable.shape, order="F")
            values[name] = np.asarray(variable.project(value)) if variable.num_attributes else value
        return values


def _pattern(tensor: Any, m: int, n: int, upper: bool = False) -> tuple[Any, Any]:
    """An (m, n) CSC matrix of the entries that a tensor can fill, and its rows for them."""
    terms = sparse.coo_array(tensor)
    kept = terms.row % m <= terms.row // m if upper else terms.data != 0
    places, rows = np.unique(terms.row[kept], return_inverse=True)
    matrix = sparse.csc_array((np.ones(len(places)), (places % m, places // m)), (m, n))
    shape = len(places), terms.shape[1]
    return matrix, sparse.csr_array((terms.data[kept], (rows, terms.col[kept])), shape)


def _columns(problem: Any, data: Mapping[str, Any], chain: Any) -> dict[str, int]:
    """Where each of the problem's variables begins in the solver's x."""
    columns, renamed = data[cp.settings.PARAM_PROB].var_id_to_col, chain.compose_var_id_map()
    return {name: columns[renamed.get(x.id, [x.id])[0]] for name, x in problem.var_dict.items()}


def _sense(problem: Any) -> int:
    return -1 if isinstance(problem.objective, cp.Maximize) else 1


def conic_data(problem: Any) -> dict[str, Any]:
    """A `cvxpy.Problem` as: minimise c'x + offset subject to b - Ax in K.

    The problem's own objective is `sense` times that: 1, or -1 for a maximisation. A is stored as
    SciPy stores a CSC matrix. K is in the order and convention of SCS: `z` zeros, `l` nonnegatives,
    second-order cones of sizes `q`, semidefinite cones of orders `s`, `ep` exponential cones, and
    power cones with exponents `p`. The `variables` begin at these `columns` of x, in Fortran order.
    """
    if problem.is_mixed_integer():
        raise InputError("a conic file cannot hold integer variables: state the model in Pyomo")
    options = {"use_quad_obj": False}
    data, chain, inverse = problem.get_problem_data("SCS", ignore_dpp=True, solver_opts=options)
    matrix, cones = data["A"].tocsc(), data["dims"]
    return {
        "c": data["c"],
        "offset": inverse[-1][cp.settings.OFFSET],
        "sense": _sense(problem),
        "b": data["b"],
        "format": "csc",
        **{key: getattr(matrix, key) for key in ("shape", "data", "indices", "indptr")},
        "z": cones.zero,
        "l": cones.nonneg,
        "q": np.array(cones.soc, int),
        "s": np.array(cones.psd, int),
        "ep": cones.exp,
        "p": np.array(cones.p3d, float),
        "variables": list(problem.var_dict),
        "columns": list(_columns(problem, data, chain).values()),
    }
