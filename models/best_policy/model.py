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
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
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
from optmdp.models.policy_argmin.model import MARGIN, PolicyArgmin
from optmdp.models.scene import Scene

OCCUPANCY = Form("occupancy", Language.PYOMO)
IN_CLASS = Form("class", Language.PYOMO, frozenset({Capability.INTEGERS}))

_ROUNDS = 8  # of an LP that is solved again around its own answer; each gains six digits or more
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
    features: (H, S, A, d). If given, only the argmin policies (5) of these features count, with
              the margin of `PolicyArgmin`. That is a MILP, which can need a `time_limit`.

    The gap is the policy's loss above Bellman's optimum, in the losses' own units, or in smaller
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
        self._vouched: set[float] = set()  # the bounds that solvers gave

    def q_values(self, actions: Ints | None = None) -> Floats:
        """The loss from each pair on, under `actions` or the best. Infinite where unavailable."""
        return np.where(self.available, self._to_go(self.losses, actions), inf)

    def occupancy(self, actions: Ints) -> Floats:
        return occupancy(self.factors, self.psi, self.start, self._table(actions))

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Plan | None:
        if self.features is not None:
            return self._solve_in_class(self.features, solve)
        from optmdp.models.best_policy.programs import occupancy_program

        sources = np.eye(len(self.losses), 1) * self.start
        costs, plan = self.losses * self.available, None
        for _ in range(_ROUNDS):
            values = solve(occupancy_program(self.factors, self.psi, sources, costs)).values
            if not values:
                break
            actions = np.where(self.available, values["mu"], -inf).argmax(axis=-1)
            plan = Plan(actions, self.occupancy(actions))
            if self.certify(plan).gap <= accuracy:
                break
            # Large losses hid small ones from the solver, so solve again on this plan's advantages,
            # which have the same best policy. They are capped at 2H times the largest gain.
            costs = self._advantages(actions)
            costs = np.minimum(costs, -2 * len(costs) * costs.min())
            sources = np.ones(sources.shape)  # so that no state's action is left open
        return plan

    def certify(self, answer: Plan) -> Certificate:
        if not (isinstance(answer, Plan) and self._is_policy(answer)):
            return Certificate(inf, nan)
        visits = self.occupancy(answer.actions)
        value, regret = (float(np.vdot(visits, x)) for x in (self.losses, self._regrets))
        imbalance = float(abs(visits - answer.occupancy).sum(axis=(1, 2)).max())
        details: dict[str, Any] = {"bound": self._optimum, "imbalance": imbalance}
        gap = abs(regret) / self._unit
        vouched = isinstance(answer.bound, float) and answer.bound in self._vouched
        height = answer.bound - self._optimum if vouched else 0.0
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
        from optmdp.models.best_policy.programs import class_program, occupancy_program

        sources = np.eye(len(self.losses), 1) * self.start
        costs = np.minimum(self._regrets, _CAP * self._unit)
        flows = occupancy_program(self.factors, self.psi, sources, costs, self._unit)
        states = Features.of(features, self.available)
        outcome = solve(class_program(flows, self._optimum, states, self.q_values()))
        if outcome.infeasible:
            raise InputError(
                f"no theta gives each state an action that leads by {MARGIN:g}, so the class is "
                "empty: scale the features up, or merge nearly equal ones with discretise"
            )
        if not outcome.values:
            return None
        bound = -inf if outcome.bound is None else float(outcome.bound * self._unit)
        self._vouched.add(bound)
        actions, theta = outcome.values["chosen"].argmax(axis=-1), outcome.values["theta"]
        return Plan(actions, self.occupancy(actions), theta.clip(-1, 1), bound)

    @cached_property
    def _optimum(self) -> float:
        return float(self.start @ self.q_values()[0].min(axis=-1))

    @cached_property
    def _regrets(self) -> Floats:
        """Q* - V*. Its mean under a policy's occupancy is that policy's loss above the optimum."""
        return self._advantages(self.q_values().argmin(axis=-1))

    @cached_property
    def _unit(self) -> float:
        """1, or the states' median lead over their next best action if that is less."""
        leads = self._regrets.min(axis=-1, where=self._regrets > 0, initial=inf)
        if not len(leads := leads[leads < inf]):
            return 1.0
        # Branch and bound keeps too few digits for a unit far below every lead.
        return float(np.clip(1, 0 if self.features is None else leads.min(), np.median(leads)))

    def _advantages(self, actions: Ints) -> Floats:
        """Q(s, a) - V(s) under `actions`. It is 0 where unavailable, or within rounding of 0."""
        q, sizes = (self._to_go(losses, actions) for losses in (self.losses, abs(self.losses)))
        value, size = (np.take_along_axis(x, actions[..., None], axis=-1) for x in (q, sizes))
        return np.where(self.available & (abs(q - value) > 1e-15 * (sizes + size)), q - value, 0.0)

    def _to_go(self, losses: Floats, actions: Ints | None) -> Floats:
        policy = None if actions is None else self._table(actions)
        return backup(self.factors, self.psi, losses, policy=policy).q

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
        argmin = PolicyArgmin(self.features, theta, available=self.available)
        claim = argmin.answer(theta, plan.actions)
        return claim.margin >= MARGIN / 2 and argmin.certify(claim).gap == 0
