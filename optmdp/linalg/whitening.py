"""The change of coordinates that takes the features' units away."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, in_single_precision
from optmdp.linalg.distributions import rough_design
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.features import Features

RESOLUTION = 1e-10  # a direction this much thinner than the widest is rounding
SINGLE_RESOLUTION = 1.2e-7  # the same for numbers in single precision, of all directions together
ROUGHNESS = 1.2  # how far above its optimum the design's largest leverage may stay


class JohnPosition(NamedTuple):
    matrix: Floats  # T, (d, d)
    rank: int  # the points' images are 0 from this coordinate on
    rounding: float  # or at least no larger than this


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
        return FeatureMap(john_position(states.values[states.available]).matrix[None])
    matrices: list[Floats] = []
    for h, (values, available) in enumerate(zip(states.values, states.available, strict=True)):
        alike = h > 0 and np.array_equal(values, states.values[h - 1])
        matrices.append(matrices[-1] if alike else john_position(values[available]).matrix)
    return FeatureMap(np.array(matrices))


def john_position(points: Floats) -> JohnPosition:
    """T (d, d) that puts the points (N, d) roughly into John's position.

    Their optimal design then has the second moment I / r, with r their rank. So a linear function
    that is at most 1 on all of them has |theta|^2 <= r, as Definition 2 asks. The image is the same
    whatever invertible map the points went through before. Directions that they lack are kept,
    in the last coordinates, for later points.
    """
    count, dimension = points.shape
    units = abs(points).max(axis=0)
    if not units.any():
        return JohnPosition(np.eye(dimension), 0, 0.0)
    units[units == 0] = 1
    _, singular, right = np.linalg.svd(np.linalg.qr(points / units, mode="r"))
    rounding = RESOLUTION * singular[0]
    if in_single_precision(points):
        rounding = SINGLE_RESOLUTION * np.linalg.norm(singular)
    rank = int(np.count_nonzero(singular > rounding))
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

    design = rough_design(leverages, count, rank, ROUGHNESS, steps=30)
    lacking = right[rank:].T / units[:, None] / dimension**0.5
    spanned = matrix @ root(design) / leverages(design).max() ** 0.5
    return JohnPosition(np.hstack([spanned, lacking]), rank, float(rounding) / dimension**0.5)
