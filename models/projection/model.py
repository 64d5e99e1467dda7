"""The projection step of UOB-REPS: the nearest occupancy measure that a confidence set allows."""

from collections.abc import Iterator
from functools import partial
from math import log
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, finite_array
from optmdp.errors import InputError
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
from optmdp.models.projection.certificate import audit, dual_bound
from optmdp.models.projection.flows import flow, normalise
from optmdp.models.scene import Scene

if TYPE_CHECKING:
    import cvxpy

MAX_TRANSITIONS = 10**6  # H S A S
FEASIBLE = 1e-9  # how far an answer may miss a constraint


class OccupancyProjection(Model[Floats]):
    """The occupancy measure q(h, s, a, s') nearest to `weights` in relative entropy:

        minimise    sum q log(q / weights) - q + weights
        subject to  each state's outflow is its inflow, or `start` in the first layer
                    lower q(h, s, a) <= q(h, s, a, s') <= upper q(h, s, a)

    where q(h, s, a) sums over s'. `start` is (S,) and the others are (H, S, A, S); the last layer
    leads to S final states. A pair's weights are all positive, or all 0 if the action is missing.

    The certificate checks the constraints, and bounds the objective by the Lagrangian dual at
    multipliers that it recovers from q.
    """

    name: ClassVar[str] = "occupancy-projection"
    kernel = "optmdp.solvers.native.projection:attempt"
    forms: ClassVar[tuple[Form, ...]] = (
        Form("conic", Language.CVXPY, frozenset({Capability.EXPONENTIAL})),
    )

    def __init__(
        self, weights: ArrayLike, lower: ArrayLike, upper: ArrayLike, start: ArrayLike
    ) -> None:
        self.weights = finite_array("weights", weights, "(H, S, A, S)")
        self.lower = finite_array("lower", lower, "(H, S, A, S)")
        self.upper = finite_array("upper", upper, "(H, S, A, S)")
        self.start = finite_array("start", start, "(S,)")
        self.available = self.weights[..., 0] > 0
        self._check()

    def _check(self) -> None:
        weights, lower, upper, start = self.weights, self.lower, self.upper, self.start
        shape = len(weights), len(start), weights.shape[2], len(start)
        if not weights.shape == lower.shape == upper.shape == shape:
            raise InputError(f"weights, lower and upper must each have the shape {shape}")
        if start.min() < 0 or abs(start.sum() - 1) > FEASIBLE:
            raise InputError("start is no distribution: give probabilities that sum to 1")
        if (np.sign(weights) != self.available[..., None]).any():
            raise InputError("a pair's weights must be all positive, or all 0 for a missing action")
        if not self.available.any(axis=-1).all():
            raise InputError("a state has no action: give one of its pairs positive weights")
        if lower.min() < 0 or upper.min() <= 0 or (lower > upper).any():
            raise InputError("the limits are out of order: give 0 <= lower <= upper and upper > 0")
        ones = np.ones(len(start))
        if max((lower @ ones).max() - 1, 1 - (upper @ ones).min()) > FEASIBLE / 2:
            raise InputError("no distribution lies between some pair's lower and upper: widen them")

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        weights, limit = np.full((1, 2, 2, 2), t / 8), np.ones((1, 2, 2, 2))
        yield cls(weights, 0 * limit, limit, [0.5, 0.5]), t - 1 - log(t)

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The first step of UOB-REPS on the MDP's own losses, with transitions known to 0.1."""
        mdp = scene.mdp
        if (size := mdp.horizon * mdp.states * mdp.actions * mdp.states) > MAX_TRANSITIONS:
            limit = f"this model takes at most {MAX_TRANSITIONS:,}: use a smaller MDP"
            raise InputError(f"{mdp.name} has H x S x A x S = {size:,} transitions, and {limit}")
        real = mdp.features.available
        visits = real * np.exp(-mdp.losses) / real.sum(axis=(1, 2), keepdims=True)
        weights = np.repeat(visits[..., None] / mdp.states, mdp.states, axis=-1)
        lower, upper = np.zeros(weights.shape), np.ones(weights.shape)
        for h in range(mdp.horizon - 1):
            chances = mdp.transition_matrix(h)[real[h]]
            lower[h, real[h]], upper[h, real[h]] = (
                (chances - 0.1).clip(0),
                (chances + 0.1).clip(max=1),
            )
        return cls(weights, lower, upper, mdp.start)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in ("weights", "lower", "upper", "start")}

    def formulation(self, form: str | None = None) -> "cvxpy.Problem":
        """The program, with the occupancy as `var_dict["q"]`, (H S A, S)."""
        import cvxpy as cp

        scaled = super().formulation(form)
        scale, u = scaled.param_dict["scale"], scaled.var_dict["u"]
        link = cp.Variable(u.shape, name="q") == cp.multiply(scale, u)
        return cp.Problem(
            scaled.objective + cp.Minimize(self.weights.sum()), [*scaled.constraints, link]
        )

    def program(self, form: Form, around: Floats | None) -> Program:
        scale = self._scale(around)
        horizon, states, actions, _ = scale.shape
        real = self.available[..., None]
        per_pair = {
            "scale": scale,
            "shares": scale / scale.sum(axis=-1, keepdims=True),
            "costs": scale * (np.log(scale / np.where(real, self.weights, scale)) - 1),
            "lower": self.lower * real,
            "upper": self.upper * real,
        }
        parameters = {name: values.reshape(-1, states) for name, values in per_pair.items()}
        return Program(formulate, (horizon, states, actions), parameters | {"start": self.start})

    def read(self, outcome: Outcome, around: Floats | None, least: float = 1e-12) -> Floats:
        """The dual bound forgives a small mass that is too large, so each is at least `least`."""
        scale = self._scale(around)
        return self._feasible(np.maximum(scale * outcome.values["u"].reshape(scale.shape), least))

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Floats | None:
        read = partial(self.read, least=1e-3 * accuracy / self.weights.size)
        return solve.refine(partial(self.program, form), read, lambda q: self.certify(q).gap)

    def _scale(self, around: Floats | None) -> Floats:
        """A guess at q, plus some uniform mass, since tiny scales stall conic solvers."""
        guess = self._feasible(self.weights) if around is None else around
        return np.asarray(guess + 1 / guess[0].size)

    def _feasible(self, q: Floats) -> Floats:
        """The occupancy of q's policy, under the allowed transitions that are nearest to q's."""
        z = np.maximum(q, 1e-300)
        c = np.array(list(map(normalise, z, self.lower, self.upper)))
        transitions = np.clip(c[..., None] * z, self.lower, self.upper)
        return flow(q.sum(axis=-1) * self.available, transitions, self.start)

    def certify(self, answer: Floats) -> Certificate:
        q = candidate(answer, self.weights.shape)
        if q is None or not (np.isfinite(q).all() and q.min() >= 0):
            return Certificate(np.inf, np.nan)
        data = self.weights, self.lower, self.upper, self.start
        objective, violation, outflow = audit(q, *data)
        gap = abs(objective - dual_bound(outflow, *data)) if violation <= FEASIBLE else np.inf
        return Certificate(gap, objective + self.weights.sum(), details={"violation": violation})


def formulate(horizon: int, states: int, actions: int) -> "cvxpy.Problem":
    """The program in u = q / scale, with a row for each (h, s, a), less its constant term."""
    import cvxpy as cp

    shape = horizon * states * actions, states
    u, visits = cp.Variable(shape, name="u"), cp.Variable((shape[0], 1), name="visits")
    scale = cp.Parameter(shape, name="scale", nonneg=True)
    shares = cp.Parameter(shape, name="shares")  # scale, over its pair's total
    costs = cp.Parameter(shape, name="costs")  # scale (log(scale / weights) - 1)
    lower, upper = cp.Parameter(shape, name="lower"), cp.Parameter(shape, name="upper")
    start = cp.Parameter(states, name="start")

    q = cp.multiply(scale, u)
    divergence = cp.sum(cp.multiply(scale, -cp.entr(u)) + cp.multiply(costs, u))
    outflow = cp.sum(cp.reshape(q, (horizon * states, actions * states), order="C"), axis=1)
    layers = [q[h * states * actions : (h + 1) * states * actions] for h in range(horizon - 1)]
    inflow = cp.hstack([start, *(cp.sum(layer, axis=0) for layer in layers)])
    moves = cp.multiply(shares, u)  # q in each pair's own unit, as `visits` is
    limits = [
        visits == cp.sum(moves, axis=1, keepdims=True),
        cp.multiply(lower, visits) <= moves,
        moves <= cp.multiply(upper, visits),
    ]
    return cp.Problem(cp.Minimize(divergence), [outflow == inflow, *limits])
