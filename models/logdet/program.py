"""The program that the logdet step and the optimal design share.

    minimise    c.p - log det M(p),  where M(p) = sum_a p_a z_a z_a'
    subject to  p in the simplex,  A_ub p <= b_ub,  A_eq p = b_eq

The determinant is taken on the span of the points z_a, of rank r.
"""

from __future__ import annotations

from functools import partial
from math import inf, nan
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, Ints, finite_array
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    SolveProgram,
    Status,
    candidate,
)
from optmdp.models.logdet.certificate.judgement import disprove, judge
from optmdp.models.logdet.certificate.span_audit import span_trouble
from optmdp.models.logdet.conditioning import Conditioned
from optmdp.models.logdet.constraints import LIMITS, read_rows
from optmdp.models.logdet.kernels.span import Span
from optmdp.models.logdet.statement import Statement

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Problem


class LogdetProgram(Model[Floats]):
    """A batch of n such programs. A subclass may override `regulariser` and `constraints`."""

    forms: ClassVar[tuple[Form, ...]] = (
        Form("conic", Language.CVXPY, frozenset({Capability.SEMIDEFINITE, Capability.EXPONENTIAL})),
    )

    span: Span
    shape: tuple[int, ...]  # of an answer: (A,) or (n, A)
    costs: Floats  # (n, A), shifted so that each problem's least is 0; 0 where unavailable
    statement: Statement
    eta = 1.0  # the program is eta times the model's objective

    def __init_subclass__(cls, **options: Any) -> None:
        """The kernel reads a variant's statement, so here a subclass does inherit it."""
        super().__init_subclass__(**options)
        cls.kernel = cls.kernel or "optmdp.solvers.native.logdet:attempt"

    @staticmethod
    def regulariser(p: Expression, log_det: Expression) -> Expression:
        """What is added to the costs, given the probabilities (A,) and log det M(p)."""
        return -log_det

    @staticmethod
    def constraints(p: Expression, available: Expression) -> list[Constraint]:
        """Constraints on p beyond the simplex. `available` (A,) is 1 for a real action, else 0."""
        return []

    def formulation(self, form: str | None = None) -> Problem:
        """The first problem, with its probabilities as `var_dict["p"]`."""
        import cvxpy as cp

        scaled = super().formulation(form)
        p = cp.Variable(self.shape[-1], name="p")
        link = p == cp.multiply(scaled.param_dict["scale"], scaled.var_dict["q"])
        return cp.Problem(scaled.objective, [*scaled.constraints, link])

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Floats | None:
        answers = []
        for s in range(self.problems):
            problem = Conditioned(s, self.span, self.costs[s], self.statement, accuracy)
            answers.append(solve.refine(problem.program, problem.read, partial(self._gap, s)))
            if answers[-1] is None:
                return None
        return np.reshape(np.array(answers), self.shape)

    def certify(self, answer: Floats) -> Certificate:
        """`details` has the `gaps`, `rank` and `thinnest` direction, and constraints' prices."""
        if (p := candidate(answer, self.shape)) is None:
            return Certificate(inf, nan)
        span = self.span
        found = judge(span, self.costs, self.statement, p.reshape(self.costs.shape))
        if (suspect := found.suspect()) is not None and (proved := self._disprove(suspect)):
            return proved
        details: dict[str, Any] = {
            "rank": span.ranks,
            "thinnest": span.thinnest,
            "gaps": found.gaps,
        }
        if self.statement.given:
            details["prices_ub"] = details["prices_eq"] = np.zeros((self.problems, 0))
            for kind, prices in zip(self.statement.given, found.prices(), strict=False):
                details[f"prices_{kind}"] = prices / self.eta
        objective = self._objective(found.values)
        if single := len(self.shape) == 1:
            details = {key: x.item() if x.ndim == 1 else x[0] for key, x in details.items()}
        value = objective.item() if single else objective
        if cause := span_trouble(span):
            return Certificate(inf, value, Status.UNDECIDED, details | {"cause": cause})
        return Certificate(found.gaps.item(found.gaps.argmax()), value, details=details)

    def certify_no_answer(self) -> Certificate:
        proofs = map(self._disprove, range(self.problems))
        return next(filter(None, proofs), None) or super().certify_no_answer()

    def _gap(self, s: int, p: Floats) -> float:
        return judge(self.span, self.costs, self.statement, p[None], slice(s, s + 1)).gaps.item()

    def _disprove(self, s: int) -> Certificate | None:
        if (found := disprove(self.span, self.statement, s)) is None:
            return None
        cause = found.cause + (f" (problem {s})" if len(self.shape) > 1 else "")
        details = {"cause": f"{cause}: loosen them", "problem": s, "proof": found.multipliers}
        return Certificate(inf, nan, Status.INFEASIBLE, details)

    def _objective(self, values: Floats) -> Floats:
        """The program's values in the model's own units."""
        return values

    def _set_points(
        self, name: str, given: ArrayLike, axis: str, resolution: float | None
    ) -> Floats:
        """Keep the points as doubles, and as `_stated`, (n, A, d), in their given type."""
        points = finite_array(name, given, f"({axis}, d)", f"(n, {axis}, d)")
        points.flags.writeable = False
        doubles = isinstance(given, np.ndarray) and given.dtype == float
        stated = points if doubles else np.array(given, order="C")
        if stated.dtype == object:
            stated = points
        elif stated.dtype == np.float32 and abs(points).max() < 2**23 and not (points % 1).any():
            stated = points  # whole numbers with a bit to spare were not rounded
        self.shape, self._stated = points.shape[:-1], stated.reshape(-1, *points.shape[-2:])
        self.resolution = None if resolution is None else float(resolution)
        return points

    def _set_statement(self, A_ub: Any, b_ub: Any, A_eq: Any, b_eq: Any) -> None:
        pairs = {"ub": (A_ub, b_ub), "eq": (A_eq, b_eq)}
        read = {kind: read_rows(self.shape, kind, *pair) for kind, pair in pairs.items()}
        plain = LogdetProgram.regulariser, LogdetProgram.constraints
        changed = type(self) if (self.regulariser, self.constraints) != plain else None
        given = {kind: rows for kind, rows in read.items() if rows is not None}
        self.statement = Statement(self.span.available, given, changed)
        self.has_kernel, self.not_compiled = (
            self.statement.tape is not None,
            self.statement.obstacle,
        )

    def _stated_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        arrays = {name: self._stated.reshape(*self.shape, -1)}
        if self.resolution is not None:
            arrays["resolution"] = np.array(self.resolution)
        for kind, rows in self.statement.given.items():
            arrays |= {f"A_{kind}": rows.matrix(self.shape[-1]), f"b_{kind}": rows.bounds}
        return arrays

    @property
    def problems(self) -> int:
        return len(self.costs)

    def take(self, problems: Ints) -> Self:
        if self.problems == 1:
            return self
        arrays = self.arrays()
        own = [name for name in LIMITS if np.ndim(arrays.get(name, 0)) == 2 + name.startswith("A")]
        return self.from_arrays(
            arrays | {key: arrays[key][problems] for key in [*self.batched, *own]}
        )

    @property
    def effort(self) -> float:
        """A guess at the nanoseconds that a kernel spends on one problem."""
        _, rank, actions = self.span.basis.shape
        return float(20 * actions if self.span.independent else 30 * actions * rank)

    def unique_part(self, answer: Floats) -> Floats:
        """M(p), in the orthonormal basis of the span. Optimal weights may differ; it does not."""
        p = np.reshape(answer, self.costs.shape)
        points = map(self.span.coordinates, range(self.problems))
        return np.concatenate([((z * w) @ z.T).ravel() for z, w in zip(points, p, strict=True)])
