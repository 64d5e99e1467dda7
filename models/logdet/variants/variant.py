"""A variant's statement: checked, and compiled once for each number of actions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.errors import InputError
from optmdp.models.logdet.constraints import Rows
from optmdp.models.logdet.tape import Tape, tangents
from optmdp.models.logdet.variants.recording import NotCompiled, record_rows, record_tape, values_of


class Variant:
    """What a class's `regulariser` and `constraints` say now, for this many actions.

    Two variants are equal if they have the same expression trees and the same numbers. So compiled
    forms are reused, but never after a class attribute that the statement reads has changed.
    """

    def __init__(self, kind: Any, actions: int) -> None:
        self.name = kind.__name__
        self.p, self.log_det = cp.Variable(actions, nonneg=True), cp.Variable()
        self.available = cp.Parameter(actions, nonneg=True)
        self.regulariser = cp.Expression.cast_to_const(kind.regulariser(self.p, self.log_det))
        self.constraints = list(kind.constraints(self.p, self.available))
        self._key = actions, *map(self._fingerprint, [self.regulariser, *self.constraints])
        _check_convex(self)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variant) and self._key == other._key

    def stated(self, p: Any, log_det: Any, available: Any) -> tuple[Any, list[Any]]:
        """The regulariser and the constraints, with these expressions for their arguments."""
        leaves = zip((self.p, self.log_det, self.available), (p, log_det, available), strict=True)
        replacements = {id(leaf): expression for leaf, expression in leaves}
        parts = [part.tree_copy(replacements) for part in (self.regulariser, *self.constraints)]
        return parts[0], parts[1:]

    def compiled(self, available: Bools) -> tuple[Tape, list[Rows]]:
        """The tape, and the rows of problems with these actions (n, A). May raise `NotCompiled`."""
        if (available == available[0]).all():
            return _tape(self), _rows(self, available[0].tobytes())
        masks, which = np.unique(available, axis=0, return_inverse=True)
        parts = []
        for each in zip(*(_rows(self, mask.tobytes()) for mask in masks), strict=True):
            matrices = np.stack([rows.matrix(self.p.size) for rows in each])
            rows = Rows.of(matrices, np.stack([rows.bounds for rows in each]), each[0].equal)
            parts.append(rows.take(which))
        return _tape(self), parts

    def _fingerprint(self, node: Any) -> Any:
        for role, leaf in enumerate([self.p, self.log_det, self.available]):
            if node is leaf:
                return role
        if isinstance(node, cp.Variable | cp.Parameter):
            noun = type(node).__name__.lower()
            raise InputError(f"{self.name} adds a {noun}: state its changes in p and numbers alone")
        if isinstance(node, cp.Constant):
            return self._fingerprint(node.value)
        if hasattr(node, "tocoo"):
            return self._fingerprint([node.shape, node.tocoo().coords, node.tocoo().data])
        if isinstance(node, np.ndarray):
            return node.shape, node.dtype.char, node.tobytes()
        if isinstance(node, list | tuple):
            return tuple(map(self._fingerprint, node))
        if isinstance(node, cp.Constraint):  # whose data end with a serial number
            return type(node), self._fingerprint([node.args, node.get_data()[:-1]])
        if isinstance(node, cp.Expression):
            return type(node), self._fingerprint([node.args, node.get_data()])
        return repr(node)


@lru_cache(maxsize=64)
def _check_convex(variant: Variant) -> None:
    """Refuse a statement that breaks CVXPY's rules, given that log det is concave."""
    regulariser, constraints = variant.stated(variant.p, cp.log(cp.Variable()), variant.available)
    if not regulariser.is_scalar():
        raise InputError(f"{variant.name}'s regulariser has shape {regulariser.shape}: sum it")
    if not cp.Problem(cp.Minimize(regulariser), constraints).is_dcp():
        raise InputError(f"{variant.name} is not convex by CVXPY's rules: restate its changes")


@lru_cache(maxsize=64)
def _tape(variant: Variant) -> Tape:
    tape = record_tape(variant.regulariser, variant.p, variant.log_det)

    def value(p: Floats) -> Floats:
        terms = tangents(tape, p[None], np.ones((1, len(p)), bool))[0]
        return np.asarray(terms - tape.log_det_weight * variant.log_det.value)

    _confirm(variant, value, [variant.regulariser])
    return tape


@lru_cache(maxsize=1024)
def _rows(variant: Variant, mask: bytes) -> list[Rows]:
    """The constraints, with those that the regulariser implies: p >= 0.1 for log(p - 0.1)."""
    variant.available.value = np.frombuffer(mask, bool) * 1.0
    domain = [
        x for x in variant.regulariser.domain if x.expr.is_affine() and not x.expr.is_nonpos()
    ]
    constraints = [*variant.constraints, *domain]
    parts = record_rows(constraints, variant.p, variant.log_det)

    def values(p: Floats) -> Floats:
        return np.concatenate([rows.sparse(len(p)) @ p - rows.bounds for rows in parts])

    if constraints:
        equations_last = sorted(constraints, key=lambda x: isinstance(x, cp.constraints.Equality))
        _confirm(variant, values, [constraint.expr for constraint in equations_last])
    return parts


def _confirm(variant: Variant, compiled: Callable[[Floats], Floats], stated: list[Any]) -> None:
    """Solver and certificate both read what is compiled, so it is held to CVXPY's own values.

    They are compared at three distributions, from nearly even to very uneven.
    """
    rng = np.random.default_rng(0)
    for spread in (0.01, 1, 10):
        weights = np.exp(spread * rng.random(variant.p.size))
        variant.p.value, variant.log_det.value = weights / weights.sum(), -spread
        inside = np.isfinite(values := values_of(stated))
        rounding = 1e-10 * (1 + abs(values[inside]).max(initial=0))
        if not np.allclose(compiled(variant.p.value)[inside], values[inside], 0, rounding):
            raise NotCompiled("an expression whose compiled value is not CVXPY's")
