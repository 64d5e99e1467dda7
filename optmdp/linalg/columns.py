"""Sums over one layer for n policies and F functions at once.

A layer's features and its psi are both a list of columns that are zero outside one block, as in
`optmdp.linalg.features`. Vectors come in batches, (n, d) or (n, d, F).
"""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions


class Columns(NamedTuple):
    """A d x C matrix M whose column places[e] holds values[e] from row offsets[e] on."""

    values: Floats  # (E, k)
    offsets: Ints  # (E,)
    places: Ints  # (E,)
    dimension: int  # d
    size: int  # C

    @classmethod
    def of_pairs(cls, features: Features, layer: int) -> "Columns":
        """phi, d x SA."""
        offsets = features.offsets[layer].flatten()
        values = features.values[layer].reshape(len(offsets), -1).copy()
        return cls(values, offsets, np.arange(len(offsets)), features.dimension, len(offsets))

    @classmethod
    def of_successors(cls, features: Features, psi: Transitions, layer: int) -> "Columns":
        """psi, d x S."""
        used = layer, slice(psi.sizes[layer])
        entries = psi.mass[used].copy(), psi.offsets[used].copy(), psi.successors[used].copy()
        return cls(*entries, features.dimension, features.shape[1])

    def times(self, x: Floats) -> Floats:
        """M x: (n, C) to (n, d), or (n, C, F) to (n, d, F)."""
        product = _times if x.ndim == 2 else _times_each
        return product(self.values, self.offsets, self.places, self.dimension, x)

    def transpose_times(self, v: Floats) -> Floats:
        """M' v: (n, d) to (n, C)."""
        return _transpose_times(self.values, self.offsets, self.places, self.size, v)

    def mapped(self, matrix: Floats) -> "Columns":
        """matrix M, for a block-diagonal matrix (d, k)."""
        if matrix.shape[1] == 1:
            return self._replace(values=self.values * matrix[self.offsets])
        return self._replace(values=self.values @ matrix.T)

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """The rows, columns and values of the nonzero entries."""
        entry, within = np.nonzero(self.values)
        return self.offsets[entry] + within, self.places[entry], self.values[entry, within]

    def dense(self, columns: Ints) -> Floats:
        """Some columns written out, as rows (len(columns), d)."""
        return self.times(np.equal.outer(columns, np.arange(self.size)) * 1.0)


def block_product(matrix: Floats, vectors: Floats) -> Floats:
    """A block-diagonal matrix (d, k) times vectors (..., d, F)."""
    if matrix.shape[1] > 1:
        return matrix @ vectors
    return matrix.repeat(vectors.shape[-1], axis=1) * vectors  # NumPy is slow along a short axis


def block_power(matrix: Floats, power: float, ridge: float = 0.0) -> Floats:
    """(ridge I + M)^power for a symmetric block-diagonal M (d, k), less its negative part."""
    values, vectors = np.linalg.eigh(matrix.reshape(-1, *[matrix.shape[1]] * 2))
    powers = (values.clip(0) + ridge) ** power
    return np.asarray((vectors * powers[:, None]) @ vectors.mT).reshape(matrix.shape)


@kernel
def averaged(policies: Floats, terms: Floats) -> Floats:
    """f(s) = sum_a pi(a | s) term(s, a), (n, S, F), from (n, S, A) and (S, A, F)."""
    count, states, actions = policies.shape
    functions = np.zeros((count, states, terms.shape[2]))
    for n in range(count):
        for s in range(states):
            for a in range(actions):
                probability = policies[n, s, a]
                if probability != 0:
                    for f in range(terms.shape[2]):
                        functions[n, s, f] += probability * terms[s, a, f]
    return functions


@kernel
def add_outer(vectors: Floats, column: Floats, rows: Floats) -> None:
    """Add column (d,) times rows (n, F) to vectors (n, d, F)."""
    for n in range(len(vectors)):
        for i in range(len(column)):
            for f in range(rows.shape[1]):
                vectors[n, i, f] += column[i] * rows[n, f]


@kernel
def clipped_means(values: Floats, offsets: Ints, visits: Floats, xi: Floats) -> Floats:
    """sum_p visits(p) clip[phi(p)' xi_f], (n, F), over pairs p given as (P, k) and (P,)."""
    (count, pairs), functions = visits.shape, xi.shape[2]
    means, fits = np.zeros((count, functions)), np.empty(functions)
    for n in range(count):
        for p in range(pairs):
            weight = visits[n, p]
            if weight != 0:
                fits[:] = 0.0
                for i in range(values.shape[1]):
                    phi, row = values[p, i], np.uint64(offsets[p] + i)
                    for f in range(functions):
                        fits[f] += phi * xi[n, row, f]
                for f in range(functions):
                    means[n, f] += weight * max(min(fits[f], 1.0), -1.0)
    return means


@kernel
def _times(values: Floats, offsets: Ints, places: Ints, dimension: int, x: Floats) -> Floats:
    product = np.zeros((len(x), dimension))
    for n in range(len(x)):
        for e in range(len(values)):
            block, weight = np.uint64(offsets[e]), x[n, np.uint64(places[e])]
            if weight != 0:
                for i in range(np.uint64(values.shape[1])):
                    product[n, block + i] += weight * values[e, i]
    return product


@kernel
def _times_each(values: Floats, offsets: Ints, places: Ints, dimension: int, x: Floats) -> Floats:
    count, _, functions = x.shape
    product = np.zeros((count, dimension, functions))
    for n in range(count):
        for i in range(values.shape[1]):
            for e in range(len(values)):
                row, place, weight = np.uint64(offsets[e] + i), np.uint64(places[e]), values[e, i]
                for f in range(functions):
                    product[n, row, f] += weight * x[n, place, f]
    return product


@kernel
def _transpose_times(values: Floats, offsets: Ints, places: Ints, size: int, v: Floats) -> Floats:
    product = np.zeros((len(v), size))
    for n in range(len(v)):
        for i in range(values.shape[1]):
            for e in range(len(values)):
                product[n, np.uint64(places[e])] += values[e, i] * v[n, np.uint64(offsets[e] + i)]
    return product
