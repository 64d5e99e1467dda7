"""Costs that a few arrays determine. A rule on such costs is a policy that is data."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.linalg.features import Features, dots
from optmdp.linalg.layers import stored
from optmdp.linalg.sparse import sparse_squared_norms


@dataclass(frozen=True, eq=False, kw_only=True)
class Costs:
    """clip(phi' M_h phi + phi' v_h - bonus, floor, ceiling_h), where a part left out is no term.

    The bonus is |phi|_{N_h} where that exceeds `threshold`, and 0 elsewhere. The arrays must not
    change afterwards.
    """

    matrix: Floats | None = None  # M (H, d, k), stored as in `optmdp.linalg.matrices`
    vector: Floats  # v (H, d)
    bonus: Floats | None = None  # N (H, d, k): for beta |phi|_{Lambda^-1}, give beta^2 Lambda^-1
    threshold: float = 0.0
    floor: float = -np.inf
    ceiling: Floats | None = None  # (H,)

    def __call__(self, states: Features, layers: slice = slice(None)) -> Floats:
        """The cost of every pair of a table (L, n, A) that holds these layers."""
        costs = states.dot(self.vector[layers])
        if self.matrix is not None:
            costs += states.squared_norm(self.matrix[layers])
        if self.bonus is not None or self.floor > -np.inf or self.ceiling is not None:
            squares = 0 * costs if self.bonus is None else states.squared_norm(self.bonus[layers])
            *_, threshold, floor, ceilings = self._for_kernel
            rows = costs.reshape(len(costs), -1), squares.reshape(len(costs), -1)
            _take_bonus_and_clip(*rows, threshold, floor, ceilings[layers])
        return costs

    def at_state(self, layer: int, features: Floats) -> Floats:
        """The costs (A,) of one state's features (A, d), in one call that checks no sizes."""
        _at_state(features, 0, layer, *self._for_kernel, costs := np.empty(len(features)))
        return costs

    def at_context(self, layer: int, rows: Floats) -> Floats:
        """The same where each action's row of (A, k) stands in a block of its own."""
        _at_state(rows, rows.shape[1], layer, *self._for_kernel, costs := np.empty(len(rows)))
        return costs

    def times(self, factor: float) -> "Costs":
        """A positive multiple of these costs."""
        terms = self.arrays().items()
        powers = {name: factor**2 if name == "bonus" else factor for name, _ in terms}
        return Costs(**{name: part * powers[name] for name, part in terms if part is not None})

    def arrays(self) -> dict[str, Any]:
        """The arguments that make these costs again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _for_kernel(self) -> tuple[Floats, Floats, Floats, float, float, Floats]:
        matrix, bonus = (
            _NONE if part is None else stored(part) for part in (self.matrix, self.bonus)
        )
        ceilings = np.full(len(self.vector), np.inf if self.ceiling is None else self.ceiling)
        return (
            stored(self.vector),
            matrix,
            bonus,
            float(self.threshold),
            float(self.floor),
            ceilings,
        )


_NONE = np.empty((0, 0, 0))


@kernel
def _at_state(
    features: Floats,
    stride: int,
    layer: int,
    vector: Floats,
    matrix: Floats,
    bonus: Floats,
    threshold: float,
    floor: float,
    ceilings: Floats,
    result: Floats,
) -> None:
    """Fill in the `result`. Action a's features start at the coordinate a * stride."""
    actions, width = features.shape
    phi, offsets = features.reshape(1, actions, width), np.empty((1, actions), np.int64)
    for a in range(actions):
        offsets[0, a] = a * stride
    costs = dots(phi, offsets, _alone(vector, layer))
    if len(matrix):
        quadratic = sparse_squared_norms(phi, offsets, _alone(matrix, layer))
        for a in range(actions):
            costs[0, a] += quadratic[0, a]
    squares = np.zeros((1, actions))
    if len(bonus):
        squares = sparse_squared_norms(phi, offsets, _alone(bonus, layer))
    _take_bonus_and_clip(costs, squares, threshold, floor, _alone(ceilings, layer))
    for a in range(actions):
        result[a] = costs[0, a]


@kernel
def _alone(layers: Floats, layer: int) -> Floats:
    """One of the stored layers, as an array of one layer."""
    first = min(layer, len(layers) - 1)
    return layers[first : first + 1]


@kernel
def _take_bonus_and_clip(
    costs: Floats, squares: Floats, threshold: float, floor: float, ceilings: Floats
) -> None:
    for h in range(len(costs)):
        for n in range(costs.shape[1]):
            bonus = np.sqrt(max(squares[h, n], 0.0))
            costs[h, n] = min(max(costs[h, n] - bonus * (bonus > threshold), floor), ceilings[h])
