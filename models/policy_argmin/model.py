"""The linear policies of equation (5): from a theta to its actions, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf, isclose, nan
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.linalg.argmin_margins import difference
from optmdp.linalg.features import Features
from optmdp.models.contract import Certificate, Form, Language, Model, SolveProgram, candidate
from optmdp.models.inputs import as_arrays, availability, table_of, take_features
from optmdp.models.policy_argmin.certificate import MARGIN, audit, margin_gap, recover_proof
from optmdp.models.scene import Scene


@dataclass(frozen=True, eq=False)
class Argmin:
    """A theta and its table of actions. Each array has the first axes of the model's own."""

    theta: Floats  # (d,)
    actions: Ints  # (S,)
    margin: float  # the least lead of a chosen action over one with another feature
    proof: Floats | None = None  # (S, A): weights on the rivals, which bound every theta's margin

    @property
    def linear(self) -> bool:
        """Whether the margin, which is in the features' own units, is at least MARGIN."""
        return self.margin >= MARGIN


class PolicyArgmin(Model[Argmin]):
    """pi(s) = argmin_a phi(s, a)' theta, where the lowest index wins a tie.

    features:  (S, A, d), or for H layers at once (H, S, A, d) or an MDP's `features`.
    theta:     (d,) or (H, d), or a batch (N, H, d). Given it, the model finds the actions.
    actions:   (S,) or (H, S), with -1 for a state left open. Given them instead, it finds the theta
               in [-1, 1]^d of largest margin. Actions with equal features count as one.
    available: false for the actions that a state lacks.

    The objective is the margin. Finding actions, the gap is the number of states with a wrong one.
    Finding theta, it is the distance to the margin's dual bound, as a share of that bound.
    """

    name: ClassVar[str] = "policy-argmin"
    kernel = "optmdp.solvers.native.policy_argmin:attempt"
    batched = ("theta",)
    forms = (Form("linear", Language.PYOMO),)

    def __init__(
        self,
        features: ArrayLike | Features,
        theta: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        available: ArrayLike | None = None,
    ) -> None:
        if isinstance(features, Features):
            self.features, shape = table_of(features, available), features.shape
        else:
            array = finite_array("features", features, "(S, A, d)", "(H, S, A, d)")
            shape = array.shape[:-1]
            mask = availability(available, shape).reshape(-1, *shape[-2:])
            self.features = Features.of(array.reshape(*mask.shape, -1), mask)
        if (theta is None) == (actions is None):
            raise InputError("give either theta, to find its actions, or actions, to find a theta")
        self.theta = None if theta is None else finite_array("theta", theta)
        self.has_kernel, self._layered = self.theta is not None, len(shape) == 3
        batch = self.theta.shape[:1] if self.theta is not None and self.theta.ndim == 3 else ()
        self._theta_shape = *batch * self._layered, *shape[:-2], self.features.dimension
        self._table_shape = *self._theta_shape[:-1], shape[-2]
        if self.theta is not None and self.theta.shape != self._theta_shape:
            raise InputError(f"theta has shape {self.theta.shape}: give {self._theta_shape}")
        self.actions = None if actions is None else np.array(actions)
        if self.actions is not None and not self._is_table(self.actions, least=-1):
            raise InputError(
                f"actions must be whole numbers shaped {self._table_shape}: give each state one "
                f"that it has, from 0 to {shape[-1] - 1}, or -1"
            )

    @property
    def problems(self) -> int:
        return self._theta_shape[0] if len(self._theta_shape) == 3 else 1

    def stacked(self, array: NDArray[Any]) -> NDArray[Any]:
        """A theta or a table of actions, with both first axes (N, H)."""
        return np.reshape(array, (self.problems, self.features.shape[0], -1))

    def answer(self, theta: Floats, actions: Ints, proof: Floats | None = None) -> Argmin:
        margin = audit(self.features, self.stacked(theta), self.stacked(actions))[1]
        return Argmin(theta, np.reshape(actions, self._table_shape), margin, proof)

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Argmin | None:
        from optmdp.models.policy_argmin.programs import find_actions, find_theta

        if self.theta is not None:
            tables = []
            for theta in self.stacked(self.theta):
                if (table := find_actions(self.features, theta, solve)) is None:
                    return None
                tables.append(table)
            return self.answer(self.theta, np.array(tables))
        assert self.actions is not None
        theta, proof = self.stacked(np.zeros(self._theta_shape))[0], np.zeros(self.features.shape)
        for h, rivals, rows in self._rivals(self.actions):
            if (found := find_theta(rows, solve)) is None:
                return None
            theta[h], proof[h][rivals] = found, recover_proof(rows, found)
        proof = proof.reshape(*self._table_shape, -1)
        return self.answer(theta.reshape(self._theta_shape), self.actions, proof)

    def certify(self, answer: Argmin) -> Certificate:
        theta = candidate(answer.theta, self._theta_shape) if isinstance(answer, Argmin) else None
        least = 0 if self.actions is None else -1
        if theta is None or not (
            np.isfinite(theta).all() and self._is_table(answer.actions, least)
        ):
            return Certificate(inf, nan)
        wrong, margin = audit(self.features, self.stacked(theta), self.stacked(answer.actions))
        claimed = candidate(answer.margin, ())
        if claimed is None or not isclose(claimed, margin, rel_tol=1e-9):
            return Certificate(inf, margin)
        if self.theta is None:
            return Certificate(self._theta_gap(answer, theta), margin)
        return Certificate(float(wrong) if np.array_equal(theta, self.theta) else inf, margin)

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        yield cls([np.eye(3)], [0.9, t, 2]), abs(t - 0.9)

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The actions of a random theta."""
        mdp = scene.mdp
        return cls(mdp.features, scene.rng.uniform(-1, 1, (mdp.horizon, mdp.dimension)))

    def arrays(self) -> dict[str, NDArray[Any]]:
        states = self.features
        plain = {"features": states.values[0], "available": states.available[0]}
        given = {"theta": self.theta, "actions": self.actions}.items()
        return (as_arrays(states) if self._layered else plain) | {
            name: array for name, array in given if array is not None
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        rest: dict[str, Any] = dict(arrays)
        return cls(rest.pop("features") if "features" in rest else take_features(rest), **rest)

    def _theta_gap(self, answer: Argmin, theta: Floats) -> float:
        """`answer.proof` is a hint: any weights give a bound, and without one they are found."""
        if not np.array_equal(answer.actions, self.actions) or abs(theta).max() > 1:  # type: ignore[arg-type]
            return inf
        proof, gap = candidate(answer.proof, (*self._table_shape, self.features.shape[-1])), 0.0
        for h, rivals, rows in self._rivals(answer.actions):
            y = None if proof is None else proof.reshape(self.features.shape)[h][rivals]
            gap = max(margin_gap(rows, self.stacked(theta)[0, h], y), gap)
        return gap

    def _rivals(self, actions: Ints) -> Iterator[tuple[int, Bools, Floats]]:
        """Each layer with pairs that pi(s) must beat, those pairs, and phi - phi(s, pi(s))."""
        for h, table in enumerate(self.stacked(actions)[0]):
            phi = self.features[h].dense()
            chosen = phi[np.arange(len(table)), table, None]
            differs = difference(phi, chosen).any(axis=-1)
            rivals = self.features.available[h] & differs & (table >= 0)[:, None]
            if rivals.any():
                yield h, rivals, (phi - chosen)[rivals]

    def _is_table(self, actions: Any, least: int) -> bool:
        if candidate(actions, self._table_shape) is None or np.asarray(actions).dtype.kind == "f":
            return False
        table, available = self.stacked(np.asarray(actions)), self.features.available
        if table.min() < least or table.max() >= available.shape[-1]:
            return False
        real = available.all() or np.take_along_axis(available[None], table[..., None], -1)[..., 0]
        return bool((real | (table < 0)).all())
