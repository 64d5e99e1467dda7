"""The model of Algorithm 1, its answer, and the one checker that judges every backend."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, nan
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.linalg.columns import averaged, block_product
from optmdp.linalg.features import Features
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
from optmdp.models.estom.audit import miscomputed
from optmdp.models.estom.check import Check, paper_radius
from optmdp.models.estom.experience import Experience
from optmdp.models.estom.functions import TestFunctions
from optmdp.models.estom.optimality import optimum
from optmdp.models.estom.programs import in_cvxpy, in_pyomo, solve_step
from optmdp.models.estom.step import LayerProgram, Multipliers, Taken
from optmdp.models.inputs import as_arrays, distribution, take_features, take_transitions
from optmdp.models.scene import Scene

JOINT = Form("joint", Language.PYOMO, frozenset({Capability.NONCONVEX, Capability.INTEGERS}))
QUADRATIC = Form("quadratic", Language.PYOMO, frozenset({Capability.QUADRATIC}))
CONIC = Form("conic", Language.CVXPY, frozenset({Capability.QUADRATIC}))

MAX_JOINT_TERMS = 64  # clipped terms in (8), over all layers and test functions

_NEAR = 1e-2  # an answer further than this from the optimum is no fallback, but wrong
_DATA = "gram", "start", "episodes", "counts"  # of an `Experience`, after its features and inflow


@dataclass(frozen=True, eq=False)
class Estimate:
    """An answer to `model`. With several policies, each array has a first axis N."""

    model: "EstOM" = field(repr=False)
    occupancy: Floats  # mu(s), (H, S)
    witnesses: Floats = field(repr=False)  # xi_{h,f}, (H - 1, d, F)
    multipliers: tuple[Multipliers | None, ...] = field(default=(), repr=False)  # untrusted hints
    proved_infeasible: bool = False  # by branch and bound; this is then the paper's fallback

    @property
    def slack(self) -> float | Floats:
        return self.model.check(self).slack.reshape(self.occupancy.shape[:-2])[()]

    @property
    def radius(self) -> float:
        return self.model.radius

    @property
    def visits(self) -> Floats:
        """mu(s, a), (H, S, A)."""
        return self.occupancy[..., None] * self.model.policies


class EstOM(Model[Estimate]):
    """Find mu in [0, 1] and, for each layer h and test function f, a witness xi in B(sqrt d) with

        (7)  sum_s mu_h(s) = 1
        (8)  | sum_s' mu_{h+1}(s') f(s') - sum_{s,a} mu_h(s) pi(a|s) clip[phi(s,a)' xi] | <= zeta
        (9)  sum_{D_h} (f(s') - phi' xi)^2 - (its minimum over the ball) <= radius

    Every backend does so by the convex program of `optmdp.models.estom.step`, layer by layer.

    policies:  pi(a | s), (H, S, A), or (N, H, S, A) for N problems on the same experience.
    functions: by default a seeded sample of 16 from F1 and 16 from F2, on whitened features. The
               ball is then that of whitened features too, and nothing depends on units.
    radius:    by default the paper's, for delta = 0.05 and K the size of the largest D_h.
    truth:     the true occupancy, shaped like an answer's, by which `compare` measures errors.

    The objective is the slack. The gap is the larger of the violation of (7)-(9) as printed, and an
    occupancy's L1 distance from the program's optimum, which `optimality` proves and whose numbers
    `audit` checks. If the optimum itself violates (7)-(9), it is the paper's fallback, a mu that
    satisfies (7), and the status is `undecided`. Then the joint form looks for any other point, or
    for a proof that there is none. It takes one policy and at most `MAX_JOINT_TERMS` clipped terms.
    """

    name: ClassVar[str] = "estom"
    kernel = "optmdp.solvers.native.estom:attempt"
    batched: tuple[str, ...] = ("policies",)  # type: ignore[misc]
    forms: tuple[Form, ...] = (JOINT, CONIC, QUADRATIC)  # type: ignore[misc]

    def __init__(
        self,
        experience: Experience,
        policies: ArrayLike,
        functions: TestFunctions | None = None,
        radius: float | None = None,
        zeta: float = 0.0,
        truth: ArrayLike | None = None,
    ) -> None:
        features = experience.features
        sizes = features.dimension, features.width
        self.experience = experience
        self.policies = distribution("the policy", policies, features.shape, batch=True)
        self.batch = self.policies.reshape(-1, *features.shape)
        self.functions = functions or TestFunctions.sample(*sizes, whitened=True)
        self.truth = None if truth is None else self._shaped("truth", truth, 0)
        if truth is not None:
            self.batched += ("truth",)
        if self.functions.gammas.shape[1:] != sizes:
            raise InputError(f"the test functions do not fit: give gammas shaped (F2, *{sizes})")
        default = paper_radius(features.dimension, experience.episodes)
        self.radius, self.zeta = float(default if radius is None else radius), float(zeta)
        if not (0 <= self.radius < inf and 0 <= self.zeta < inf):
            raise InputError(f"radius is {radius} and zeta {zeta}: give finite numbers, at least 0")
        terms = np.count_nonzero(self.batch[0, :-1]) * len(self.functions)
        if self.problems > 1 or not 0 < terms <= MAX_JOINT_TERMS:
            self.forms = tuple(form for form in self.forms if form != JOINT)

    @property
    def problems(self) -> int:
        return len(self.batch)

    @cached_property
    def features(self) -> Features:
        """Those that the test functions act on."""
        return (self.experience.whitened if self.functions.whitened else self.experience).features

    def function_values(self, layer: int) -> Floats:
        """f(s) on a layer after the first, (N, S, F)."""
        return averaged(np.ascontiguousarray(self.batch[:, layer]), self._terms[layer])

    def step(self, layer: int, occupancy: Floats) -> LayerProgram:
        """The step out of `layer`, given its mu as (N, S)."""
        visits = np.repeat(occupancy, self.batch.shape[3], axis=1)
        visits = visits * self.batch[:, layer].reshape(self.problems, -1)
        values, whitened = self.function_values(layer + 1), self.functions.whitened
        return LayerProgram(self.experience, layer, visits, values, self.zeta, whitened)

    def chain(self, rule: Callable[[LayerProgram], Taken | None]) -> Estimate | None:
        """Take the steps in turn, from mu_1."""
        (mu, xi), hints = map(np.empty, self._shapes((self.problems,))), []
        mu[:, 0] = self.experience.start
        for h in range(xi.shape[1]):
            step = self.step(h, mu[:, h])
            if (taken := rule(step)) is None:
                return None
            mu[:, h + 1], xi[:, h] = taken.occupancy, step.given(taken.z, taken.occupancy)
            hints.append(taken.multipliers)
        return replace(self.estimate(mu, xi), multipliers=tuple(hints))

    def estimate(self, occupancy: ArrayLike, witnesses: ArrayLike | None = None) -> Estimate:
        """A candidate from arrays. Without witnesses, it gets the best ones for its occupancy."""
        occupancy = self._shaped("occupancy", occupancy, 0)
        if witnesses is None:
            shapes = self._shapes((self.problems,))
            mu, witnesses = occupancy.reshape(shapes[0]), np.empty(shapes[1])
            for h in range(shapes[1][1]):
                witnesses[:, h] = self.step(h, mu[:, h]).witnesses(mu[:, h + 1])
        return Estimate(self, occupancy, self._shaped("witnesses", witnesses, 1))

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Estimate | None:
        formulate = in_cvxpy if form == CONIC else in_pyomo
        convex = self.chain(lambda step: solve_step(step, formulate, solve))
        if form != JOINT or convex is None or self._violation(convex) <= accuracy:
            return convex
        from optmdp.models.estom import joint

        start, change = self.experience.start, self.experience.whitened
        steps = [self.step(h, start[None]) for h in range(len(self.experience.gram))]
        radius = self.radius + accuracy * max(self.radius, 1) / 2  # so no proof rests on rounding
        outcome = solve(joint.program(steps, start, self.batch[0], radius))
        if not outcome.values:
            return replace(convex, proved_infeasible=outcome.infeasible)
        mu, xi = outcome.values["mu"].clip(0), outcome.values["xi"]
        if self.functions.whitened:
            xi = np.array(list(map(block_product, change.matrices, xi)))
        return self.estimate([mu / mu.sum(axis=1, keepdims=True)], [xi])

    def check(self, estimate: Estimate) -> Check:
        """Evaluate (7), (8), (9) and the ball literally, for a solver's answer or the truth."""
        return self._check(estimate, lambda *_: None)

    def certify(self, answer: Estimate) -> Certificate:
        shapes = self._shapes(self.policies.shape[:-3])
        parts = (answer.occupancy, answer.witnesses) if isinstance(answer, Estimate) else (None,)
        if any(candidate(part, shape) is None for part, shape in zip(parts, shapes, strict=False)):
            return Certificate(inf, nan)
        hints, distances, faults = dict(enumerate(answer.multipliers)), [0.0], []

        def inspect(h: int, step: LayerProgram, following: Floats) -> None:
            best, residuals = optimum(step, hints.get(h))
            distances.append((abs(following - best.occupancy).sum(axis=-1) + residuals).max())
            next_layer = self.batch[:, h + 1], self._terms[h + 1]
            faults.extend(miscomputed(self.experience, h, step, *next_layer))

        with np.errstate(all="ignore"):
            check = self._check(answer, inspect)
        violations, distance = self._violations(check), float(np.max(distances))
        printed = float(np.max([0.0, *violations.values()]))
        if not printed + distance < inf:
            return Certificate(inf, nan)
        if JOINT in self.forms and distance > (allowed := max(printed, 1e-9)):
            # Where the optimum violates (7)-(9), any point that satisfies them is a better answer.
            convex = self.chain(_proved_optimum)
            distance *= convex is None or self._violation(convex) <= allowed

        details = {"violations": violations, "distance": distance, "radius": self.radius}
        details["functions"] = len(self.functions)
        solvable = [violations["(9)"], violations["ball"]]  # what the convex program cannot promise
        solvable += [violations["(8)"]] * (self.experience.misfit > self.zeta / 2 + 1e-6)
        gap, shortfall = max(printed, distance), Status.INACCURATE
        if faults:
            details["cause"] = f"the model's own numbers disagree with its data, in {faults[0]}"
            gap = max(gap, 2.0)  # the distance between any two distributions is at most this
        elif printed in solvable and distance < min(printed, _NEAR):
            shortfall = Status.INFEASIBLE if answer.proved_infeasible else Status.UNDECIDED
        if shortfall is Status.INFEASIBLE:
            details["trusted"] = "branch and bound's proof that no point satisfies (7)-(9)"
        slack = check.slack.reshape(shapes[0][:-2])[()]
        return Certificate(gap, slack, shortfall, details)

    def unique_part(self, answer: Estimate) -> Floats:
        return answer.occupancy

    def knowing(self, mdp: Any) -> Self:
        if mdp.features.shape != self.batch.shape[1:]:  # a learner that keeps only visited states
            return self
        truth = [mdp.occupancy(policy).sum(axis=-1) for policy in self.batch]
        known = self.experience, self.policies, self.functions, self.radius, self.zeta
        return type(self)(*known, truth)

    def error(self, answer: Estimate) -> float:
        """The largest L1 distance of a layer's occupancy from the true one, if that is known."""
        return (
            nan if self.truth is None else float(abs(answer.occupancy - self.truth).sum(-1).max())
        )

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        pairs = np.broadcast_to(np.eye(4).reshape(2, 2, 4), (2, 2, 2, 4))  # H = S = A = 2
        moves = [[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]]
        policy = np.broadcast_to([1 - t / 2, t / 2], (2, 2, 2))
        yield cls(Experience.of(pairs, moves, [40, 30, 10]), policy, radius=10), None

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The optimal policy's occupancy, from uniform play."""
        mdp, (states, actions) = scene.mdp, scene.uniform_play()
        layers = np.indices(states[1:].shape)[0]
        rows = np.stack([layers, states[:-1], actions[:-1], states[1:]], axis=-1).reshape(-1, 4)
        policy = np.eye(mdp.actions)[scene.optimal_q().argmin(axis=-1)]
        return cls(Experience.of(mdp.features, rows, start=mdp.start), policy).knowing(mdp)

    def arrays(self) -> dict[str, NDArray[Any]]:
        data = {name: getattr(self.experience, name) for name in _DATA}
        own = {name: getattr(self, name) for name in ("policies", "radius", "zeta", "truth")}
        parts = (data | vars(self.functions) | own).items()
        arrays = {name: np.asarray(part) for name, part in parts if part is not None}
        return as_arrays(self.experience.features, self.experience.inflow) | arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        rest: dict[str, Any] = dict(arrays)
        data = {name: rest.pop(name) for name in _DATA if name in rest}
        experience = Experience(take_features(rest), take_transitions(rest), **data)
        whitened = bool(rest.pop("whitened", False))
        functions = TestFunctions(rest.pop("thetas"), rest.pop("gammas"), whitened)
        return cls(experience, functions=functions, **rest)

    @cached_property
    def _terms(self) -> Floats:
        return self.functions.on(self.features)

    def _check(
        self, estimate: Estimate, inspect: Callable[[int, LayerProgram, Floats], None]
    ) -> Check:
        """`inspect` is shown each layer h, the step out of its mu_h, and mu_{h+1}."""
        shapes = self._shapes((self.problems,))
        mu, xi = map(np.reshape, (estimate.occupancy, estimate.witnesses), shapes)
        invalid = abs(mu.sum(axis=-1) - 1) + (-mu).clip(0).sum(axis=-1)
        invalid[:, 0] += abs(mu[:, 0] - self.experience.start).sum(axis=-1)
        flow, excess, length = np.empty((3, *xi[:, :, 0].shape))
        for h in range(xi.shape[1]):
            step = self.step(h, mu[:, h])
            witnesses = np.ascontiguousarray(step.stated(xi[:, h]), float)
            flow[:, h] = step.flow_error(mu[:, h + 1], witnesses)
            excess[:, h] = step.excess(witnesses)
            length[:, h] = np.einsum("ndf,ndf->nf", witnesses, witnesses) / step.layer.ball**2
            inspect(h, step, mu[:, h + 1])
        return Check(invalid, flow, excess, np.sqrt(length))

    def _violations(self, check: Check) -> dict[str, float]:
        rounding = max((layer.rounding for layer in self.experience.regressions), default=0.0)
        return check.violations(self.radius, self.zeta, rounding)

    def _violation(self, estimate: Estimate) -> float:
        return max(self._violations(self.check(estimate)).values())

    def _shapes(self, batch: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Of the occupancy and the witnesses."""
        (horizon, states, _), count = self.batch.shape[1:], len(self.functions)
        witnesses = horizon - 1, self.experience.features.dimension, count
        return [(*batch, horizon, states), (*batch, *witnesses)]

    def _shaped(self, name: str, values: ArrayLike, which: int) -> Floats:
        """`values` in one of `_shapes`. A single policy's may come as a batch of one."""
        shape = self._shapes(self.policies.shape[:-3])[which]
        if np.shape(values) not in (shape, self._shapes((self.problems,))[which]):
            raise InputError(f"{name} has shape {np.shape(values)}: give {shape}")
        return np.asarray(values, float).reshape(shape)


def _proved_optimum(step: LayerProgram) -> Taken | None:
    best, residuals = optimum(step)
    return best if residuals.max() <= 1e-9 else None
