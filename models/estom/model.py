"""The model of Algorithm 1, its answer, and the one checker that judges every backend."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, log, nan
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.algebra.factors import Factors, distribution
from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    SolveProgram,
    Status,
)
from optmdp.models.estom.experience import Experience
from optmdp.models.estom.functions import TestFunctions
from optmdp.models.estom.step import Step, averaged
from optmdp.models.scene import Scene

JOINT = Form("joint", Language.PYOMO, frozenset({Capability.NONCONVEX, Capability.INTEGERS}))
CONIC = Form("conic", Language.CVXPY, frozenset({Capability.SECOND_ORDER}))
LINEAR = Form("linear", Language.PYOMO)

MAX_JOINT_TERMS = 64  # clipped terms in (8), over all layers and test functions

# How a step is taken: mu_{h+1} (n, S) and the witnesses (n, d, F), or None on failure.
StepRule = Callable[[Step], tuple[Floats, Floats] | None]


def paper_radius(dimension: int, episodes: int, delta: float = 0.05) -> float:
    """The right side of (9)."""
    return float(16 * dimension**2.5 * log(18 * dimension**1.5 * max(episodes, 1) / delta))


@dataclass(frozen=True, eq=False)
class Check:
    """A candidate put into the printed equations. Each array starts with the policy axis, N."""

    distribution: Floats  # (N, H): the distance from (7), from [0, 1] and from the given mu_1
    flow: Floats  # (N, H - 1, F): the left side of (8)
    excess: Floats  # (N, H - 1, F): the left side of (9)
    length: Floats  # (N, H - 1, F): |xi| / sqrt(d)

    @property
    def slack(self) -> Floats:
        """Each policy's largest excess: the least radius at which (9) holds."""
        return np.asarray(self.excess.max(axis=(1, 2), initial=0.0))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An answer to `model`. With several policies, each array has a first axis N."""

    model: "EstOM" = field(repr=False)
    occupancy: Floats  # mu(s), (H, S)
    witnesses: Floats = field(repr=False)  # xi_{h,f}, (H - 1, d, F)
    proved_infeasible: bool = False  # by branch and bound; this is then the paper's fallback

    @property
    def slack(self) -> float | Floats:
        return self.model.certify(self).objective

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

    policies:  pi(a | s), (H, S, A), or (N, H, S, A) for N problems on the same experience.
    functions: by default a seeded sample of 16 from F1 and 16 from F2.
    radius:    by default the paper's, for delta = 0.05 and K the size of the largest D_h.

    The objective is the slack. If it exceeds the radius, the answer is the paper's fallback, a mu
    that satisfies (7), and the status is `undecided`, or `infeasible` after a proof. Only the
    joint form gives proofs; it is used for one policy and at most `MAX_JOINT_TERMS` clipped terms.
    """

    name: ClassVar[str] = "estom"
    kernel = "optmdp.solvers.native.estom:attempt"
    batched = ("policies",)
    forms: tuple[Form, ...] = (JOINT, CONIC, LINEAR)  # type: ignore[misc]

    def __init__(
        self,
        experience: Experience,
        policies: ArrayLike,
        functions: TestFunctions | None = None,
        radius: float | None = None,
        zeta: float = 0.0,
    ) -> None:
        factors = experience.factors
        sizes = factors.dimension, factors.values.shape[-1]
        self.experience = experience
        self.policies = distribution("the policy", policies, factors.shape, batch=True)
        self.batch = self.policies.reshape(-1, *factors.shape)
        self.functions = TestFunctions.sample(*sizes) if functions is None else functions
        if self.functions.gammas.shape[1:] != sizes:
            raise InputError(f"the test functions do not fit: give gammas shaped (F2, *{sizes})")
        default = paper_radius(factors.dimension, experience.episodes)
        self.radius, self.zeta = float(default if radius is None else radius), float(zeta)
        if not (0 <= self.radius < inf and 0 <= self.zeta < inf):
            raise InputError(f"radius is {radius} and zeta {zeta}: give finite numbers, at least 0")
        terms = np.count_nonzero(self.batch[0, :-1]) * len(self.functions)
        if self.problems > 1 or not 0 < terms <= MAX_JOINT_TERMS:
            self.forms = tuple(form for form in self.forms if form != JOINT)

    @property
    def problems(self) -> int:
        return len(self.batch)

    def function_values(self, layer: int) -> Floats:
        """f(s) on a layer after the first, (N, S, F)."""
        return averaged(np.ascontiguousarray(self.batch[:, layer]), self._terms[layer - 1])

    def step(self, layer: int, occupancy: Floats) -> Step:
        """The step out of `layer`, given its mu as (N, S)."""
        visits = occupancy[..., None] * self.batch[:, layer]
        following = self.batch[:, layer + 1], self._terms[layer]
        return Step(self.experience.layers[layer], visits, *following, self.zeta)

    def chain(self, rule: StepRule) -> Estimate | None:
        """Take the steps in turn, from mu_1."""
        occupancy, witnesses = (np.empty(shape) for shape in self._shapes((self.problems,)))
        occupancy[:, 0] = self.experience.start
        for h in range(witnesses.shape[1]):
            taken = rule(self.step(h, occupancy[:, h]))
            if taken is None:
                return None
            occupancy[:, h + 1], witnesses[:, h] = taken
        return self.estimate(occupancy, witnesses)

    def estimate(self, occupancy: ArrayLike, witnesses: ArrayLike | None = None) -> Estimate:
        """A candidate from arrays. Without witnesses, it gets those of the closed form."""
        shapes, batched = self._shapes(self.policies.shape[:-3]), self._shapes((self.problems,))
        if np.shape(occupancy) not in (shapes[0], batched[0]):
            raise InputError(f"occupancy has shape {np.shape(occupancy)}: give {shapes[0]}")
        mu = np.asarray(occupancy, float).reshape(batched[0])
        if witnesses is None:
            witnesses = np.empty(batched[1])
            for h in range(witnesses.shape[1]):
                witnesses[:, h] = self.step(h, mu[:, h]).witnesses(mu[:, h + 1])
        if np.shape(witnesses) not in (shapes[1], batched[1]):
            raise InputError(f"witnesses have shape {np.shape(witnesses)}: give {shapes[1]}")
        return Estimate(
            self, mu.reshape(shapes[0]), np.asarray(witnesses, float).reshape(shapes[1])
        )

    def closed_form(self) -> Estimate:
        """The regression's weights made a distribution, with witnesses to match."""

        def rule(step: Step) -> tuple[Floats, Floats]:
            following = step.distribution(step.weights())
            return following, step.witnesses(following)

        estimate = self.chain(rule)
        assert estimate is not None
        return estimate

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Estimate | None:
        if form == CONIC:
            from optmdp.models.estom import conic

            return self.chain(lambda step: conic.take(step, solve))
        if form == LINEAR:
            from optmdp.models.estom import linear

            return self.chain(lambda step: linear.take(step, solve))
        from optmdp.models.estom import joint

        outcome = solve(joint.program(self, margin=accuracy * max(self.radius, 1) / 2))
        if outcome.infeasible:
            return replace(self.closed_form(), proved_infeasible=True)
        if not outcome.values:
            return None
        mu = outcome.values["mu"].clip(0)
        return self.estimate([mu / mu.sum(axis=1, keepdims=True)], [outcome.values["xi"]])

    def check(self, estimate: Estimate) -> Check:
        """Evaluate (7), (8), (9) and the ball literally, for a solver's answer or the truth."""
        shapes = self._shapes((self.problems,))
        mu, xi = estimate.occupancy.reshape(shapes[0]), estimate.witnesses.reshape(shapes[1])
        invalid = abs(mu.sum(axis=-1) - 1) + (-mu).clip(0).sum(axis=-1)
        invalid[:, 0] += abs(mu[:, 0] - self.experience.start).sum(axis=-1)
        flow, excess, length = np.empty((3, *xi.shape[:2], xi.shape[3]))
        for h in range(xi.shape[1]):
            step, witnesses = self.step(h, mu[:, h]), np.ascontiguousarray(xi[:, h])
            flow[:, h] = step.flow_error(mu[:, h + 1], witnesses)
            excess[:, h] = step.excess(witnesses)
            length[:, h] = np.einsum("ndf,ndf->nf", witnesses, witnesses)
        return Check(invalid, flow, excess, np.sqrt(length / xi.shape[2]))

    def certify(self, answer: Estimate) -> Certificate:
        shapes = self._shapes(self.policies.shape[:-3])
        if not isinstance(answer, Estimate) or shapes != (
            np.shape(answer.occupancy),
            np.shape(answer.witnesses),
        ):
            return Certificate(inf, nan)
        with np.errstate(all="ignore"):
            check = self.check(answer)
        slack = check.slack
        violations = {
            "(7)": check.distribution.max(),
            "(8)": check.flow.max(initial=0.0) - self.zeta,
            "(9)": (slack.max() - self.radius) / max(self.radius, 1),
            "ball": check.length.max(initial=0.0) - 1,
        }
        gap = float(np.max([0.0, *violations.values()]))
        if not gap < inf:
            return Certificate(inf, nan)
        shortfall = Status.INACCURATE
        if answer.proved_infeasible:
            shortfall = Status.INFEASIBLE
        elif violations["(9)"] == gap or self.experience.misfit > self.zeta + 1e-9:
            shortfall = Status.UNDECIDED
        details = {
            "violations": violations,
            "radius": self.radius,
            "functions": len(self.functions),
        }
        return Certificate(gap, slack.reshape(shapes[0][:-2])[()], shortfall, details)

    def unique_part(self, answer: Estimate) -> Floats:
        """The occupancy, although a feasibility problem leaves it some room."""
        return answer.occupancy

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
        return cls(Experience.of(mdp.features, rows, start=mdp.start), policy)

    def arrays(self) -> dict[str, NDArray[Any]]:
        experience = self.experience
        parts = {"gram": experience.gram, "start": experience.start, **vars(self.functions)}
        numbers = {"episodes": experience.episodes, "radius": self.radius, "zeta": self.zeta}
        scalars = {name: np.array(number) for name, number in numbers.items()}
        return experience.factors.arrays() | parts | scalars | {"policies": self.policies}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        rest: dict[str, Any] = dict(arrays)
        data = Factors.take(rest), rest.pop("gram"), rest.pop("start"), rest.pop("episodes")
        functions = TestFunctions(rest.pop("thetas"), rest.pop("gammas"))
        return cls(Experience(*data), functions=functions, **rest)

    @cached_property
    def _terms(self) -> Floats:
        factors = self.experience.factors
        return self.functions.on(factors.values[1:], factors.offsets[1:])

    def _shapes(self, batch: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of the occupancy and the witnesses."""
        factors = self.experience.factors
        horizon, states, _ = factors.shape
        witnesses = horizon - 1, factors.dimension, len(self.functions)
        return (*batch, horizon, states), (*batch, *witnesses)
