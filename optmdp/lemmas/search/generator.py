"""A generator whose draws are read from a tape, so that changing the tape changes the case."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.lemmas.search.laws import LAWS, UNSTEERED, Law

MAX_DRAW = 10**5  # numbers in a draw that is steered


class Kind(NamedTuple):
    """Draws are counted by kind, so that a loop of another length shifts no other kind's."""

    stream: str  # the attribute of `Trial` that drew it
    method: str
    axes: int
    discrete: bool
    limit: float  # on the latents' size


Tape = Mapping[Kind, list[Floats]]  # the latents of each draw, in the order of drawing


@dataclass
class Playback:
    """One reading of a tape. What the tape lacks is drawn at random, so an empty one records.

    `samples` gives, for some kinds, the length from which a draw is left random.
    """

    tape: Tape
    samples: Mapping[Kind, int] = field(default_factory=dict)
    played: dict[Kind, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    values: list[tuple[str, Any]] = field(default_factory=list)  # each steered draw, by method
    unsteered: set[str] = field(default_factory=set)
    work: float = 0.0  # in calls of the generator

    def steer(self, stream: str, method: str, law: Law | None, drawn: Any) -> Any:
        """What the tape has in the place of `drawn`."""
        random = np.asarray(drawn)
        self.work += 1 + random.size / 500
        if law is None or random.size > MAX_DRAW:
            self.unsteered.add(method)
            return drawn
        kind = Kind(stream, method, random.ndim, law.discrete, law.limit)
        if kind in self.samples and max(random.shape, default=0) >= self.samples[kind]:
            self.unsteered.add(f"{method} (a sample)")
            return drawn

        played, stored = self.played[kind], self.tape.get(kind, [])
        z = stored[len(played)] if len(played) < len(stored) else None
        if z is None:
            z, value = _latent(law, random), random.copy()
        else:
            if z.shape != random.shape:  # an earlier draw set its size: keep what overlaps
                overlap = tuple(map(slice, np.minimum(z.shape, random.shape)))
                z, kept = _latent(law, random), z[overlap]
                z[overlap] = kept
            value = np.asarray(law.value(z), random.dtype)
        played.append(z)
        self.values.append((method, value))
        if not isinstance(drawn, np.ndarray):
            return type(drawn)(value)
        drawn[...] = value  # in place, for a caller who gave `out`
        return drawn


def _latent(law: Law, drawn: Any) -> Floats:
    return np.array(np.clip(law.latent(drawn), -max(law.limit, 8), max(law.limit, 8)))


class Steered(np.random.Generator):
    """Each method first makes NumPy's own draw, which checks the arguments and gives the shape."""

    def __init__(self, bits: np.random.BitGenerator, playback: Playback, stream: str) -> None:
        super().__init__(bits)
        self._plain, self._playback, self._stream = np.random.Generator(bits), playback, stream

    def spawn(self, n_children: int) -> list[np.random.Generator]:
        children = self.bit_generator.spawn(n_children)
        return [Steered(bits, self._playback, self._stream) for bits in children]

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = x.take(self._order(self._plain.permutation(x.shape[axis])), axis)
        else:
            x[:] = [x[i] for i in self._order(self._plain.permutation(len(x)))]

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        x = np.asarray(x)
        if axis is None:
            result = self.permutation(x.ravel()).reshape(x.shape)
        else:
            order = self._plain.permuted(np.indices(x.shape)[axis], axis=axis)
            order = self._order(order.swapaxes(axis, -1)).swapaxes(axis, -1)
            result = np.take_along_axis(x, order, axis)
        if out is None:
            return result
        out[...] = result
        return out

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        if replace or p is not None:
            return super().choice(a, size, replace, p, axis, shuffle)
        count = np.shape(a)[axis] if np.ndim(a) else a
        chosen = self._plain.choice(count, size, False, shuffle=shuffle)
        if count > MAX_DRAW:
            self._playback.unsteered.add("choice")
        else:
            order = np.append(chosen, np.setdiff1d(np.arange(count), chosen))
            chosen = self._order(order)[: np.size(chosen)].reshape(np.shape(chosen))
        if np.ndim(a):
            return np.take(a, chosen, axis)
        return int(chosen) if size is None else chosen

    def _order(self, drawn: Ints) -> Ints:
        """Permutations along the last axis, as the order of their latents."""
        ranks = np.linspace(-2, 2, drawn.shape[-1])
        law = Law(np.argsort, lambda order: ranks[np.argsort(order)], discrete=True)
        return np.asarray(self._playback.steer(self._stream, "permutation", law, drawn))


def _steered(method: str) -> Callable[..., Any]:
    def draw(self: Steered, *arguments: Any, **options: Any) -> Any:
        drawn = getattr(self._plain, method)(*arguments, **options)
        law = LAWS[method](*arguments, **options) if method in LAWS else None
        return self._playback.steer(self._stream, method, law, drawn)

    return draw


for _method in (*LAWS, *UNSTEERED):
    setattr(Steered, _method, _steered(_method))
