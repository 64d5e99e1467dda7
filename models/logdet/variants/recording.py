"""From a CVXPY expression to a `Tape`, and from linear constraints to `Rows`.

Each nonlinear atom is replaced by a new variable. All that is left is affine, and CVXPY's own
gradient gives its coefficients.
"""

import re
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from optmdp.arrays import Floats
from optmdp.models.logdet import tape as atoms
from optmdp.models.logdet.constraints import Rows
from optmdp.models.logdet.tape import Tape

_KINDS = {
    "power": atoms.POWER,
    "log": atoms.LOG,
    "entr": atoms.ENTROPY,
    "exp": atoms.EXP,
    "xexp": atoms.XEXP,
    "logistic": atoms.LOGISTIC,
    "huber": atoms.HUBER,
}


class NotCompiled(Exception):
    """The statement has a part that no tape or row can hold. The message names it."""


def record_tape(expression: Any, p: Any, log_det: Any) -> Tape:
    """The tape of a scalar expression in the variables p (A,) and `log_det`."""
    nodes: list[tuple[Any, Any, Any]] = []  # an atom, its affine argument, and its new variable

    def flattened(part: Any) -> Any:
        if part.is_constant() or not part.args:
            return part
        if (simpler := _rewritten(part)) is not None:
            return flattened(simpler)
        if not (isinstance(part, AffAtom) or atom_name(part) in _KINDS):
            raise NotCompiled(f"the atom {atom_name(part)}")
        arguments = [flattened(argument) for argument in part.args]
        if isinstance(part, AffAtom):
            return part.copy(arguments)
        if any(variable is log_det for variable in arguments[0].variables()):
            raise NotCompiled(f"log_det inside {atom_name(part)}")
        nodes.append((part, arguments[0], cp.Variable(part.shape)))
        return nodes[-1][2]

    top = flattened(expression)
    variables = [p, *(variable for _, _, variable in nodes), log_det]
    matrix, offsets = _coefficients([*(argument for _, argument, _ in nodes), top], variables)
    output, matrix = matrix[[-1]].toarray()[0], matrix[:-1]
    sizes = [atom.size for atom, _, _ in nodes]
    return Tape(
        np.repeat([_KINDS[atom_name(atom)] for atom, _, _ in nodes], sizes).astype(np.int64),
        np.repeat([_parameter(atom) for atom, _, _ in nodes], sizes).astype(float),
        offsets[:-1],
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data,
        _owners(matrix, p.size),
        output[:-1],
        float(offsets[-1]),
        float(-output[-1]),
    )


def record_rows(constraints: list[Any], p: Any, log_det: Any) -> list[Rows]:
    """The inequalities, then the equations. Either is left out if there are none."""
    sides: dict[bool, list[Any]] = {False: [], True: []}
    for constraint in constraints:
        if not isinstance(constraint, Inequality | Equality):
            raise NotCompiled(f"the cone {type(constraint).__name__}")
        if any(variable is log_det for variable in constraint.variables()):
            raise NotCompiled("log_det in a constraint")
        if not constraint.expr.is_affine():
            curved = {atom_name(x) for x in constraint.expr.atoms() if not issubclass(x, AffAtom)}
            raise NotCompiled(f"the atom {' or '.join(sorted(curved))} in a constraint")
        sides[isinstance(constraint, Equality)].append(constraint.expr)
    found = []
    for equal, expressions in sides.items():
        if expressions:
            matrix, offsets = _coefficients(expressions, [p])
            found.append(Rows.of(matrix, -offsets, equal))
    return found


def atom_name(atom: Any) -> str:
    """What a user calls an atom, or a class of atoms: `power` for CVXPY's `PowerApprox`."""
    kind = atom if isinstance(atom, type) else type(atom)
    name = kind.__name__.removesuffix("Approx").removesuffix("Atom")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _rewritten(atom: Any) -> Any:
    """The same function from the atoms that a tape has, or None if there is no such rule."""
    parts: list[Any] = [atom_name(atom), *atom.args]
    match parts:
        case "log1p", x:
            return cp.log(1 + x)
        case "rel_entr", x, y if y.is_constant():  # x log(x / y)
            return -cp.entr(x) - cp.multiply(x, np.log(y.value))
        case "rel_entr", x, y if x.is_constant():
            return -cp.entr(x) - cp.multiply(x, cp.log(y))
        case "kl_div", x, y:
            return cp.rel_entr(x, y) - x + y
        case "quad_over_lin", x, y if y.is_constant() and atom.is_scalar():  # and `sum_squares`
            return cp.sum(cp.square(x)) / y
        case "quad_form", x, matrix if matrix.is_constant():
            values, vectors = np.linalg.eigh(sparse.coo_array(matrix.value).toarray())
            return values @ cp.square(vectors.T @ cp.vec(x, order="F"))
    return None


def _parameter(atom: Any) -> float:
    name = {"power": "p", "huber": "M"}.get(atom_name(atom))
    return float(getattr(atom, name).value) if name else 0.0


def _coefficients(expressions: list[Any], variables: list[Any]) -> tuple[Any, Floats]:
    """The sparse Jacobian and the offsets of affine expressions, stacked as `values_of` does."""
    for variable in variables:
        variable.value = np.zeros(variable.shape)
    blocks = []
    for expression in expressions:
        try:
            slopes = {variable.id: part for variable, part in expression.grad.items()}
        except (NotImplementedError, TypeError, ValueError):
            names = sorted({atom_name(atom) for atom in expression.atoms()})
            raise NotCompiled(f"{' or '.join(names)}, of which CVXPY has no gradient") from None
        shapes = [(variable.size, expression.size) for variable in variables]
        parts = [slopes.get(v.id, shape) for v, shape in zip(variables, shapes, strict=True)]
        blocks.append([sparse.coo_array([[x]] if np.isscalar(x) else x).T for x in parts])
    matrix = sparse.block_array(blocks, format="csr", dtype=float)
    matrix.eliminate_zeros()
    if not np.isfinite(np.r_[matrix.data, offsets := values_of(expressions)]).all():
        raise NotCompiled("an infinite coefficient")
    return matrix, offsets


def _owners(matrix: Any, actions: int) -> Any:
    """For each node, the one action that reaches it, or -1."""
    owners = list(range(actions))
    for columns in np.split(matrix.indices, matrix.indptr[1:])[:-1]:
        sources = {owners[column] for column in columns}
        owners.append(sources.pop() if len(sources) == 1 else -1)
    return np.array(owners[actions:], np.int64)


@np.errstate(all="ignore")
def values_of(expressions: list[Any]) -> Floats:
    """At their variables' present values, stacked in CVXPY's order, by columns."""
    return np.concatenate([np.ravel(x.value, order="F") for x in expressions], dtype=float)
