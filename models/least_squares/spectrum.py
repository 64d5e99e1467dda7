"""Least squares in a ball, in the eigenbasis of the Gram matrix, for columns in any units."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.errors import InputError

_NOISE = 1e-15  # times the dimension: what rounding leaves of a zero, once columns have length 1


class Spectrum(NamedTuple):
    """A Gram matrix G in its eigenbasis. Vectors come in batches of columns, (n, d, F)."""

    values: Floats  # (d,)
    basis: Floats | None  # (d, d), or None where G is diagonal

    @classmethod
    def of(cls, gram: Floats) -> "Spectrum":
        """From G, (d, d), or its diagonal, (d, 1)."""
        if gram.shape[1] == 1:
            return cls(gram[:, 0].clip(0), None)
        if _comparable(np.sqrt(abs(gram.diagonal()))):
            values, basis = np.linalg.eigh(gram)
            return cls(np.where(values > _NOISE * len(gram) * values.max(), values, 0.0), basis)
        _, singular, basis = graded_svd(root_of(gram)[0])
        return cls(singular**2, basis)

    def rotate(self, vectors: Floats) -> Floats:
        return vectors if self.basis is None else self.basis.T @ vectors

    def restore(self, vectors: Floats) -> Floats:
        return vectors if self.basis is None else self.basis @ vectors

    def minimise(self, moments: Floats, radius: float) -> Floats:
        """The shortest xi of the ball that minimises xi' G xi - 2 b' xi."""
        return self.restore(in_ball(self.values, self.rotate(moments), radius)[0])

    def excess(self, xi: Floats, moments: Floats, radius: float) -> Floats:
        """How far xi' G xi - 2 b' xi lies above its minimum over the ball, (n, F)."""
        b = self.rotate(moments)
        return _above_dual(
            self.values, b, in_ball(self.values, b, radius)[1], self.rotate(xi), radius
        )


def root_of(gram: Floats, moments: Floats | None = None) -> tuple[Floats, Floats]:
    """Features (k, d) and targets (n, k) that have this Gram matrix and these moments (n, d).

    An eigenvalue that rounding has hidden is restored if the moments show that it is there.
    """
    lengths = np.sqrt(abs(gram.diagonal()))
    units = np.where(lengths > 0, lengths, 1)
    scaled = gram / np.outer(units, units)
    values, vectors = np.linalg.eigh(scaled)
    if values[0] < -1e-6 or abs(scaled - scaled.T).max() > 1e-6:
        raise InputError("gram must be symmetric and positive semidefinite: give sum phi phi'")
    parts = (np.zeros((1, len(gram))) if moments is None else moments / units) @ vectors
    shares = (abs(parts) / abs(parts).max(axis=1, keepdims=True).clip(1e-300)).max(axis=0)
    noise = _NOISE * len(gram)
    if (shares[values <= noise] > 1e-3).any():
        raise InputError("the moments leave the span of gram: take both from the same data")
    kept = (values > noise) | (shares > 1e3 * noise)
    roots = np.sqrt(values[kept].clip(noise))
    return (vectors[:, kept] * roots).T * lengths, parts[:, kept] / roots


def nearly_singular(gram: Floats) -> bool:
    """Whether some columns are dependent to five digits or more, in any units."""
    lengths = np.sqrt(abs(gram.diagonal()))
    scaled = (gram / np.outer(lengths, lengths).clip(1e-300))[lengths > 0][:, lengths > 0]
    return bool(np.linalg.eigvalsh(scaled).min(initial=1) < 1e-10)


def graded_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """U (k, d), s (d,) and V (d, d) with matrix = U s V'. Rounding noise becomes s = 0.

    Each column's error is relative to its own length, so a short one is not lost beside a long one.
    """
    dimension, lengths = matrix.shape[1], np.linalg.norm(matrix, axis=0)
    left, singular, right = np.linalg.svd(matrix / np.where(lengths > 0, lengths, 1), False)
    rank = np.count_nonzero(singular > _NOISE * dimension)
    square = np.zeros((dimension, dimension))
    square[:rank] = singular[:rank, None] * right[:rank] * lengths
    if _comparable(lengths):
        turn, singular, right = np.linalg.svd(square)
        right = right.T
    else:  # Jacobi's method, with pivoting on rows and columns
        from scipy.linalg.lapack import dgejsv

        singular, turn, right, (above, below, *_), _, _ = dgejsv(square, joba=2, jobr=0, jobp=0)
        singular *= above / below
    kept = np.arange(dimension) < rank
    return left[:, :rank] @ turn[:rank] * kept, singular * kept, right


def _comparable(lengths: Floats) -> bool:
    return bool(lengths.max() <= 100 * lengths.min(where=lengths > 0, initial=np.inf))


@kernel
def in_ball(values: Floats, b: Floats, radius: float) -> tuple[Floats, Floats]:
    """xi = b / (values + shift) and the shifts (n, F): the least that put each xi in the ball.

    Newton's method on 1 / |xi| - 1 / radius, which is concave in the shift, rises to its root.
    """
    count, dimension, functions = b.shape
    xi, shifts, squares = np.empty(b.shape), np.zeros((count, functions)), np.empty(functions)
    for n in range(count):
        squares[:] = 0.0
        for i in range(dimension):
            inverse = 1 / values[i] if values[i] > 0 else 0.0
            for f in range(functions):
                xi[n, i, f] = entry = b[n, i, f] * inverse
                squares[f] += entry * entry
        for f in range(functions):
            shift, square = 0.0, squares[f]
            for _ in range(200):
                if square <= radius * radius * (1 + 1e-15):
                    break
                slope = 0.0
                for i in range(dimension):
                    if values[i] > 0:
                        slope += xi[n, i, f] ** 2 / (values[i] + shift)
                shift += (np.sqrt(square) / radius - 1) * square / slope
                square = 0.0
                for i in range(dimension):
                    if values[i] > 0:
                        xi[n, i, f] = b[n, i, f] / (values[i] + shift)
                        square += xi[n, i, f] ** 2
            shifts[n, f] = shift
    return xi, shifts


@kernel
def _above_dual(values: Floats, b: Floats, shifts: Floats, xi: Floats, radius: float) -> Floats:
    """|(G + shift) xi - b|^2 under (G + shift)^-1, plus shift (radius^2 - |xi|^2).

    That is the objective less the dual's value, so a wrong shift can only make it too large.
    """
    count, dimension, functions = b.shape
    rise = shifts * radius**2
    for n in range(count):
        for i in range(dimension):
            for f in range(functions):
                x, curvature = xi[n, i, f], values[i] + shifts[n, f]
                slope = curvature * x - b[n, i, f] * (values[i] > 0)
                rise[n, f] += slope**2 / max(curvature, 1e-300) - shifts[n, f] * x**2
    return rise
