"""The best policy in hindsight: among all policies (Definition 1), or in the linear class (5)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf, nan
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.algebra.factors import Factors, availability, distribution
from optmdp.arrays import Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.models.contract import Capability, Certificate, Form, Language, Model, SolveProgram
from optmdp.models.policy_argmin.model import MARGIN, PolicyArgmin
from optmdp.models.scene import Scene

OCCUPANCY = Form("occupancy", Language.PYOMO)
IN_CLASS = Form("class", Language.PYOMO, frozenset({Capability.INTEGERS}))


@dataclass(frozen=True, eq=False)
class Plan:
    """A deterministic policy."""

    actions: Ints  # (H, S)
    occupancy: Floats  # mu(s, a), (H, S, A)
    theta: Floats | None = None  # (H, d): what makes it a member of the class
    bound: float = -inf  # from branch and bound: no member of the class has less loss


class BestPolicy(Model[Plan]):
    """minimise  sum mu(s, a) loss(s, a)  over the occupancy measures of an MDP.

    factors:   phi and psi, with P(s' | s, a) = phi(s, a)' psi_h(s').
    start:     the first state's distribution, (S,).
    losses:    (H, S, A). They need not be linear.
    available: false for the actions that a state lacks.
    features:  (H, S, A, d). If given, only the argmin policies (5) of these features count, with
               the margin of `PolicyArgmin`. That is a MILP, which can need a `time_limit`.

    The certificate evaluates the policy, compares the flows with the answer's, and compares the
    value with a bound: Bellman's or, in the class, that of branch and bound if it is higher.
    The gap is in units of the largest loss.
    """

    name: ClassVar[str] = "best-policy"
    kernel = "optmdp.solvers.native.policies:best"
    forms: tuple[Form, ...] = (OCCUPANCY,)  # type: ignore[misc]

    def __init__(
        self,
        factors: Factors,
        start: ArrayLike,
        losses: ArrayLike,
        available: ArrayLike | None = None,
        features: ArrayLike | None = None,
    ) -> None:
        self.factors, shape = factors, factors.shape
        self.start = distribution("start", start, shape[1:2])
        self.losses = finite_array("losses", losses, "(H, S, A)")
        self.available = availability(available, shape)
        self.features = None
        if features is not None:
            self.features = finite_array("features", features, "(H, S, A, d)")
            self.forms, self.has_kernel = (IN_CLASS,), False
        for name, array in [("losses", self.losses), ("features", self.features)]:
            if array is not None and array.shape[:3] != shape:
                raise InputError(f"{name} has shape {array.shape}: make it start with {shape}")
        self.unit = float(abs(self.losses[self.available]).max()) or 1.0

    def q_values(self) -> Floats:
        """The least loss from each pair on, by dynamic programming. Infinite where unavailable."""
        q = np.where(self.available, self.losses, inf)
        for h in reversed(range(len(q) - 1)):
            weights = self.factors.psi(h).times(q[h + 1].min(axis=1)[None])
            q[h] += self.factors.phi(h).transpose_times(weights).reshape(q[h].shape)
        return q

    def occupancy(self, actions: Ints) -> Floats:
        visits, reach = np.eye(self.losses.shape[2])[actions], self.start
        for h, layer in enumerate(visits):
            layer *= reach[:, None]
            if h + 1 < len(visits):
                reach = self._arriving(h, layer)
        return np.asarray(visits)

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Plan | None:
        from optmdp.models.best_policy.programs import program

        outcome = solve(program(self))
        if outcome.infeasible and self.features is not None:
            raise InputError(
                f"no theta gives each state an action that leads by {MARGIN:g}, so the class is "
                "empty: scale the features up, or merge nearly equal ones with discretise"
            )
        if not outcome.values:
            return None
        flows = outcome.values["mu"]
        if self.features is None:
            return Plan(np.where(self.available, flows, -inf).argmax(axis=-1), flows)
        bound = -inf if outcome.bound is None else outcome.bound * self.unit
        actions, theta = outcome.values["chosen"].argmax(axis=-1), outcome.values["theta"]
        return Plan(actions, flows, theta.clip(-1, 1), bound)

    def certify(self, answer: Plan) -> Certificate:
        if not (isinstance(answer, Plan) and self._is_policy(answer)):
            return Certificate(inf, nan)
        visits = self.occupancy(answer.actions)
        value = float(np.vdot(visits, self.losses))
        bound = float(self.start @ self.q_values()[0].min(axis=1))
        if self.features is not None:
            bound = max(bound, answer.bound)
        # Flows may split between tied actions, so the answer's own are judged by their balance.
        imbalance = self._imbalance(answer.occupancy)
        claimed = float(np.vdot(answer.occupancy, self.losses))
        gap = max(imbalance, abs(value - bound) / self.unit, abs(value - claimed) / self.unit)
        return Certificate(gap, value, details={"bound": bound, "imbalance": imbalance})

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        """Action a leads to state a. State 1 costs 0.7 to reach, and state 0 costs t once there."""
        pairs = np.broadcast_to(np.eye(4).reshape(2, 2, 4), (2, 2, 2, 4))  # H = S = A = 2
        factors = Factors.of(pairs, [np.tile(np.eye(2), (2, 1))])
        yield cls(factors, [1, 0], [[[0, 0.7], [0, 0.7]], [[t, t], [0, 1]]]), min(t, 0.7)

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The occupancy program for the MDP's own losses."""
        mdp = scene.mdp
        return cls(scene.factors(), mdp.start, mdp.losses, mdp.factors.available)

    def arrays(self) -> dict[str, NDArray[Any]]:
        names = "start", "losses", "available", "features"
        own = {name: array for name in names if (array := getattr(self, name)) is not None}
        return self.factors.arrays() | own

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        rest = dict(arrays)
        return cls(Factors.take(rest), **rest)

    def _is_policy(self, plan: Plan) -> bool:
        """Whether the plan is well formed and, where that is asked, a member of the class."""
        actions, shape = np.asarray(plan.actions), self.losses.shape
        if actions.shape != shape[:2] or actions.dtype.kind not in "iu":
            return False
        if np.shape(plan.occupancy) != shape or not np.isfinite(plan.occupancy).all():
            return False
        if not ((np.arange(shape[2]) == actions[..., None]) & self.available).any(axis=-1).all():
            return False
        if self.features is None:
            return True
        theta = np.asarray(plan.theta, float)
        if theta.shape != (shape[0], self.features.shape[-1]) or not (abs(theta) <= 1).all():
            return False
        argmin = PolicyArgmin(self.features, theta, available=self.available)
        margin = argmin.answer(theta, actions).margin
        return margin >= MARGIN / 2 and np.array_equal(argmin.argmin(theta), actions)

    def _arriving(self, layer: int, visits: Floats) -> Floats:
        """The next layer's state distribution, from this one's mu(s, a)."""
        mean = self.factors.phi(layer).times(visits.reshape(1, -1))
        return np.asarray(self.factors.psi(layer).transpose_times(mean)[0])

    def _imbalance(self, visits: Floats) -> float:
        arriving = [self.start, *(self._arriving(h, mu) for h, mu in enumerate(visits[:-1]))]
        leaving = (visits.clip(0) * self.available).sum(axis=-1)
        stray = abs(visits).sum(axis=-1) - leaving
        return float((abs(leaving - arriving) + stray).sum(axis=-1).max())
