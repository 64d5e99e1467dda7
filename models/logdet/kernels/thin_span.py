"""The span of points that are nearly dependent, and whether their rank can be told at all."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Bools, Floats, Ints

_EXACTLY_ZERO = 1e-26  # the error of `_combine`: a thinner direction is an exact dependence
_REACH = 1e-15  # the thinnest direction that the SVD can propose


class Findings(NamedTuple):
    """The fields of `Span` that depend on the rank."""

    ranks: Ints
    basis: Floats
    log_volumes: Floats
    thinnest: Floats
    doubts: Floats


def examine(
    points: NDArray[Any], available: Bools, lifted: bool, resolution: float, rounding: float | None
) -> Findings:
    """The span of points (n, A, d), accurate however nearly they are dependent.

    Any exact combination of the coordinates stays in their span. So the SVD only proposes
    combinations, and they are formed without rounding error.

    `rounding` is the thickest direction that the points' precision explains, or None if the user
    chose the resolution. A direction that is left out is in doubt if it is thicker than that, or
    if it continues a run of ever thinner directions, as a polynomial's next power does.
    """
    rows, remainders = _coordinates(points, available, lifted)
    units = np.ldexp(1.0, np.frexp(abs(rows).max(axis=-1, keepdims=True))[1])
    left = np.linalg.svd(rows / units, full_matrices=False).U
    basis, triangle = np.linalg.qr(_combine(left.mT, rows / units, remainders / units).mT)
    lengths = abs(np.diagonal(triangle, axis1=1, axis2=2))
    root = np.sqrt(available.sum(axis=1, keepdims=True))
    thickness = lengths / root

    ranks = (thickness > resolution).sum(axis=1)
    if rounding is not None:  # one giant point makes every other direction look thin
        evenly = (np.linalg.svd(_evened(rows), compute_uv=False) / root > resolution).sum(axis=1)
        ranks = np.maximum(ranks, np.minimum(evenly, (thickness > _REACH).sum(axis=1)))
    kept = np.arange(lengths.shape[1]) < ranks[:, None]
    thinnest = thickness.min(axis=1, where=kept, initial=np.inf)
    doubts = np.zeros(len(rows))
    if rounding is not None:
        dropped = thickness.max(axis=1, where=~kept, initial=0.0)
        suspect = (dropped > rounding) | (thinnest**2 <= 10 * dropped)
        doubtful = (evenly > ranks) | (suspect & (dropped > _EXACTLY_ZERO))
        doubts[doubtful] = np.maximum(dropped, _EXACTLY_ZERO)[doubtful]

    log_volumes = np.log(lengths, where=kept, out=0 * lengths).sum(axis=1)
    log_volumes += _log_stretch(units * rows.any(axis=-1, keepdims=True), left, kept)
    basis = basis.mT * kept[..., None] * available[:, None]
    return Findings(ranks, basis, 2 * log_volumes, thinnest, doubts)


def _coordinates(points: NDArray[Any], available: Bools, lifted: bool) -> tuple[Floats, Floats]:
    """One row a coordinate, (n, d, A), and what a double cannot hold of a large integer."""
    z = (
        np.pad(points, [(0, 0), (0, 0), (0, int(lifted))], constant_values=1).mT
        * available[:, None]
    )
    remainders = np.zeros(z.shape)
    if z.dtype.kind in "iu" and z.itemsize == 8:
        remainders += np.where(abs(z) > 2**53, z % 2**11, 0)
        z = z - remainders.astype(z.dtype)
    return z.astype(float), remainders


def _combine(weights: Floats, rows: Floats, remainders: Floats) -> Floats:
    """weights @ (rows + remainders), in slices of 20 bits whose products have no rounding error."""
    (u, u2, u3), (z, z2, z3) = _slices(weights), _slices(rows)
    return u @ z + u @ z2 + u2 @ z + (u @ z3 + u2 @ (z2 + z3) + u3 @ rows + weights @ remainders)


def _slices(values: Floats) -> tuple[Floats, Floats, Floats]:
    first = np.round(values * 2.0**20) / 2.0**20
    second = np.round((values - first) * 2.0**40) / 2.0**40
    return first, second, values - first - second


def _evened(rows: Floats) -> Floats:
    """The points, each scaled to between 1e-3 and 1 of a typical one. That changes no rank."""
    ordered = -np.sort(-abs(rows), axis=-1)
    middle = np.count_nonzero(rows, axis=-1, keepdims=True) // 2
    typical = np.take_along_axis(ordered, middle, axis=-1)
    sizes = (abs(rows) / np.where(typical > 0, typical, 1)).max(axis=1, keepdims=True)
    zero = (sizes == 0) | ((sizes > 1e-18) & (sizes < 1e-14))  # as centring leaves of the mean
    even = rows * (sizes.clip(1e-3, 1) / np.where(zero, np.inf, sizes))
    return np.asarray(even / abs(even).max(axis=-1, keepdims=True).clip(1e-300))


def _log_stretch(units: Floats, left: Floats, kept: Bools) -> Floats:
    """The log-volume that the coordinates' units (n, d, 1) give the kept columns of `left`."""
    largest_first = np.argsort(-units, axis=1)  # which keeps Householder's method accurate
    triangle = np.linalg.qr(np.take_along_axis(units * left, largest_first, axis=1), mode="r")
    sides = abs(np.diagonal(triangle, axis1=1, axis2=2)).clip(1e-300)
    real = units[..., 0] > 0
    whole = np.log(units[..., 0], where=real, out=np.zeros(real.shape)).sum(axis=1)
    full = kept.sum(axis=1) == real.sum(axis=1)
    return np.asarray(np.where(full, whole, (np.log(sides) * kept).sum(axis=1)))
