"""The logdet step: line 5 of Algorithm 3."""

from collections.abc import Iterator, Mapping
from math import log, sqrt
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Bools, Floats, finite_array, first_true, flag_array
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.models.logdet.constraints import LIMITS
from optmdp.models.logdet.kernels.span import find_span
from optmdp.models.logdet.program import LogdetProgram
from optmdp.models.scene import Scene

MAX_COST = 1e100


class LogdetStep(LogdetProgram):
    """The distribution p over a state's actions that minimises

        <Cov(p), L> - log det Cov(p) / eta,    Cov(p) = sum_a p_a z_a z_a',    z_a = (phi_a, 1).

    The determinant is taken on the span of the z_a, so they may be dependent. The gap is in units
    of eta times the objective.

    Args:
        features: phi, (A, d), or (n, A, d) for n states at once. An answer is (A,) or (n, A).
        loss_matrix: L, (d + 1, d + 1), or one a state.
        eta: The learning rate.
        available: Booleans (A,) or (n, A). Other actions get probability 0 and add no rank.
        resolution: Directions thinner than this, relative to each coordinate's largest entry, are
            rounding noise. By default it follows the features' type, and a rank that cannot be told
            makes the step `undecided`.
        A_ub, b_ub, A_eq, b_eq: The constraints A_ub p <= b_ub and A_eq p = b_eq, with shapes (m, A)
            and (m,), or one such pair a state.

    >>> from optmdp.solvers import solve
    >>> solve(LogdetStep([[0.0], [1.0]], [[1.0, 0.0], [0.0, 0.0]], eta=1.0)).x.round(3)
    array([0.618, 0.382])
    """

    name: ClassVar[str] = "logdet-step"
    batched = ("features", "available", "costs", "offsets")

    def __init__(
        self,
        features: ArrayLike,
        loss_matrix: ArrayLike,
        eta: float,
        available: ArrayLike | None = None,
        resolution: float | None = None,
        *,
        A_ub: ArrayLike | None = None,
        b_ub: ArrayLike | None = None,
        A_eq: ArrayLike | None = None,
        b_eq: ArrayLike | None = None,
    ) -> None:
        self._set_states(features, available, resolution)
        self._set_statement(A_ub, b_ub, A_eq, b_eq)
        loss = finite_array("loss_matrix", loss_matrix, "(d+1, d+1)", "(n, d+1, d+1)")
        phi, side = self.features, self.features.shape[-1] + 1
        if loss.shape not in ((side, side), (*self.shape[:-1], side, side)):
            wanted = f"({side}, {side}), or one such matrix a state"
            raise InputError(f"loss_matrix has shape {loss.shape}: give {wanted}")
        rate = finite_array("eta", eta)
        if rate.ndim or not rate > 0:
            raise InputError(f"eta is {eta}: give a positive number")
        # z'Lz without L's corner, which is common to all actions and would round the rest away.
        linear = loss[..., None, -1, :-1] + loss[..., None, :-1, -1]
        with np.errstate(over="ignore", invalid="ignore"):
            costs = rate * np.einsum("...j,...j->...", phi @ loss[..., :-1, :-1] + linear, phi)
        self._set_costs(costs, float(rate))
        self._offsets += rate * loss[..., -1, -1]

    @classmethod
    def from_costs(
        cls,
        features: ArrayLike,
        costs: ArrayLike,
        available: ArrayLike | None = None,
        resolution: float | None = None,
        *,
        A_ub: ArrayLike | None = None,
        b_ub: ArrayLike | None = None,
        A_eq: ArrayLike | None = None,
        b_eq: ArrayLike | None = None,
    ) -> Self:
        """The step with eta = 1 and the costs c_a = eta z_a' L z_a, which are all it needs of L."""
        step = cls.__new__(cls)
        step._set_states(features, available, resolution)
        step._set_statement(A_ub, b_ub, A_eq, b_eq)
        step._set_costs(costs)
        return step

    def with_costs(self, costs: ArrayLike) -> Self:
        """The step at the same states for other costs. Their span is not computed again."""
        step = object.__new__(type(self))
        step.__dict__.update(self.__dict__)
        step._set_costs(costs)
        return step

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        p = (2 + t - sqrt(4 + t * t)) / (2 * t)  # solves t = 1 / p - 1 / (1 - p)
        yield cls.from_costs([[0], [1]], [0, t]), t * p - log(p * (1 - p))
        # Dependent and equal features, a missing action and widely spread costs.
        features = [[[2, 0], [0, 2], [1, 1], [2, 0]], [[9, 0], [0, 9], [2, 2], [3, 3]]]
        costs = t * np.array([[1, 2, 0, 1], [0, 1e4, 3, -1]])
        yield cls.from_costs(features, costs, [[1, 1, 1, 1], [1, 1, 1, 0]]), None

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The step at the likeliest first state, with costs of 10 times the uniform policy's Q."""
        state = 0, scene.mdp.start.argmax()
        features = scene.mdp.features[state]
        return cls.from_costs(features.dense(), 10 * scene.uniform_q()[state], features.available)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            **self._stated_arrays("features"),
            "available": self.span.available,
            "costs": self.costs.reshape(self.shape),
            "offsets": self._offsets,
            "eta": np.array(self.eta),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        features, costs = arrays["features"], arrays["costs"]
        available = arrays["available"].reshape(costs.shape)
        options: Any = {key: arrays[key] for key in ("resolution", *LIMITS) if key in arrays}
        step = cls.from_costs(features, costs, available, **options)
        step._offsets += arrays["offsets"]
        step.eta = float(arrays["eta"])
        return step

    def _set_states(
        self, features: ArrayLike, available: ArrayLike | None, resolution: float | None
    ) -> None:
        self.features = self._set_points("features", features, "A", resolution)
        self.span = find_span(self._stated, _mask(available, self.shape), True, self.resolution)

    def _set_costs(self, given: ArrayLike, eta: float = 1.0) -> None:
        plain = isinstance(given, np.ndarray) and given.dtype == np.float64
        costs = np.array(given, order="C") if plain else finite_array("costs", given)
        if costs.shape != self.shape:
            raise InputError(f"costs has shape {costs.shape}: give {self.shape}, one an action")
        self.costs, self.eta = costs.reshape(self.span.available.shape), eta
        self._offsets = np.empty(len(self.costs))
        if not shift_costs(self.costs, self.span.available, self._offsets, MAX_COST):
            place = first_true(~(abs(costs) <= MAX_COST))
            remedy = f"give finite costs of at most {MAX_COST:.0e}, or a smaller eta"
            raise InputError(f"costs{list(place)} is {costs[place]}: {remedy}")

    def _objective(self, values: Floats) -> Floats:
        return (values + self._offsets) / self.eta


def _mask(available: ArrayLike | None, shape: tuple[int, ...]) -> Bools:
    mask = np.ones(shape, bool)
    if available is not None:
        given = flag_array("available", available)
        if given.shape not in (shape, shape[-1:]):
            raise InputError(f"available has shape {given.shape}: give {shape}, one an action")
        mask &= given
        if not (served := mask.any(axis=-1)).all():
            raise InputError(f"state {served.argmin()} has no available action: give it one")
    return mask.reshape(-1, shape[-1])


@kernel
def shift_costs(costs: Floats, available: Bools, least: Floats, limit: float) -> bool:
    """Move each problem's least cost to 0. Stops at a cost past the limit, and returns False."""
    for s in range(len(costs)):
        low = np.inf
        for a in range(costs.shape[1]):
            if not available[s, a]:
                costs[s, a] = 0.0
            elif abs(costs[s, a]) <= limit:
                low = min(low, costs[s, a])
            else:
                return False
        for a in range(costs.shape[1]):
            costs[s, a] -= low * available[s, a]
        least[s] = low
    return True
