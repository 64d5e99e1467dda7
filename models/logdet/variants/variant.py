"""A variant's statement: checked, and compiled once for each number of actions."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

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
        regulariser = kind.regulariser(self.p, self.log_det)
        constraints = kind.constraints(self.p, self.available)
        if regulariser is None:
            raise InputError(f"{self.name}'s regulariser returns None: return an expression")
        self.regulariser = cp.Expression.cast_to_const(regulariser)
        self.constraints: list[Any] = list(
            constraints if isinstance(constraints, Iterable) else [None]
        )
        if not all(isinstance(constraint, cp.Constraint) for constraint in self.constraints):
            raise InputError(f"{self.name}'s constraints are no list of constraints: return one")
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
        parts = [part.tree_copy(replacements) for part in (self.regulariser, *self._scaled)]
        return parts[0], parts[1:]

    @cached_property
    def _scaled(self) -> list[Any]:
        """The constraints, scaled up if their terms are small, since tolerances are absolute."""
        self.available.value, scaled = np.ones(self.p.size), []
        for constraint in self.constraints:
            sided = isinstance(constraint, Inequality | Equality)
            terms = [constraint.expr] if sided else constraint.args
            sampled = [values_of(terms) for _ in self.samples()]
            self.p.value = np.zeros(self.p.size)  # on the simplex, sum(p) - 1 is only rounding
            values = np.abs([*sampled, values_of(terms)])
            sizes = values.max(axis=0, where=np.isfinite(values), initial=0)
            size = sizes.reshape(constraint.shape, order="F") if sided else sizes.max()
            unit = np.where((size > 0) & (size < 1), size, 1)
            scaled.append(constraint.copy([argument / unit for argument in constraint.args]))
        return scaled

    def samples(self) -> Iterator[Floats]:
        """Set p to three distributions in turn, from nearly even to very uneven."""
        rng = np.random.default_rng(0)
        for spread in (0.01, 1, 10):
            weights = np.exp(spread * rng.random(self.p.size))
            self.p.value, self.log_det.value = weights / weights.sum(), -spread
            yield self.p.value

    def check_conic(self, available: Bools) -> None:
        """Refuse what no conic solver could be given, for problems with these actions (n, A)."""
        _check_conic(self)
        fewest, finite = available[available.sum(axis=1).argmin()], []
        for missing in (1e-9, 0.0):
            self.p.value, self.log_det.value = np.where(fewest, 1 / fewest.sum(), missing), 0
            finite.append(np.isfinite(values_of([self.regulariser])).all())
        if finite == [True, False]:
            raise InputError(
                f"{self.name}'s regulariser is infinite at an action that a state lacks, and only "
                "a compiled variant leaves such terms out: keep it finite at 0, as in log(p + 1e-6)"
            )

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
            if not np.isfinite(node).all():
                raise InputError(f"{self.name} has a number that is not finite: leave its term out")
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
def _check_conic(variant: Variant) -> None:
    regulariser, constraints = variant.stated(variant.p, cp.log(cp.Variable()), variant.available)
    try:
        cp.Problem(cp.Minimize(regulariser), constraints).get_problem_data(
            "CLARABEL", ignore_dpp=True
        )
    except (ValueError, NotImplementedError, cp.SolverError) as error:
        raise InputError(
            f"CVXPY cannot make cones of {variant.name} ({error}): restate it"
        ) from None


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
    available = np.frombuffer(mask, bool)
    variant.available.value = available * 1.0
    domain = [edge for edge in variant.regulariser.domain if not edge.expr.is_nonpos()]
    if not all(edge.expr.is_affine() for edge in domain):
        raise NotCompiled("a regulariser whose domain is curved")
    parts = _confirmed_rows(variant, variant.constraints)
    for rows in _confirmed_rows(variant, domain):  # a term of missing actions alone is left out
        counts = np.bincount(rows.row, available[rows.action], len(rows.bounds))
        parts.append(rows._replace(bounds=np.where(counts, rows.bounds, rows.bounds.clip(0))))
    return parts


def _confirmed_rows(variant: Variant, constraints: list[Any]) -> list[Rows]:
    parts = record_rows(constraints, variant.p, variant.log_det)

    def values(p: Floats) -> Floats:
        return np.concatenate([rows.sparse(len(p)) @ p - rows.bounds for rows in parts])

    if constraints:
        equations_last = sorted(constraints, key=lambda x: isinstance(x, Equality))
        _confirm(variant, values, [constraint.expr for constraint in equations_last])
    return parts


def _confirm(variant: Variant, compiled: Callable[[Floats], Floats], stated: list[Any]) -> None:
    """Solver and certificate both read what is compiled, so it is held to CVXPY's own values."""
    for p in variant.samples():
        inside = np.isfinite(values := values_of(stated))
        rounding = 1e-10 * (1 + abs(values[inside]).max(initial=0))
        if not np.allclose(compiled(p)[inside], values[inside], 0, rounding):
            raise NotCompiled("an expression whose compiled value is not CVXPY's")
