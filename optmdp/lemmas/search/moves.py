"""The changes that a climb tries on a block of latents: all draws of one kind and shape, stacked.

Worst cases have structure: equal rows, sparse vectors, extreme values, a flat or a spiked spectrum.
Noise alone finds that slowly in many dimensions, so most moves make some of it at once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from optmdp.arrays import Bools, Floats
from optmdp.lemmas.search.generator import Kind, Tape


class Block(NamedTuple):
    kind: Kind
    draws: list[int]  # their places among the tape's draws of this kind

    def read(self, tape: Tape) -> Floats:
        return np.array([tape[self.kind][i] for i in self.draws])

    def written(self, tape: Tape, z: Floats) -> Tape:
        draws = list(tape[self.kind])
        for i, row in zip(self.draws, z.clip(-self.kind.limit, self.kind.limit), strict=True):
            draws[i] = row
        return {**tape, self.kind: draws}


def blocks(tape: Tape) -> Iterator[Block]:
    for kind, draws in tape.items():
        by_shape = defaultdict(list)
        for i, z in enumerate(draws):
            by_shape[z.shape].append(i)
        yield from (Block(kind, places) for shape, places in by_shape.items() if 0 not in shape)


def some_entries(shape: tuple[int, ...], rng: Generator) -> Bools:
    """On each axis all indices, one, the first or last few, or a random few."""
    mask = np.ones(shape, bool)
    if len(shape) > 2 and shape[-1] == shape[-2] > 1 and rng.random() < 0.1:
        mask &= np.eye(shape[-1], dtype=bool) ^ (rng.random() < 0.5)
    for axis, length in enumerate(shape):
        if length == 1 or (way := rng.random()) < 0.45:
            continue
        index, pivot = np.arange(length), int(length * rng.random())
        if way < 0.75:
            chosen = index == pivot
        elif way < 0.9:
            chosen = index <= pivot if way < 0.825 else index >= pivot
        else:
            chosen = (rng.random(length) < rng.random()) | (index == pivot)
        mask &= chosen.reshape(-1, *[1] * (len(shape) - axis - 1))
    return mask


def _step(rng: Generator) -> float:
    return float(10 ** rng.uniform(-2, 0.7))


def _towards(z: Floats, target: Floats | float, rng: Generator) -> Floats:
    """Part of the way or nearly all, but never exactly: an exact tie has probability 0."""
    kept = rng.uniform(0.3, 1.3) if rng.random() < 0.5 else 10 ** rng.uniform(-3, -0.5)
    return target + kept * (z - target)


def _axis(z: Floats, rng: Generator) -> int:
    long = [axis for axis, length in enumerate(z.shape) if length > 1] or [0]
    return long[int(len(long) * rng.random())]


def noise(z: Floats, rng: Generator) -> Floats:
    return z + _step(rng) * rng.normal(size=z.shape)


def relative_noise(z: Floats, rng: Generator) -> Floats:
    """In proportion to each draw's size, which another move may have made tiny."""
    size = np.sqrt(np.mean(z**2, axis=tuple(range(1, z.ndim)), keepdims=True))
    return np.asarray(z + _step(rng) / 5 * size * rng.normal(size=z.shape))


def redraw(z: Floats, rng: Generator) -> Floats:
    return rng.normal(size=z.shape) * rng.uniform(1, 2)


def shift(z: Floats, rng: Generator) -> Floats:
    return z + _step(rng) * rng.normal()


def scale(z: Floats, rng: Generator) -> Floats:
    return np.asarray(z * np.exp(_step(rng) * rng.normal()))


def flip(z: Floats, rng: Generator) -> Floats:
    return -z if rng.random() < 0.5 else np.copysign(z, rng.normal())


def level(z: Floats, rng: Generator) -> Floats:
    """Towards one value: 0, an extreme, or any."""
    return _towards(z, [0.0, -5.0, 5.0, 2 * rng.normal()][rng.integers(4)], rng)


def even_out(z: Floats, rng: Generator) -> Floats:
    """Towards one size, with the signs kept."""
    return _towards(z, np.sign(z) * (abs(z).mean() if rng.random() < 0.6 else 5.0), rng)


def sharpen(z: Floats, rng: Generator) -> Floats:
    """Towards a single large entry along an axis: the rest go to 0, or to their lowest."""
    axis = _axis(z, rng)
    if rng.random() < 0.5:
        return _towards(z, np.where(abs(z) == abs(z).max(axis, keepdims=True), z, 0), rng)
    return _towards(z, np.where(z == z.max(axis, keepdims=True), 5, -5), rng)


def copy(z: Floats, rng: Generator) -> Floats:
    """Towards one row along an axis, its negative, or the mean row."""
    axis, way = _axis(z, rng), rng.random()
    row = z.take([rng.integers(z.shape[axis])], axis) if way < 0.7 else z.mean(axis, keepdims=True)
    return _towards(z, -row if way < 0.15 else row, rng)


def reorder(z: Floats, rng: Generator) -> Floats:
    axis, way = _axis(z, rng), rng.random()
    if way < 0.4:
        return np.sort(z, axis) if way < 0.2 else -np.sort(-z, axis)
    return z.take(rng.permutation(z.shape[axis]), axis)


def grade(z: Floats, rng: Generator) -> Floats:
    """Make the rows along an axis grow or shrink steadily, or alternate in sign."""
    axis, way = _axis(z, rng), rng.random()
    ramp = np.linspace(-1, 1, z.shape[axis]).reshape(-1, *[1] * (z.ndim - axis - 1))
    if way < 0.2:
        return np.asarray(abs(z) * (-1) ** ramp.argsort(axis=0))
    ramp *= _step(rng) * rng.normal()
    return np.asarray(z + ramp if way < 0.5 else z * np.exp(ramp))


def smooth(z: Floats, rng: Generator) -> Floats:
    """Towards the slowest waves along an axis, or the fastest."""
    axis = _axis(z, rng)
    waves = np.fft.rfft(z, axis=axis).swapaxes(axis, -1)
    kept = 1 + round(waves.shape[-1] ** rng.random() ** 2)
    (waves if rng.random() < 0.8 else waves[..., ::-1])[..., kept:] = 0
    return _towards(z, np.fft.irfft(waves, z.shape[axis]).swapaxes(axis, -1), rng)


def spectrum(z: Floats, rng: Generator) -> Floats:
    """Towards orthogonal, rank-one or symmetric matrices."""
    if z.ndim < 2:
        return relative_noise(z, rng)
    matrices = z if z.ndim > 2 and rng.random() < 0.8 else z.reshape(-1, z.shape[-1])
    if z.shape[-1] == matrices.shape[-2] and rng.random() < 0.25:
        return _towards(
            z, (matrices + np.sign(rng.normal()) * matrices.mT).reshape(z.shape) / 2, rng
        )
    u, values, vt = np.linalg.svd(matrices, full_matrices=False)
    rank = [1, values.shape[-1], rng.integers(values.shape[-1]) + 1][rng.integers(3)]
    flat = (u[..., :rank] @ vt[..., :rank, :]) * values[..., :rank].mean(axis=-1)[..., None, None]
    return _towards(z, flat.reshape(z.shape), rng)


Move = Callable[[Floats, Generator], Floats]
MOVES: tuple[Move, ...] = (
    *(noise, relative_noise, redraw, shift, scale, flip, level),
    *(even_out, sharpen, copy, reorder, grade, smooth, spectrum),
)
