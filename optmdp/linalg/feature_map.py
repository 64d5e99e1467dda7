"""Changes of the features' coordinates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.linalg.features import Features

_ALL_LAYERS = slice(None)


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """phi is lifted, and becomes T_h' phi. Lifting adds a last coordinate of value `constant`.

    T is invertible, and stored as in `optmdp.linalg.matrices`: (L, d, d), or (L, d, 1) if it is
    diagonal. L is H, or 1 where one matrix serves all layers. A constant of 0 is not added.

    Two optional parts keep a wild value from distorting the rest:

    - With `limits` (2, d), lifting also gives each column with finite limits a second one, to which
      any value beyond them is moved. A function that was linear stays so.
    - With a `centre` instead, an image further than `radius` from it is pulled in to that distance.
    """

    matrices: Floats
    constant: float = 0.0
    limits: Floats | None = None
    centre: Floats | None = None
    radius: float = np.inf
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
        matrix = self.matrices[layer if len(self.matrices) > 1 else 0]
        if self.centre is None:
            return self.linear_part(features, matrix)
        return _at_state(features, self.constant, matrix, self.centre, self.radius)

    @property
    def dimension(self) -> int:
        """Of the image."""
        return len(self.matrices[0])

    @property
    def raw_dimension(self) -> int:
        return self.dimension - bool(self.constant) - len(self._doubled)

    @cached_property
    def _doubled(self) -> Ints:
        """The columns that have a second one."""
        return np.flatnonzero([] if self.limits is None else np.isfinite(self.limits[0]))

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
        lifted, size = FeatureMap(self.inverse)(image, layers), self.raw_dimension
        if size == self.dimension:
            return lifted
        values = lifted.dense()[..., :size].copy()
        values[..., self._doubled] += lifted.dense()[..., size : size + len(self._doubled)]
        return Features.of(values, lifted.available)

    def carry(self, vectors: Floats) -> Floats:
        """For vectors (..., H, d), those that give the same phi' v on the image."""
        inverse, vectors = self.inverse, np.concatenate([vectors, vectors[..., self._doubled]], -1)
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
        only_rescales = states.dimension == self.dimension and self.centre is None
        if only_rescales and matrices.shape[2] == states.width == 1:
            diagonals = np.broadcast_to(matrices[..., 0], (len(states.offsets), states.dimension))
            return replace(states, values=states.dot(diagonals.copy())[..., None])
        points = states.dense().reshape(len(states.offsets), -1, states.dimension)
        image = self.linear_part(points, matrices)
        if self.centre is not None:
            _pull_in(image.reshape(-1, len(self.centre)), self.centre, self.radius)
        return Features.of(image.reshape(*states.shape, -1), states.available)

    def lifted(self, points: Floats) -> Floats:
        """For points (..., d)."""
        if self.limits is not None:
            wild = (points < self.limits[0]) | (points > self.limits[1])
            points = np.concatenate([points * ~wild, (points * wild)[..., self._doubled]], -1)
        if not self.constant:
            return points
        lifted = np.empty((*points.shape[:-1], self.dimension))
        lifted[..., :-1], lifted[..., -1] = points, self.constant
        return lifted

    def linear_part(self, points: Floats, matrices: Floats) -> Floats:
        """T' times the lifted points (..., n, d), with the `matrices` of their layers."""
        points = self.lifted(points)
        return points * matrices.mT if matrices.shape[-1] == 1 else points @ matrices


@kernel
def _at_state(
    features: Floats, constant: float, matrix: Floats, centre: Floats, radius: float
) -> Floats:
    """The map in one call, as an agent needs it for each action that it takes."""
    image = np.zeros((len(features), len(matrix)))
    for a in range(len(features)):
        for i in range(len(matrix)):
            value = features[a, i] if i < features.shape[1] else constant
            if matrix.shape[1] == 1:
                image[a, i] = value * matrix[i, 0]
                continue
            for j in range(len(matrix)):
                image[a, j] += value * matrix[i, j]
    _pull_in(image, centre, radius)
    return image


@kernel
def _pull_in(points: Floats, centre: Floats, radius: float) -> None:
    for point in points:
        distance = 0.0
        for i in range(len(centre)):
            distance += (point[i] - centre[i]) ** 2
        if distance > radius**2:
            for i in range(len(centre)):
                point[i] = centre[i] + (point[i] - centre[i]) * radius / np.sqrt(distance)
