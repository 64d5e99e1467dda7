"""Linear changes of the features' coordinates, and the one that takes their units away."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from optmdp.arrays import Floats, in_single_precision
from optmdp.errors import InputError
from optmdp.linalg.distributions import rough_design
from optmdp.linalg.features import Features

RESOLUTION = 1e-10  # a direction this much thinner than the widest is rounding
SINGLE_RESOLUTION = 1.2e-7  # the same for numbers in single precision, of all directions together
ROUGHNESS = 1.2  # how far above its optimum the design's largest leverage may stay

_ALL_LAYERS = slice(None)


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """phi gains a last coordinate of value `constant`, if that is not 0, and becomes T_h' phi.

    T is invertible, and stored as in `optmdp.linalg.matrices`: (L, d, d), or (L, d, 1) if it is
    diagonal. L is H, or 1 where one matrix serves all layers.
    """

    matrices: Floats
    constant: float = 0.0
    _images: WeakKeyDictionary[Features, Features] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False
    )

    def __call__(self, states: Features, layers: slice = _ALL_LAYERS) -> Features:
        """The image of a table (L, n, A) that holds these layers. One table has one image."""
        if layers != _ALL_LAYERS:
            return self._image(states, layers)
        if states not in self._images:
            self._images[states] = self._image(states, layers)
        return self._images[states]

    def at_state(self, layer: int, features: Floats) -> Floats:
        """The image of one state's features (A, d), whose size is not checked."""
        return self._mapped(features, self.matrices[layer if len(self.matrices) > 1 else 0])

    @property
    def dimension(self) -> int:
        """Of the image."""
        return len(self.matrices[0])

    @property
    def raw_dimension(self) -> int:
        return self.dimension - bool(self.constant)

    @property
    def inverse(self) -> Floats:
        """T^-1, stored like T."""
        diagonal = self.matrices.shape[2] == 1
        return 1 / self.matrices if diagonal else np.asarray(np.linalg.inv(self.matrices), float)

    def undo(self, image: Features, layers: slice = _ALL_LAYERS) -> Features:
        """The table of which this is the image: that very table, if it was mapped here."""
        for states, mapped in self._images.items():
            if mapped is image:
                return states
        states = FeatureMap(self.inverse)(image, layers)
        return Features.of(states.dense()[..., :-1], states.available) if self.constant else states

    def carry(self, vectors: Floats) -> Floats:
        """For vectors (..., H, d), those that give the same phi' v on the image."""
        inverse = self.inverse
        vectors = np.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, int(bool(self.constant)))])
        if inverse.shape[2] == 1:
            return inverse[..., 0] * vectors
        return np.asarray(np.matvec(inverse, vectors))

    def times(self, factor: float) -> "FeatureMap":
        return FeatureMap(factor * self.matrices, self.constant)

    def with_constant(self) -> "FeatureMap":
        """This map with a constant coordinate, which keeps norms of at most 1 so."""
        diagonal = self.matrices.shape[2] == 1
        matrices = np.pad(self.matrices, [(0, 0), (0, 1), (0, int(not diagonal))])
        matrices[:, -1, -1] = 1
        return FeatureMap(matrices * 0.5**0.5, constant=1.0)

    def _image(self, states: Features, layers: slice) -> Features:
        matrices = self.matrices[layers] if len(self.matrices) > 1 else self.matrices
        if not len(matrices) or states.dimension != self.raw_dimension:
            found = f"features of d = {states.dimension} met a policy for d = {self.raw_dimension}"
            raise InputError(f"{found}: give both the same d, and layers below the horizon")
        if matrices.shape[2] == states.width == 1 and not self.constant:
            diagonals = np.broadcast_to(matrices[..., 0], (len(states.offsets), states.dimension))
            return replace(states, values=states.dot(diagonals.copy())[..., None])
        points = states.dense().reshape(len(states.offsets), -1, states.dimension)
        image = self._mapped(points, matrices)
        return Features.of(image.reshape(*states.shape, -1), states.available)

    def _mapped(self, points: Floats, matrices: Floats) -> Floats:
        if self.constant:
            points = np.concatenate([points, np.full((*points.shape[:-1], 1), self.constant)], -1)
        if matrices.shape[-1] == 1:
            return points * matrices.mT
        # `dot` starts faster, which counts at one state.
        return np.asarray(points.dot(matrices) if matrices.ndim == 2 else points @ matrices)


def as_one_layer(states: Features) -> Features:
    """A table (H, S, A) as (1, H S, A), for a fit that all layers must share."""
    layers, rows = np.indices(states.shape[:2]).reshape(2, 1, -1)
    return states[layers, rows]


def whitening(states: Features, by_layer: bool) -> FeatureMap:
    """The map that puts a table's features into the unit ball, and makes them fill it.

    With `by_layer` each layer has a matrix of its own, which is the same for equal layers.
    One-hot features stay one-hot.
    """
    if states.width == 1:
        sizes = np.zeros((len(states.offsets), states.dimension))
        layers = np.arange(len(sizes))[:, None, None]
        np.maximum.at(sizes, (layers, states.offsets), abs(states.values[..., 0]))
        sizes = sizes if by_layer else sizes.max(axis=0, keepdims=True)
        return FeatureMap(1 / np.where(sizes > 0, sizes, 1)[..., None])
    if not by_layer:
        return FeatureMap(_whiten(states.values[states.available])[None])
    matrices: list[Floats] = []
    for h, (values, available) in enumerate(zip(states.values, states.available, strict=True)):
        alike = h > 0 and np.array_equal(values, states.values[h - 1])
        matrices.append(matrices[-1] if alike else _whiten(values[available]))
    return FeatureMap(np.array(matrices))


def whitening_with_constant(states: Features) -> FeatureMap:
    """The map that adds a constant coordinate, and whitens each layer's features along with it."""
    lifted = FeatureMap(np.ones((1, states.dimension + 1, 1)), constant=1.0)(states)
    return FeatureMap(whitening(lifted, by_layer=True).matrices, constant=1.0)


def _whiten(points: Floats) -> Floats:
    """T (d, d) that puts the points (N, d) roughly into John's position.

    Their optimal design then has the second moment I / r, with r their rank. So a linear function
    that is at most 1 on all of them has |theta|^2 <= r, as Definition 2 asks. The image is the same
    whatever invertible map the points went through before. Directions that they lack are kept,
    in the last coordinates, for later points.
    """
    count, dimension = points.shape
    units = abs(points).max(axis=0)
    if not units.any():
        return np.eye(dimension)
    units[units == 0] = 1
    _, singular, right = np.linalg.svd(np.linalg.qr(points / units, mode="r"))
    rounding = RESOLUTION * singular[0]
    if in_single_precision(points):
        rounding = SINGLE_RESOLUTION * np.linalg.norm(singular)
    rank = np.count_nonzero(singular > rounding)
    matrix = right[:rank].T / singular[:rank] / units[:, None]

    # Of all orthonormal bases of the span, take one that depends on the span alone.
    sketch = np.random.default_rng(0).normal(size=(count, rank))
    rotation, triangle = np.linalg.qr((points @ matrix).T @ sketch)
    matrix = matrix @ rotation * np.sign(triangle.diagonal())

    basis = points @ matrix

    def root(design: Floats) -> Floats:
        return np.asarray(np.linalg.inv(np.linalg.cholesky((basis.T * design) @ basis)).T, float)

    def leverages(design: Floats) -> Floats:
        return np.asarray(np.square(basis @ root(design)).sum(axis=1))

    design = rough_design(leverages, count, int(rank), ROUGHNESS, steps=29)
    lacking = right[rank:].T / units[:, None] / dimension**0.5
    return np.hstack([matrix @ root(design) / leverages(design).max() ** 0.5, lacking])
