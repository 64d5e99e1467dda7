"""The best policy in hindsight: among all policies (Definition 1), or in the linear class (5)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf, nan
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions, backup, occupancy
from optmdp.models.best_policy.certificate import dual_solution, primal_solution
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    Outcome,
    Program,
    SolveProgram,
    candidate,
)
from optmdp.models.inputs import (
    as_arrays,
    distribution,
    table_of,
    take_features,
    take_transitions,
    transitions_of,
)
from optmdp.models.policy_argmin.certificate import MARGIN, audit
from optmdp.models.scene import Scene

OCCUPANCY = Form("occupancy", Language.PYOMO)
IN_CLASS = Form("class", Language.PYOMO, frozenset({Capability.INTEGERS}))

_CAP = 1e6  # on a MILP's costs. Lowering a cost keeps the bound valid.


@dataclass(frozen=True, eq=False)
class Plan:
    """A deterministic policy."""

    actions: Ints  # (H, S)
    occupancy: Floats  # mu(s, a), (H, S, A)
    theta: Floats | None = None  # (H, d): what makes it a member of the class
    bound: float = -inf  # from branch and bound: no member of the class has less loss


class BestPolicy(Model[Plan]):
    """minimise  sum mu(s, a) loss(s, a)  over the occupancy measures of an MDP.

    factors:  phi, (H, S, A, d), or an MDP's `factors`, which know the actions that a state lacks.
    psi:      (H - 1, d, S) or an MDP's `psi`, with P(s' | s, a) = phi(s, a)' psi_h(s').
    start:    the first state's distribution, (S,).
    losses:   (H, S, A). They need not be linear.
    features: (H, S, A, d), in any units. If given, only their argmin policies (5) count. That is
              a MILP, which can need a `time_limit`.

    The gap is the policy's loss above the LP's dual bound, in the losses' own units, or in smaller
    ones if the choices typically differ by less than 1. In the class it is the loss above the bound
    of branch and bound. That cannot be checked, so it is shown as trusted, and it counts only if a
    solver gave it for this very model.
    """

    name: ClassVar[str] = "best-policy"
    kernel = "optmdp.solvers.native.best_policy:attempt"
    forms: tuple[Form, ...] = (OCCUPANCY,)  # type: ignore[misc]

    def __init__(
        self,
        factors: ArrayLike | Features,
        psi: ArrayLike | Transitions,
        start: ArrayLike,
        losses: ArrayLike,
        features: ArrayLike | None = None,
    ) -> None:
        self.factors = table_of(factors)
        self.psi, shape = transitions_of(psi, self.factors), self.factors.shape
        self.start = distribution("start", start, shape[1:2])
        self.losses = finite_array("losses", losses, "(H, S, A)")
        self.available, self.features = self.factors.available, None
        if features is not None:
            self.features = finite_array("features", features, "(H, S, A, d)")
            self.forms, self.has_kernel = (IN_CLASS,), False
        for name, array in [("losses", self.losses), ("features", self.features)]:
            if array is not None and array.shape[:3] != shape:
                raise InputError(f"{name} has shape {array.shape}: make it start with {shape}")
        self._phi = (
            self.factors.values,
            self.factors.offsets,
            self.available,
            self.factors.dimension,
        )
        self._vouched: set[float] = set()  # the bounds that solvers gave

    def q_values(self, actions: Ints | None = None) -> Floats:
        """The loss from each pair on, under `actions` or the best. Infinite where unavailable."""
        policy = None if actions is None else self._table(actions)
        q = backup(self.factors, self.psi, self.losses, policy=policy).q
        return np.where(self.available, q, inf)

    def occupancy(self, actions: Ints) -> Floats:
        return occupancy(self.factors, self.psi, self.start, self._table(actions))

    def program(self, form: Form, around: Plan | None) -> Program:
        """The occupancy LP. Around a plan, the losses are its advantages Q(s, a) - V(s).

        They have the same best policy, and the large losses that hid small ones cancel in them.
        """
        from optmdp.models.best_policy.programs import occupancy_program

        sources, costs = np.eye(len(self.losses), 1) * self.start, self.losses * self.available
        if around is not None:
            q = self.q_values(around.actions)
            costs = q - np.take_along_axis(q, around.actions[..., None], axis=-1)
            costs = np.minimum(costs, -2 * len(costs) * costs.min())  # H gains cannot repay this
            sources = np.ones(sources.shape)  # so that no state's action is left open
        return occupancy_program(self.factors, self.psi, sources, costs)

    def read(self, outcome: Outcome, around: Plan | None) -> Plan:
        actions = np.where(self.available, outcome.values["mu"], -inf).argmax(axis=-1)
        return Plan(actions, self.occupancy(actions))

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Plan | None:
        if self.features is None:
            return super().solve_with(form, solve, accuracy)
        return self._solve_in_class(self.features, solve)

    def certify(self, answer: Plan) -> Certificate:
        if not (isinstance(answer, Plan) and self._is_policy(answer)):
            return Certificate(inf, nan)
        (optimum, regrets), actions = self._dual, np.array(answer.actions, np.int64, order="C")
        visits = primal_solution(self._phi, self.psi.arrays, self.start, actions)
        value, regret = (float(np.vdot(visits, x)) for x in (self.losses, regrets))
        imbalance = float(abs(visits - answer.occupancy).sum(axis=(1, 2)).max())
        details: dict[str, Any] = {"bound": optimum, "imbalance": imbalance}
        gap = abs(regret) / self._unit
        vouched = isinstance(answer.bound, float) and answer.bound in self._vouched
        height = answer.bound - optimum if vouched else 0.0
        if abs(regret - height) < regret:
            gap = abs(regret - height) / self._unit
            details |= {"bound": answer.bound, "trusted": "the bound of branch and bound"}
        return Certificate(max(gap, imbalance), value, details=details)

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        """Action a leads to state a. State 1 costs 0.7 to reach, and state 0 costs t once there."""
        pairs = np.broadcast_to(np.eye(4).reshape(2, 2, 4), (2, 2, 2, 4))  # H = S = A = 2
        losses = np.array([[[0, 0.7], [0, 0.7]], [[t, t], [0, 1]]])
        yield cls(pairs, [np.tile(np.eye(2), (2, 1))], [1, 0], losses), min(t, 0.7)

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The occupancy program for the MDP's own losses."""
        return cls(scene.mdp.factors, scene.mdp.psi, scene.mdp.start, scene.mdp.losses)

    def arrays(self) -> dict[str, NDArray[Any]]:
        names = "start", "losses", "features"
        own = {name: array for name in names if (array := getattr(self, name)) is not None}
        return as_arrays(self.factors, self.psi) | own

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        rest = dict(arrays)
        return cls(take_features(rest), take_transitions(rest), **rest)

    def _solve_in_class(self, features: Floats, solve: SolveProgram) -> Plan | None:
        from optmdp.models.best_policy.in_class import class_program
        from optmdp.models.best_policy.programs import occupancy_program

        (optimum, regrets), sources = self._dual, np.eye(len(self.losses), 1) * self.start
        costs = np.minimum(regrets, _CAP * self._unit)
        flows = occupancy_program(self.factors, self.psi, sources, costs, self._unit)
        program, units = class_program(flows, optimum, features, regrets)
        if (outcome := solve(program)).infeasible:
            raise InputError(
                f"no theta gives each state an action that leads by {MARGIN:g} of its features' "
                "difference, so the class is empty: merge nearly equal features with discretise"
            )
        if not outcome.values:
            return None
        bound = -inf if outcome.bound is None else float(outcome.bound * self._unit)
        self._vouched.add(bound)
        actions, theta = outcome.values["chosen"].argmax(axis=-1), outcome.values["theta"] / units
        theta /= abs(theta).max(axis=-1, keepdims=True).clip(1)
        return Plan(actions, self.occupancy(actions), theta, bound)

    @cached_property
    def _dual(self) -> tuple[float, Floats]:
        """The least loss of any policy, and the reduced costs Q* - V*, (H, S, A)."""
        values, regrets = dual_solution(self._phi, self.psi.arrays, self.losses)
        return float(self.start @ values), regrets

    @cached_property
    def _unit(self) -> float:
        """1, or the states' median lead over their next best action if that is less."""
        leads = self._dual[1].min(axis=-1, where=self._dual[1] > 0, initial=inf)
        if not len(leads := leads[leads < inf]):
            return 1.0
        # Branch and bound keeps too few digits for a unit far below every lead.
        return float(np.clip(1, 0 if self.features is None else leads.min(), np.median(leads)))

    def _table(self, actions: Ints) -> Floats:
        return np.asarray(np.eye(self.losses.shape[2])[actions])

    def _is_policy(self, plan: Plan) -> bool:
        """Whether the plan is well formed and, where that is asked, a member of the class."""
        shape = self.losses.shape
        actions, visits = candidate(plan.actions, shape[:2]), candidate(plan.occupancy, shape)
        if actions is None or visits is None or np.asarray(plan.actions).dtype.kind == "f":
            return False
        offered = ((np.arange(shape[2]) == actions[..., None]) & self.available).any(axis=-1)
        if not (offered.all() and np.isfinite(visits).all()):
            return False
        if self.features is None:
            return True
        theta = candidate(plan.theta, (shape[0], self.features.shape[-1]))
        if theta is None or not (abs(theta) <= 1).all():
            return False
        states = Features.of(self.features, self.available)
        wrong, margin = audit(states, theta[None], np.asarray(plan.actions)[None])
        return wrong == 0 and margin > 0
