"""The program that the logdet step and the optimal design share.

    minimise  c.p - log det M(p)  over the simplex,  where M(p) = sum_a p_a z_a z_a'

The determinant is taken on the span of the points z_a, of rank r. The certificate is the
Frank-Wolfe gap max_a(z_a' M^-1 z_a - c_a) - (r - c.p), which bounds the distance to the minimum.
"""

from __future__ import annotations

from math import inf, nan
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from optmdp.algebra.batches import over_batch
from optmdp.algebra.span import Span
from optmdp.algebra.whitening import frank_wolfe_gaps
from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    Program,
    SolveProgram,
    candidate,
)

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Problem

_ROUNDS = 3  # of solving, and rescaling around an answer that fell short


class LogdetProgram(Model[Floats]):
    """A batch of n such programs. A subclass may override `regulariser` and `constraints`."""

    forms: ClassVar[tuple[Form, ...]] = (
        Form("conic", Language.CVXPY, frozenset({Capability.SEMIDEFINITE, Capability.EXPONENTIAL})),
    )

    span: Span
    shape: tuple[int, ...]  # of an answer: (A,) or (n, A)
    costs: Floats  # (n, A), shifted so that each problem's least is 0; 0 where unavailable

    @staticmethod
    def regulariser(p: Expression, log_det: Expression) -> Expression:
        """What is added to the costs, given the probabilities (A,) and log det M(p)."""
        return -log_det

    @staticmethod
    def constraints(p: Expression, available: Expression) -> list[Constraint]:
        """Constraints on p beyond the simplex. `available` (A,) is 1 for a real action, else 0."""
        return []

    @classmethod
    def formulate(cls, actions: int, rank: int) -> Problem:
        """The program in the variable q = p / scale, which is of order 1 however costs spread."""
        import cvxpy as cp

        q = cp.Variable(actions, name="q")
        scale = cp.Parameter(actions, name="scale", nonneg=True)
        costs = cp.Parameter(actions, name="costs")  # c_a scale_a
        outer = cp.Parameter((rank * rank, actions), name="outer")  # scale_a z_a z_a', whitened
        volume = cp.Parameter(name="volume")  # what whitening takes from the log-determinant
        available = cp.Parameter(actions, name="available", nonneg=True)

        p = cp.multiply(scale, q)
        log_det = cp.log_det(cp.reshape(outer @ q, (rank, rank), order="C")) + volume
        problem = cp.Problem(
            cp.Minimize(costs @ q + cls.regulariser(p, log_det)),
            [q >= 0, cp.sum(p) == 1, *cls.constraints(p, available)],
        )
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

    @property
    def problems(self) -> int:
        return len(self.costs)

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Floats | None:
        answers = []
        for problem in range(self.problems):
            answer = self._solve_one(problem, solve, accuracy)
            if answer is None:
                return None
            answers.append(answer)
        return np.reshape(answers, self.shape)

    def _solve_one(self, problem: int, solve: SolveProgram, accuracy: float) -> Floats | None:
        available, rank = self.span.available[problem], self.span.ranks[problem]
        if rank == 0:  # every point is zero, and every answer as good
            return np.asarray(available / available.sum())
        guess = available / (self.costs[problem] + rank)
        scale, best, least = guess / guess.sum(), None, inf
        for turn in range(_ROUNDS):
            program = self._program(problem, scale, accuracy, turn)
            outcome = solve(program)
            q = outcome.values.get("q")
            if q is not None and np.isfinite(q).all():
                p = scale * np.maximum(q, 1e-3 * accuracy / len(q))
                p /= p.sum()
                gap = self._measure(p[None], slice(problem, problem + 1))[0][0]
                if gap <= least:
                    best, least = p, gap
            else:  # rescale around one multiplicative update instead
                p = guess * np.trace(np.reshape(program.parameters["outer"], (rank, rank, -1)))
            if least <= accuracy or outcome.out_of_time:
                break
            scale = 0.9 * p / p.sum() + 0.1 * scale
        return best

    def _program(self, problem: int, scale: Floats, accuracy: float, turn: int) -> Program:
        """One problem's numbers, whitened so that M = I at p = scale."""
        available, rank = self.span.available[problem], int(self.span.ranks[problem])
        weighted = self.span.coordinates(problem) * np.sqrt(scale)
        white, triangle = np.linalg.qr(weighted.T)
        costs = self.costs[problem] * (1 - cost_margin(accuracy, rank))
        parameters = {
            "scale": scale,
            "costs": np.where(available, costs * scale, 1.0),  # an unavailable q settles at 0
            "outer": np.einsum("ai,aj->ija", white, white).reshape(rank * rank, -1),
            "volume": 2 * np.log(abs(triangle.diagonal())).sum() + self.span.log_volumes[problem],
            "available": available.astype(float),
        }
        return Program(self.formulate, (len(scale), rank), parameters, (problem, turn), True)

    def certify(self, answer: Floats) -> Certificate:
        if (p := candidate(answer, self.shape)) is None:
            return Certificate(inf, nan)
        gaps, values = self._measure(p.reshape(self.costs.shape))
        details = {"gaps": gaps, "rank": self.span.ranks, "thinnest": self.span.thinnest}
        objective = self._objective(values)
        if len(self.shape) == 1:
            details = {key: value[0].item() for key, value in details.items()}
            return Certificate(float(gaps[0]), float(objective[0]), details=details)
        return Certificate(float(gaps[gaps.argmax()]), objective, details=details)

    def _measure(self, p: Floats, which: slice = slice(None)) -> tuple[Floats, Floats]:
        """The gaps and the program's values for some of the problems."""
        span, costs, available = self.span, self.costs[which], self.span.available[which]
        leverages, log_dets, gaps = np.zeros(p.shape), np.empty(len(p)), np.empty(len(p))
        data = span.basis[which], span.ranks[which], available, costs
        over_batch(frank_wolfe_gaps, self.effort / 4, *data, p, leverages, log_dets, gaps)
        log_dets += span.log_volumes[which]
        values = np.einsum("sa,sa->s", costs, p) - log_dets
        plain = LogdetProgram.regulariser, LogdetProgram.constraints
        if (self.regulariser, self.constraints) != plain:
            from optmdp.models.logdet.variants import measure_variant

            for s in np.flatnonzero(gaps < inf):
                at = p[s], log_dets[s], leverages[s]
                gaps[s], values[s] = measure_variant(type(self), costs[s], available[s], *at)
        return gaps, values

    def _objective(self, values: Floats) -> Floats:
        """The program's values in the model's own units."""
        return values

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


def cost_margin(accuracy: float, rank: int) -> float:
    """The share by which backends understate the costs.

    The gap is absolute, so an action that costs 1e8 would need its leverage right to 1e-8 times
    the accuracy. Aiming a little low leaves that action slack, and adds at most r times the
    margin to the gap.
    """
    return min(accuracy, 1e-2) / (4 * max(rank, 1))
