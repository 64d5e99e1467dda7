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

from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.errors import InputError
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
from optmdp.models.logdet import formulation
from optmdp.models.logdet.certificate import (
    LOOSE,
    VIOLATION_WEIGHT,
    around_kinks,
    disprove,
    measure,
    tangent_gap,
)
from optmdp.models.logdet.conditioning import Numbers, Scaled, solve_conditioned
from optmdp.models.logdet.constraints import Limits, Rows, priced_gap
from optmdp.models.logdet.kernels.span import Span

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Problem

    from optmdp.models.logdet.variants import Variant


class LogdetProgram(Model[Floats]):
    """A batch of n such programs. A subclass may override `regulariser` and `constraints`."""

    forms: ClassVar[tuple[Form, ...]] = (
        Form("conic", Language.CVXPY, frozenset({Capability.SEMIDEFINITE, Capability.EXPONENTIAL})),
    )

    span: Span
    shape: tuple[int, ...]  # of an answer: (A,) or (n, A)
    costs: Floats  # (n, A), shifted so that each problem's least is 0; 0 where unavailable
    limits: Limits | None = None
    eta = 1.0  # the program is eta times the model's objective

    @staticmethod
    def regulariser(p: Expression, log_det: Expression) -> Expression:
        """What is added to the costs, given the probabilities (A,) and log det M(p)."""
        return -log_det

    @staticmethod
    def constraints(p: Expression, available: Expression) -> list[Constraint]:
        """Constraints on p beyond the simplex. `available` (A,) is 1 for a real action, else 0."""
        return []

    @classmethod
    def formulate(
        cls, actions: int, rank: int, inequalities: int = 0, equations: int = 0
    ) -> Problem:
        sizes = rank, inequalities, equations
        problem = formulation.formulate(Scaled(actions), *sizes, cls.regulariser, cls.constraints)
        if not problem.is_dcp():
            raise InputError(f"{cls.__name__} is not convex by CVXPY's rules: restate its changes")
        return problem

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
            span, rows = self.span, self.rows(s)
            data = span.coordinates(s), span.log_volumes[s], self.costs[s], span.available[s]
            numbers = Numbers(s, *data, *np.split(rows.excess, [rows.inequalities]))
            tests = partial(self._gap, s, accuracy / 2), partial(self._disprove, s)
            answers.append(solve_conditioned(self.formulate, numbers, solve, *tests, accuracy))
            if answers[-1] is None:
                return None
        return np.reshape(np.array(answers), self.shape)

    def certify(self, answer: Floats) -> Certificate:
        """`details` has the `gaps`, `rank` and `thinnest` direction, and constraints' prices."""
        if (p := candidate(answer, self.shape)) is None:
            return Certificate(inf, nan)
        p, span = p.reshape(self.costs.shape), self.span
        details: dict[str, Any] = {"rank": span.ranks, "thinnest": span.thinnest}
        if self.limits is None and not self._is_variant:
            gaps, log_dets, _ = measure(span, self.costs, p)
            values = np.vecdot(self.costs, p) - log_dets - span.log_volumes
        else:
            judged = [self._judge(s, row) for s, row in enumerate(p)]
            gaps, values, prices = map(np.array, zip(*judged, strict=True))
            worst = int(gaps.argmax())
            if gaps[worst] > 1e-9 and (proved := self._disprove(worst)):
                return proved
            if self.limits is not None:
                split = np.split(prices / self.eta, [self.limits.inequalities], axis=1)
                details["prices_ub"], details["prices_eq"] = split
        details["gaps"], objective = gaps, self._objective(values)
        if single := len(self.shape) == 1:
            details = {key: x.item() if x.ndim == 1 else x[0] for key, x in details.items()}
        value = objective.item() if single else objective
        if span.doubts is not None:
            return Certificate(inf, value, Status.UNDECIDED, details | {"cause": _doubt(span)})
        return Certificate(gaps.item(gaps.argmax()), value, details=details)

    def certify_no_answer(self) -> Certificate:
        proofs = map(self._disprove, range(self.problems))
        return next(filter(None, proofs), None) or super().certify_no_answer()

    def rows(self, s: int) -> Rows:
        """Problem s's linear constraints, on all actions."""
        return self.limits.rows(s) if self.limits else Rows(np.zeros((0, self.shape[-1])), 0)

    def _gap(self, s: int, enough: float, answer: Floats) -> float:
        if self.limits is None and not self._is_variant:
            return float(measure(self.span, self.costs, answer[None], slice(s, s + 1)).gaps[0])
        return self._judge(s, answer, enough)[0]

    def _judge(self, s: int, answer: Floats, enough: float = 5e-10) -> tuple[float, float, Floats]:
        """Problem s's gap, the program's value, and the prices of its linear constraints."""
        real = self.span.available[s]
        p, costs, rows = answer[real], self.costs[s, real], self.rows(s).on(real)
        count = len(rows.excess)
        if not ((p >= 0).all() and abs(p.sum() - 1) <= 1e-9 and not answer[~real].any()):
            return inf, nan, np.zeros(count)
        p = p / p.sum()
        if self._is_variant:
            variant = self._variant(s)

            def objective(x: Floats) -> tuple[float, Floats]:
                height, slopes = variant.regulariser(x)
                return costs @ x + height, costs + slopes

            rows = rows.join(variant.tangents(p))
            if not np.isfinite(rows.excess).all():
                return inf, nan, np.zeros(count)
            gap, value, prices = tangent_gap(objective, p, rows, enough)
            if max(enough, LOOSE) < gap < inf and len(rows.excess) > count:
                rows = around_kinks(objective(p)[1], p, rows, variant.tangents)
                gap, value, prices = tangent_gap(objective, p, rows, enough)
        else:
            log_det, leverages = self._log_det(s, p)
            if log_det == -inf:
                return inf, inf, np.zeros(count)
            (gap, prices), value = priced_gap(costs - leverages, p, rows), costs @ p - log_det
        violations = rows.violations(p)
        gained = abs(prices) @ violations  # by breaking the constraints
        if self.limits is not None:  # relative to their terms, where a variant's count as written
            violations[len(violations) - count :] /= self.limits.sizes(s, answer)
        worst = np.max([0.0, gap, gained, *VIOLATION_WEIGHT * violations])
        gap = inf if np.isnan(worst) else abs(float(worst))
        return gap, value, prices[len(prices) - count :]

    def _disprove(self, s: int) -> Certificate | None:
        if self.limits is None and not self._is_variant:
            return None
        real, points = self.span.available[s], self.span.coordinates(s)

        def spans(some: Bools) -> bool:
            return self._is_variant or np.linalg.matrix_rank(points[:, real][:, some]) == len(
                points
            )

        tangents = self._variant(s).tangents if self._is_variant else None
        if (found := disprove(self.rows(s).on(real), tangents, spans)) is None:
            return None
        cause = found[0] + (f" (problem {s})" if len(self.shape) > 1 else "")
        details = {"cause": f"{cause}: loosen them", "problem": s, "proof": found[1]}
        return Certificate(inf, nan, Status.INFEASIBLE, details)

    def _log_det(self, s: int, weights: Floats) -> tuple[float, Floats]:
        """log det M and the leverages, for positive weights on problem s's available actions."""
        real, total = self.span.available[s], weights.sum()
        p = np.zeros((1, len(real)))
        p[0, real] = weights / total
        _, (log_det,), (leverages,) = measure(self.span, self.costs, p, slice(s, s + 1))
        volume = self.span.log_volumes[s] + self.span.ranks[s] * np.log(total)
        return log_det + volume, leverages[real] / total

    def _variant(self, s: int) -> Variant:
        from optmdp.models.logdet.variants import Variant

        return Variant(type(self), self.span.available[s], partial(self._log_det, s))

    @property
    def _is_variant(self) -> bool:
        plain = LogdetProgram.regulariser, LogdetProgram.constraints
        return (self.regulariser, self.constraints) != plain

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
            stated = (
                points  # whole numbers that the type holds with a bit to spare were not rounded
            )
        self.shape, self._stated = points.shape[:-1], stated.reshape(-1, *points.shape[-2:])
        self.resolution = None if resolution is None else float(resolution)
        return points

    def _set_limits(self, *given: ArrayLike | None) -> None:
        if any(array is not None for array in given):
            limits = Limits.of(self.shape, *given)
            self.limits = limits if limits.given else None

    def _stated_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        arrays = {name: self._stated.reshape(*self.shape, -1)}
        if self.resolution is not None:
            arrays["resolution"] = np.array(self.resolution)
        return arrays | (self.limits.given if self.limits else {})

    @property
    def problems(self) -> int:
        return len(self.costs)

    def take(self, problems: Ints) -> Self:
        if self.limits is None or self.problems == 1:
            return super().take(problems)
        arrays = self.arrays()
        own = [name for name, x in self.limits.given.items() if x.ndim == 2 + name.startswith("A")]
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


def _doubt(span: Span) -> str:
    assert span.doubts is not None
    s = int(span.doubts.argmax())
    thickness, rank = span.doubts[s], span.ranks[s]
    count = f"resolution={thickness / 100:.0e} to count it, " if thickness > 1e-13 else ""
    drop = max(np.sqrt(thickness * min(span.thinnest[s], 0.1)), 1e-15)
    return (
        f"its rank cannot be told: past {rank} directions, one of thickness {thickness:.0e} may be "
        f"rounding noise. Centre and scale the variables, or give {count}resolution={drop:.0e} "
        "to leave it out"
    )
