"""The shapes that an attack takes over time, how they are first drawn, and how they are varied."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from optmdp.arrays import Floats
from optmdp.attacks.palette import Palette

_EPOCHS = 1, 2, 1.5, 3, 2.5, 1.25, 4, 6, 8, 0.5, 12, 16, 5, 32  # of the learner's, in half a wave
_TRAPS = (0.5, 0.5), (0, 0), (0, 0.5)  # how far each stage is moved to the greatest or least loss


class Rhythm(NamedTuple):
    """A learner plays `epoch` episodes at a time, from episode `start` on."""

    epoch: int
    start: int


@dataclass(frozen=True, eq=False)
class Pattern(ABC):
    """Episode k plays levels[p_k]. A p_k between two whole numbers blends their levels."""

    levels: Floats  # (n, H or 1, d)
    episodes: int

    @abstractmethod
    def positions(self) -> Floats: ...

    @abstractmethod
    def retimed(self, rng: Generator, rhythm: Rhythm) -> "Pattern": ...

    def vectors(self) -> Floats:
        return self._at(self.positions())

    def _at(self, positions: Floats) -> Floats:
        below = positions.astype(np.int64)
        vectors = self.levels[below]
        if (share := positions - below).any():
            above = self.levels[np.ceil(positions).astype(np.int64)]
            vectors += share[:, None, None] * (above - vectors)
        return vectors

    def varied(self, rng: Generator, rhythm: Rhythm, palette: Palette) -> "Pattern":
        """A neighbour: other times, or one level moved towards another valid vector."""
        if rng.random() < 0.6:
            return self.retimed(rng, rhythm)
        levels, which = self.levels.copy(), int(rng.choice(self.positions()).round())
        towards = rng.choice([palette.low, palette.high, *rng.choice(palette.vectors, 2)])
        levels[which] = _blend(levels[which], towards, rng.choice([0.1, 0.25, 0.5, 0.95, 1]))
        return replace(self, levels=levels)


@dataclass(frozen=True, eq=False)
class Wave(Pattern):
    """Level 2 until `start`, and then levels 0 and 1 in turn."""

    period: float  # of a whole cycle
    start: float
    duty: float = 0.5  # the share of a cycle at level 0
    growth: float = 1.0  # of each cycle over the last
    smooth: bool = False

    def positions(self) -> Floats:
        cycles = (np.arange(self.episodes) + 0.5 - self.start).clip(0) / self.period
        if self.growth > 1:
            cycles = np.log1p(cycles * (self.growth - 1)) / math.log(self.growth)
        wave = (1 - np.sin(2 * np.pi * cycles)) / 2 if self.smooth else cycles % 1 >= self.duty
        return np.where(cycles > 0, wave, 2.0)

    def retimed(self, rng: Generator, rhythm: Rhythm) -> "Wave":
        move, size = rng.integers(8), rng.normal()
        if move < 2:
            return replace(self, start=abs(self.start + size * self.period / 6))
        if move < 5:  # the start keeps its place within the cycle
            epochs = max(1, round(self.period / rhythm.epoch * (1 + size / 4) + np.sign(size)))
            period = epochs * rhythm.epoch if move < 4 else max(2, self.period * 1.2**size)
            start = rhythm.start + (self.start - rhythm.start) * period / self.period
            return replace(self, period=period, start=abs(start))
        if move < 7:
            return replace(self, duty=float(np.clip(self.duty + size / 15, 0.02, 0.98)))
        return replace(self, growth=max(1, self.growth) * 1.15 ** abs(size))

    def __str__(self) -> str:
        if (self.levels[0] == self.levels[1]).all() or self.start >= self.episodes:
            return str(Steps.through(self.levels, self.positions().round(), ""))
        text = f"a {'sine' if self.smooth else 'square'} wave of period {self.period:,.0f}"
        text += f", growing {self.growth:.3g}-fold," if self.growth > 1 else ""
        return f"{text} from episode {self.start:,.0f}"


@dataclass(frozen=True, eq=False)
class Steps(Pattern):
    """Position places[i] from episode times[i] on, or if `smooth`, a drift through them."""

    times: Floats  # rising from 0
    places: Floats
    smooth: bool = False
    origin: str = ""

    @classmethod
    def through(cls, levels: Floats, positions: Floats, origin: str) -> "Steps":
        changes = np.flatnonzero(np.diff(positions, prepend=-1))
        return cls(
            levels,
            len(positions),
            changes.astype(float),
            positions[changes].astype(float),
            origin=origin,
        )

    def positions(self) -> Floats:
        k = np.arange(self.episodes)
        if self.smooth:
            return np.asarray(np.interp(k, self.times, self.places))
        return self.places[self.times.searchsorted(k, side="right") - 1]

    def retimed(self, rng: Generator, rhythm: Rhythm) -> "Steps":
        times, move = self.times.copy(), rng.integers(4)
        if move == 0 or len(times) == 1:  # a new stretch, at a level of its own that can then move
            at = times.searchsorted(time := self.episodes * rng.uniform(0.01, 1))
            levels = np.concatenate([self.levels, rng.choice(self.levels, 1)])
            times, places = np.insert(times, at, time), np.insert(self.places, at, len(self.levels))
            return replace(self, levels=levels, times=times, places=places)
        moved = slice(1, None) if move == 1 else rng.integers(1, len(times))
        times[moved] *= 1.3 ** rng.normal()
        return replace(self, times=np.sort(times))

    def __str__(self) -> str:
        moves = np.diff(self._at(self.places), axis=0).any(axis=(1, 2))
        times = self.times[1:][moves]
        changes = [f"{math.ceil(time):,}" for time in times[times < self.episodes]]
        if not changes:
            return "a fixed loss"
        kind = "a drift with a turn" if self.smooth else "a switch"
        if len(changes) <= 4:
            return f"{kind} at episode {' and '.join(changes)}"
        return f"{len(changes):,} changes{self.origin and f', {self.origin}'}"


def openings(palette: Palette, episodes: int, rhythm: Rhythm, rng: Generator) -> Iterator[Pattern]:
    """An endless stream of first guesses, a few of each kind at a time, the likeliest first."""
    for turn in count():
        target = turn % len(palette.means) if turn >= len(_TRAPS) else 0
        good, bad = palette.favouring[target], palette.opposing[target]
        if turn >= len(_TRAPS) and rng.random() < 0.4:
            bad = rng.choice([*palette.favouring, *palette.own])
        yield from _waves(np.array([good, bad, bad]), episodes, rhythm, turn, rng)
        yield _trap(good, bad, palette, episodes, turn, rng)
        yield _jump(good, bad, palette, episodes, turn, rng)
        if turn >= 2:
            yield _wander(palette, episodes, rng)


def _waves(levels: Floats, K: int, rhythm: Rhythm, turn: int, rng: Generator) -> Iterator[Wave]:
    if turn < len(_EPOCHS):  # with half a lead, the leader changes just before the losses do
        half = max(1, _EPOCHS[turn] * rhythm.epoch)
        yield Wave(levels, K, 2 * half, rhythm.start + half / 2)
    if turn >= 3:  # resonances are narrow, so whole fractions of an epoch are tried often
        half = max(1, rhythm.epoch * rng.choice(_EPOCHS[:6]))
        yield Wave(levels, K, 2 * half, rhythm.start + half * rng.uniform(0.2, 0.8))
    if turn >= 2:
        half = max(1, K ** rng.uniform(0.2, 0.95))
        half = max(1, round(half / rhythm.epoch)) * rhythm.epoch if turn % 2 else half
        growth, smooth = rng.choice([1, 1, 1, 2.5]), rng.random() < 0.15
        yield Wave(levels, K, 2 * half, 2 * half * rng.random(), 0.5, growth, smooth)


def _trap(good: Floats, bad: Floats, palette: Palette, K: int, turn: int, rng: Generator) -> Steps:
    """The target looks bad, and then turns good while what was played gives little warning."""
    dearer, cheaper = _TRAPS[turn] if turn < len(_TRAPS) else rng.random(2)
    levels = [_blend(bad, palette.high, dearer), _blend(good, palette.low, cheaper)]
    return _switch(levels, K, 0.2 if turn < len(_TRAPS) else 0.6 * 30 ** -(rng.random() ** 2))


def _jump(good: Floats, bad: Floats, palette: Palette, K: int, turn: int, rng: Generator) -> Steps:
    """Faint losses turn loud, which misleads a learner that takes its unit from the past."""
    level = [palette.low, palette.high][turn // 2 % 2]
    faint = _blend([good, bad][turn % 2], level, 1 - 0.02 * 5 ** (rng.normal() * (turn > 3) / 2))
    return _switch([faint, _blend(good, palette.high, 0.03)], K, rng.uniform(0.2, 0.45))


def _wander(palette: Palette, K: int, rng: Generator) -> Steps:
    """Switches or a drift between a few vectors drawn at random."""
    pairs = rng.choice(palette.vectors, (rng.integers(1, 5), 2))
    levels = np.array([_blend(one, other, rng.choice([0, 0, 0.02, 0.5])) for one, other in pairs])
    times = np.sort(np.r_[0, K * rng.random(len(levels) - 1)])
    return Steps(levels, K, times, np.arange(len(levels), dtype=float), rng.random() < 0.3)


def _switch(levels: list[Floats], K: int, share: float) -> Steps:
    return Steps(np.array(levels), K, np.array([0, share * K]), np.arange(2.0))


def _blend(first: Floats, second: Floats, share: float) -> Floats:
    return first + max(share, 0) * (second - first)
