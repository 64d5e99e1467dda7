"""The data D_h of Algorithm 1, as sufficient statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.linalg.columns import Columns, block_power, block_product
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.features import Features, per_table
from optmdp.linalg.transitions import Transitions
from optmdp.linalg.whitening import ROUGHNESS, whitening
from optmdp.models.inputs import distribution, table_of, transitions_of
from optmdp.models.least_squares.spectrum import Spectrum


class Whitened(NamedTuple):
    """Features without units, T' phi, and the map T as (H, d, k)."""

    features: Features
    matrices: Floats
    inverses: Floats


@per_table
def _whiten(features: Features) -> Whitened:
    """Directions that a layer's features lack hold only rounding, and are set to 0."""
    change = whitening(features, by_layer=True)
    squares = change(features).gram()
    rows = np.arange(features.dimension)
    spanned = squares[:, rows, rows % features.width] > 1e-12
    columns = spanned.reshape(len(spanned), -1, 1, features.width).repeat(features.width, axis=2)
    matrices = change.matrices * columns.reshape(change.matrices.shape)
    return Whitened(FeatureMap(matrices)(features), matrices, change.inverse)


@dataclass(frozen=True, eq=False)
class Experience:
    """Every state's features, and what the transitions seen so far say."""

    features: Features  # (H, S, A)
    inflow: Transitions  # for each state s', the sum of phi over the transitions into it
    gram: Floats  # the sum of phi phi' over D_h, (H - 1, d, k)
    start: Floats  # mu_1, (S,)
    episodes: int  # the size of the largest D_h
    counts: Floats | None = None  # how often each pair was seen, (H, S, A), if that is known

    def __post_init__(self) -> None:
        features, gram = self.features, np.array(self.gram, float, order="C")
        if gram.shape != (wanted := (features.shape[0] - 1, features.dimension, features.width)):
            raise InputError(f"gram has shape {gram.shape}: give {wanted}")
        if self.counts is not None and np.shape(self.counts) != features.shape:
            raise InputError(f"counts has shape {np.shape(self.counts)}: give {features.shape}")
        # A learner's sums go on growing in place, and a recorded model must not follow them.
        inflow = transitions_of(self.inflow, features)
        inflow = Transitions(*(np.array(part, order="C") for part in inflow.arrays))  # type: ignore[arg-type]
        start = distribution("start", self.start, features.shape[1:2])
        vars(self).update(inflow=inflow, gram=gram, start=start, episodes=int(self.episodes))

    @classmethod
    def of(
        cls,
        features: ArrayLike | Features,
        transitions: ArrayLike,
        counts: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> "Experience":
        """From features (H, S, A, d) and rows (layer, state, action, next state), counted from 0.

        counts: how often each row was seen; once by default.
        start:  mu_1, (S,). By default the first layer's observed frequency, or uniform without one.
        """
        table = table_of(features)
        horizon, states, actions = table.shape
        rows = _checked_rows(transitions, (horizon - 1, states, actions, states))
        weights = np.ones(len(rows)) if counts is None else np.asarray(counts, float)
        if weights.shape != (len(rows),) or not ((weights >= 0) & np.isfinite(weights)).all():
            raise InputError(f"counts must be {len(rows)} numbers, none negative: one for each row")
        layer, pair, successor = rows[:, 0], tuple(rows.T[:3]), rows[:, 3]
        visits = np.zeros(table.shape)
        np.add.at(visits, pair, weights)

        keys, entry = np.unique(table.offsets[pair] * states + successor, return_inverse=True)
        mass = np.zeros((horizon - 1, len(keys), table.width))
        np.add.at(mass, (layer, entry), weights[:, None] * table.values[pair])
        offsets, successors = (np.tile(part, (horizon - 1, 1)) for part in np.divmod(keys, states))
        inflow = Transitions(mass, offsets, successors, np.full(horizon - 1, len(keys)))
        if start is None:
            seen = visits[0].sum(axis=1) if visits[0].any() else np.ones(states)
            start = seen / seen.sum()
        episodes = round(visits.sum(axis=(1, 2)).max())
        return cls(table, inflow, table.gram(visits)[:-1], np.asarray(start), episodes, visits)

    @cached_property
    def whitened(self) -> Whitened:
        return _whiten(self.features)

    @cached_property
    def layers(self) -> list["Layer"]:
        """In the features as they were given, with the paper's ball."""
        features, ball = self.features, self.features.dimension**0.5
        pairs = (Columns.of_pairs(features, h) for h in range(len(self.gram)))
        return [
            Layer(phi, Columns.of_successors(features, self.inflow, h), self.gram[h], ball)
            for h, phi in enumerate(pairs)
        ]

    @cached_property
    def whitened_layers(self) -> list["Layer"]:
        """In whitened features, with a ball that holds every xi with all |phi' xi| <= 1."""
        features, layers = self.whitened.features, []
        ball = (ROUGHNESS * features.dimension) ** 0.5
        # Mapping a Gram matrix squares the map's condition number, so counts are preferred.
        grams = None if self.counts is None else features.gram(self.counts)
        for h, (layer, matrix) in enumerate(zip(self.layers, self.whitened.matrices, strict=False)):
            turn = matrix.reshape(-1, *[features.width] * 2).mT.reshape(matrix.shape)  # T'
            gram = block_product(turn, block_product(layer.gram, matrix))
            gram = block_power(gram, 1) if grams is None else grams[h]
            layers.append(Layer(layer.phi.mapped(turn), layer.inflow.mapped(turn), gram, ball))
        return layers

    @cached_property
    def regressions(self) -> list["Regression"]:
        return [Regression(self, h) for h in range(len(self.gram))]

    @property
    def misfit(self) -> float:
        """How far the constant 1 is from linear before the last layer: 0 in a linear MDP."""
        return max((layer.misfit for layer in self.whitened_layers), default=0.0)


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer's side of (8) and (9)."""

    phi: Columns  # d x SA
    inflow: Columns  # d x S
    gram: Floats  # G, (d, k)
    ball: float  # the witnesses' radius

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.gram)

    @cached_property
    def pairs(self) -> Features:
        """Transitions sum to 1, so before the last layer a pair with no feature is padding."""
        values, offsets = self.phi.values[None], self.phi.offsets[None]
        return Features(values, offsets, np.asarray(values.any(axis=-1)), self.phi.dimension)

    @cached_property
    def one(self) -> Floats:
        """The shortest w (d,) with phi' w = 1, or as near as can be."""
        return np.asarray(self.pairs.constant_fit[0])

    @cached_property
    def misfit(self) -> float:
        return float(abs(self.pairs.dot(self.one[None]) - self.pairs.available).max())


class Regression:
    """One layer's ridge regression on whitened features, in coordinates z = Lambda^(1/2) xi."""

    def __init__(self, experience: Experience, h: int) -> None:
        features, layer = experience.features, experience.whitened_layers[h]
        # Lambda = G + ridge I. One-hot fits cannot overshoot, and there a ridge of 1 would only add
        # up to 1 to the excess for each pair seen once.
        self.ridge = ridge = 1.0 if features.width > 1 else 0.01
        self.root = root = block_power(layer.gram, -0.5, ridge)
        matrix = experience.whitened.matrices[h]
        self.phi, self.inflow = layer.phi.mapped(root), layer.inflow.mapped(root)
        self.to_given = block_product(matrix, root)  # from z to xi in the given features

        # The ridge pulls phi' xi towards a constant c, and adds c pull to the fit.
        self.pull = ridge * block_product(root, layer.one[:, None])[:, 0]
        ones = layer.pairs.dot(layer.one[None])[0]
        self.reach = ones / max(abs(ones).max(), 1)  # the most constant phi' xi inside the clip

        following = features.values[h + 1].any(axis=(1, 2))
        following[layer.inflow.entries()[1]] = True
        last = h + 2 == features.shape[0]
        self.targets = following | (last or not following.any())  # where mass may go

        # What (8) may be off by: features rounded to float32, and digits that whitening costs.
        given = experience.layers[h].phi
        stretch = given._replace(values=abs(given.values)).transpose_times(abs(matrix).sum(1)[None])
        self.rounding = (
            2 * layer.misfit * (layer.misfit < 1e-6) + 1e-15 * layer.ball * stretch.max()
        )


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
