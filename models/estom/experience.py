"""The data D_h of Algorithm 1, as sufficient statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from optmdp.algebra.factors import Blocks, Factors, Packed, distribution, unpack
from optmdp.arrays import Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.models.least_squares.model import Spectrum


@dataclass(frozen=True, eq=False)
class Experience:
    """Every state's features, and what the transitions seen so far say."""

    factors: Factors  # phi; and in place of psi(s'), the sum of phi over the transitions into s'
    gram: Floats  # the sum of phi phi' over D_h, (H - 1, d, k)
    start: Floats  # mu_1, (S,)
    episodes: int  # the size of the largest D_h

    def __post_init__(self) -> None:
        horizon, states, _, width = self.factors.values.shape
        gram = np.array(self.gram, float, order="C")
        if gram.shape != (wanted := (horizon - 1, self.factors.dimension, width)):
            raise InputError(f"gram has shape {gram.shape}: give {wanted}")
        start = distribution("start", self.start, (states,))
        vars(self).update(gram=gram, start=start, episodes=int(self.episodes))

    @classmethod
    def of(
        cls,
        features: ArrayLike | Packed,
        transitions: ArrayLike,
        counts: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> "Experience":
        """From features (H, S, A, d) and rows (layer, state, action, next state), counted from 0.

        counts: how often each row was seen; once by default.
        start:  mu_1, (S,). By default the first layer's observed frequency, or uniform without one.
        """
        values, offsets, dimension = unpack(features)
        horizon, states, actions, width = values.shape
        rows = _checked_rows(transitions, (horizon - 1, states, actions, states))
        weights = np.ones(len(rows)) if counts is None else np.asarray(counts, float)
        if weights.shape != (len(rows),) or not ((weights >= 0) & np.isfinite(weights)).all():
            raise InputError(f"counts must be {len(rows)} numbers, none negative: one for each row")
        layer, pair, successor = rows[:, 0], tuple(rows.T[:3]), rows[:, 3]

        visits, gram = np.zeros(offsets.shape), np.zeros((horizon - 1, dimension, width))
        np.add.at(visits, pair, weights)
        for h in range(horizon - 1):
            gram[h] = _gram(values[h], offsets[h], visits[h], dimension)

        keys, entry = np.unique(offsets[pair] * states + successor, return_inverse=True)
        mass = np.zeros((horizon - 1, len(keys), width))
        np.add.at(mass, (layer, entry), weights[:, None] * values[pair])
        places = (np.tile(part, (horizon - 1, 1)) for part in np.divmod(keys, states))
        if start is None:
            seen = visits[0].sum(axis=1) if visits[0].any() else np.ones(states)
            start = seen / seen.sum()
        factors = Factors(values, offsets, dimension, mass, *places)
        return cls(factors, gram, np.asarray(start), round(visits.sum(axis=(1, 2)).max()))

    @cached_property
    def layers(self) -> list["Layer"]:
        return [Layer(self.factors, gram, h) for h, gram in enumerate(self.gram)]

    @property
    def misfit(self) -> float:
        """How far the constant 1 is from linear before the last layer: 0 in a linear MDP."""
        return max((layer.misfit for layer in self.layers), default=0.0)


class Layer:
    """What all policies and test functions share in the step from layer h to the next."""

    def __init__(self, factors: Factors, gram: Floats, h: int) -> None:
        self.values, self.offsets = factors.values[h], factors.offsets[h]
        self.phi: Blocks = factors.phi(h)
        self.inflow: Blocks = factors.psi(h)
        self.spectrum = Spectrum(gram)
        self.ball = float(np.sqrt(factors.dimension))
        # Lambda = G + ridge I. One-hot fits cannot overshoot, and there a ridge of 1 would only add
        # up to 1 to the excess for each pair seen once. It shrinks with features shorter than 1/2,
        # which it would swamp.
        size = min(1.0, 4 * float(np.vecdot(self.values, self.values).max())) or 1.0
        self.ridge = size * (1.0 if gram.shape[1] > 1 else 0.01)

        # Transitions sum to 1, so before the last layer a pair with no feature is padding.
        real = self.values.any(axis=-1).reshape(1, -1) * 1.0
        following = factors.values[h + 1].any(axis=(1, 2))
        following[self.inflow.entries()[1]] = True
        last = h + 2 == factors.shape[0]
        self.targets = following | (last or not following.any())  # where mass may go

        design = Spectrum(_gram(self.values, self.offsets, real, factors.dimension))
        self.one = design.minimise(self.phi.times(real)[..., None], self.ball)[0, :, 0]  # phi'w = 1
        self.misfit = float(abs(self.phi.transpose_times(self.one[None]) - real).max())


def _gram(values: Floats, offsets: Ints, weights: Floats, dimension: int) -> Floats:
    phi, weights = values.reshape(-1, values.shape[-1]), weights.ravel()
    if phi.shape[1] > 1:
        return (phi.T * weights) @ phi
    return np.bincount(offsets.ravel(), weights * phi[:, 0] ** 2, dimension).astype(float)[:, None]


def _checked_rows(transitions: ArrayLike, sizes: tuple[int, ...]) -> Ints:
    if isinstance(transitions, list | tuple | np.ndarray) and len(transitions) == 0:
        return np.zeros((0, 4), np.int64)
    rows = finite_array("transitions", transitions, "(n, 4)")
    if rows.shape[1] != 4:
        raise InputError("each transition must be a row (layer, state, action, next state)")
    if not sizes[0]:
        raise InputError("features of one layer leave no room for a transition: give none")
    for name, column, size in zip(
        ["layer", "state", "action", "next state"], rows.T, sizes, strict=True
    ):
        if (wrong := (column < 0) | (column >= size) | (column % 1 != 0)).any():
            raise InputError(
                f"transition {wrong.argmax()} has {name} {column[wrong][0]:g}: "
                f"give a whole number from 0 to {size - 1}"
            )
    return rows.astype(np.int64)
