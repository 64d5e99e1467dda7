"""The linear policies of equation (5): from a theta to its actions, and back."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, nan
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.algebra.factors import availability
from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.models.contract import Certificate, Form, Language, Model, Program, SolveProgram
from optmdp.models.scene import Scene

MARGIN = 1e-4  # the least that makes a table linear: with none, theta = 0 would realise them all
TIE = 1e-13  # scores or features this close, relative to the largest, are equal


@dataclass(frozen=True, eq=False)
class Argmin:
    """A theta and its table of actions. With several layers, each array has a first axis H."""

    theta: Floats  # (d,)
    actions: Ints  # (S,)
    margin: float  # the least lead of a chosen action over one with another feature
    proof: Floats | None = None  # (S, A): weights on the rivals, which bound every theta's margin

    @property
    def linear(self) -> bool:
        return self.margin >= MARGIN


class PolicyArgmin(Model[Argmin]):
    """pi(s) = argmin_a phi(s, a)' theta, where the lowest index wins a tie.

    features:  (S, A, d), or (H, S, A, d) for H layers at once.
    theta:     (d,) or (H, d). Given it, the model finds the actions.
    actions:   (S,) or (H, S), with -1 for a state left open. Given them instead, it finds the theta
               in [-1, 1]^d of largest margin. Actions with equal features count as one.
    available: false for the actions that a state lacks.

    The objective is the margin. Finding actions, the gap is the most by which one misses its
    state's least score; finding theta, it is the distance to the margin's dual bound.
    """

    name: ClassVar[str] = "policy-argmin"
    kernel = "optmdp.solvers.native.policies:argmin"
    forms = (Form("linear", Language.PYOMO),)

    def __init__(
        self,
        features: ArrayLike,
        theta: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        available: ArrayLike | None = None,
    ) -> None:
        self.features = finite_array("features", features, "(S, A, d)", "(H, S, A, d)")
        *layers, states, count, dimension = self.features.shape
        self.available = availability(available, self.features.shape[:-1])
        self._theta_shape, self._table_shape = (*layers, dimension), (*layers, states)
        if (theta is None) == (actions is None):
            raise InputError("give either theta, to find its actions, or actions, to find a theta")
        self.theta = None if theta is None else finite_array("theta", theta)
        if self.theta is not None and self.theta.shape != self._theta_shape:
            raise InputError(f"theta has shape {self.theta.shape}: give {self._theta_shape}")
        self.has_kernel = self.theta is not None
        self.actions = None if actions is None else np.array(actions)
        if self.actions is not None and not self._is_table(self.actions, least=-1):
            raise InputError(
                f"actions must be whole numbers shaped {self._table_shape}: give each state one "
                f"that it has, from 0 to {count - 1}, or -1"
            )

    def scores(self, theta: Floats) -> Floats:
        return np.asarray(np.einsum("...sad,...d->...sa", self.features, theta))

    def argmin(self, theta: Floats) -> Ints:
        """The actions of `theta`, under the tie rule."""
        rows = -1, self.available.shape[-1]
        actions = first_least(self.scores(theta).reshape(rows), self.available.reshape(rows))
        return actions.reshape(self._table_shape)

    def answer(self, theta: Floats, actions: Ints, proof: Floats | None = None) -> Argmin:
        differences, rivals = self._rivals(actions)
        leads = np.matvec(differences, theta[..., None, :])
        return Argmin(theta, actions, float(leads.min(where=rivals, initial=inf)), proof)

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Argmin | None:
        from optmdp.models.policy_argmin.programs import formulate_margin, formulate_proof

        if self.theta is not None:
            return self._find_actions(self.theta, solve)
        assert self.actions is not None
        differences, rivals = self._rivals(self.actions)
        theta, proof = np.zeros(self._theta_shape), np.zeros(rivals.shape)
        for h in np.ndindex(self._theta_shape[:-1]):
            if not rivals[h].any():
                continue
            shape, parameters = differences[h].shape, {"lead": differences[h], "rival": rivals[h]}
            primal = solve(Program(formulate_margin, shape, parameters)).values
            dual = primal and solve(Program(formulate_proof, shape, parameters)).values
            if not dual:
                return None
            theta[h], proof[h] = primal["theta"].clip(-1, 1), dual["weight"].clip(0) * rivals[h]
        return self.answer(theta, self.actions, proof)

    def certify(self, answer: Argmin) -> Certificate:
        if not (
            isinstance(answer, Argmin)
            and np.shape(answer.theta) == self._theta_shape
            and np.isfinite(answer.theta).all()
            and self._is_table(answer.actions, least=0 if self.actions is None else -1)
        ):
            return Certificate(inf, nan)
        margin = self.answer(answer.theta, answer.actions).margin
        gap = self._margin_gap(answer) if self.theta is None else self._score_gap(answer)
        honest = np.isclose(answer.margin, margin, rtol=1e-9, atol=1e-12)
        return Certificate(gap if honest else inf, margin)

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        yield cls([np.eye(3)], [0.9, t, 2]), abs(t - 0.9)

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The actions of a random theta."""
        theta = scene.rng.uniform(-1, 1, (scene.mdp.horizon, scene.mdp.dimension))
        return cls(scene.dense_features(), theta, available=scene.mdp.features.available)

    def arrays(self) -> dict[str, NDArray[Any]]:
        names = "features", "theta", "actions", "available"
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    def _find_actions(self, theta: Floats, solve: SolveProgram) -> Argmin | None:
        from optmdp.models.policy_argmin.programs import formulate_argmin

        scores = self.scores(theta).reshape(-1, self.available.shape[-1])
        available = self.available.reshape(scores.shape)
        size = abs(scores).max(axis=1, keepdims=True) + 1e-300
        parameters = {"score": scores / size, "available": available}
        values = solve(Program(formulate_argmin, scores.shape, parameters)).values
        if not values:
            return None
        chosen = np.take_along_axis(scores, values["policy"].argmax(axis=1)[:, None], axis=1)
        actions = first_least(abs(scores - chosen) / size + 1, available)  # the tie rule
        return self.answer(theta, actions.reshape(self._table_shape))

    def _score_gap(self, answer: Argmin) -> float:
        if not np.array_equal(answer.theta, self.theta):  # type: ignore[arg-type]
            return inf
        scores, best = self.scores(answer.theta), self.argmin(answer.theta)
        chosen, least = (
            np.take_along_axis(scores, actions[..., None], axis=-1)[..., 0]
            for actions in (answer.actions, best)
        )
        above = (chosen - least) / (abs(scores).max(axis=-1) + 1e-300)
        lost_a_tie = (answer.actions > best) & (above <= TIE)
        return inf if lost_a_tie.any() else float(above.max(initial=0.0))

    def _margin_gap(self, answer: Argmin) -> float:
        """Weights y on the rivals that sum to 1 bound the margin by |sum y (phi_a - phi_pi)|_1."""
        differences, rivals = self._rivals(answer.actions)
        same = np.array_equal(answer.actions, self.actions)  # type: ignore[arg-type]
        proof = np.asarray(answer.proof, float)
        if not same or proof.shape != rivals.shape or abs(answer.theta).max() > 1:
            return inf
        gap, leads = 0.0, np.matvec(differences, answer.theta[..., None, :])
        for h in np.ndindex(self._theta_shape[:-1]):
            if rivals[h].any():
                weights = proof[h][rivals[h]]
                if not (weights.min() >= 0 and 0 < weights.sum() < inf):
                    return inf
                bound = abs(weights @ differences[h][rivals[h]]).sum() / weights.sum()
                gap = max(gap, float(bound - leads[h][rivals[h]].min()))
        return gap

    def _rivals(self, actions: Ints) -> tuple[Floats, Bools]:
        """phi(s, a) - phi(s, pi(s)), and the pairs that pi(s) must beat."""
        chosen = np.take_along_axis(self.features, actions[..., None, None], axis=-2)
        differences = self.features - chosen
        rivals = self.available & differ(self.features, chosen) & (actions >= 0)[..., None]
        return differences * rivals[..., None], rivals

    def _is_table(self, actions: Any, least: int) -> bool:
        table = np.asarray(actions)
        if table.shape != self._table_shape or table.dtype.kind not in "iu":
            return False
        if table.min() < least or table.max() >= self.available.shape[-1]:
            return False
        real = np.take_along_axis(self.available, table[..., None], axis=-1)[..., 0]
        return bool((real | (table < 0)).all())


def differ(phi: Floats, other: Floats) -> Bools:
    """Whether two features differ by more than rounding, which no theta could give a margin."""
    size = np.maximum(abs(phi).max(axis=-1), abs(other).max(axis=-1))
    return np.asarray(abs(phi - other).max(axis=-1) > TIE * size)


def distinct_actions(phi: Floats, available: Bools) -> Bools:
    """`available` (..., A), less each action that has the feature of an earlier one."""
    distinct = available.copy()
    for a in range(1, distinct.shape[-1]):
        new = differ(phi[..., :a, :], phi[..., a, None, :])
        distinct[..., a] &= new.all(axis=-1, where=distinct[..., :a])
    return distinct


@kernel
def first_least(scores: Floats, available: Bools) -> Ints:
    """The tie rule: each row's lowest available index whose score is least, up to rounding.

    `available` may have fewer rows than `scores`, and is then repeated.
    """
    chosen, place = np.zeros(len(scores), np.int64), 0
    for row in range(len(scores)):
        least, size = np.inf, 0.0
        for a in range(scores.shape[1]):
            if available[place, a]:
                least, size = min(least, scores[row, a]), max(size, abs(scores[row, a]))
        for a in range(scores.shape[1] - 1, -1, -1):
            tied = available[place, a] & (scores[row, a] <= least + TIE * size)
            chosen[row] = a if tied else chosen[row]
        place = place + 1 if place + 1 < len(available) else 0
    return chosen
