"""The shapes that an attack takes over time, and how they are varied."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from optmdp.arrays import Floats
from optmdp.attacks.level import Level
from optmdp.attacks.palette import Palette


class Rhythm(NamedTuple):
    """A learner plays `epoch` episodes at a time, from episode `start` on."""

    epoch: float
    start: float

    @classmethod
    def of(cls, ends: list[int]) -> "Rhythm":
        """The usual play of a run whose plays ended at these episodes."""
        lengths = np.diff(ends, prepend=0).tolist()
        epoch, times = Counter(lengths).most_common(1)[0]
        if times * epoch < ends[-1] / 4:  # it keeps no beat
            return cls(int(np.median(np.repeat(lengths, lengths))), 0)
        return cls(epoch, ends[len(ends) - 1 - lengths[::-1].index(epoch)] % epoch)


@dataclass(frozen=True, eq=False)
class Pattern(ABC):
    """Episode k plays levels[p_k]. A p_k between two whole numbers blends their levels."""

    palette: Palette
    levels: list[Level]
    episodes: int
    retiming: ClassVar[float]  # the share of its variations that change the times

    @abstractmethod
    def positions(self) -> Floats: ...

    @abstractmethod
    def retimed(self, rng: Generator, rhythm: Rhythm) -> "Pattern": ...

    @abstractmethod
    def stretched(self, episodes: int, factor: float, delay: float) -> "Pattern":
        """For a run of `episodes`, with what happened at time t now at `factor` t + `delay`."""

    def losses(self) -> Floats:
        """(K, H, d), or (K, d) for all layers alike. The noise is the same at every call."""
        positions = self.positions()
        vectors = self._means_at(positions)
        for place, level in enumerate(self.levels):
            if level.noisy:
                when = np.flatnonzero(positions == place)
                vectors[when] = level.tossed(len(when), np.random.default_rng(place))
        return vectors[:, 0] if self.palette.shared else vectors

    def _means_at(self, positions: Floats) -> Floats:
        means, below = np.array([level.mean() for level in self.levels]), positions.astype(np.int64)
        vectors = means[below]
        if (share := positions - below).any():
            vectors += share[:, None, None] * (means[np.ceil(positions).astype(np.int64)] - vectors)
        return np.asarray(vectors)

    def varied(self, rng: Generator, rhythm: Rhythm) -> "Pattern":
        """A neighbour: other times, or one level varied."""
        if rng.random() < self.retiming:
            return self.retimed(rng, rhythm)
        levels, which = self.levels.copy(), rng.choice(self._played())
        levels[which] = levels[which].varied(rng, self.palette.targets)
        return replace(self, levels=levels)

    def _played(self) -> list[int]:
        return [int(place) for place in np.unique(self.positions().round())]

    def __str__(self) -> str:
        played = [self.levels[place] for place in self._played()]
        noisy = any(level.noisy and (level.shares % 1).any() for level in played)
        return self._shape() + (", with noise" if noisy else "")

    @abstractmethod
    def _shape(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Wave(Pattern):
    """Level 2 until `start`, and then levels 0 and 1 in turn."""

    period: float  # of a whole cycle
    start: float
    duty: float = 0.5  # the share of a cycle at level 0
    growth: float = 1.0  # of each cycle over the last
    smooth: bool = False
    retiming = 0.6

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

    def stretched(self, episodes: int, factor: float, delay: float) -> "Wave":
        start = max(0, factor * self.start + delay)
        return replace(self, episodes=episodes, period=factor * self.period, start=start)

    def _shape(self) -> str:
        if len(self._played()) < 2 or (self.levels[0].mean() == self.levels[1].mean()).all():
            return Steps.through(self.palette, self.levels, self.positions().round(), "")._shape()
        text = f"a {'sine' if self.smooth else 'square'} wave of period {self.period:,.0f}"
        text += f", growing {self.growth:.3g}-fold," if self.growth > 1 else ""
        return f"{text} from episode {self.start:,.0f}"


@dataclass(frozen=True, eq=False)
class Steps(Pattern):
    """Phase i has the position places[i], from episode times[i] on."""

    times: Floats  # rising from 0
    places: Floats
    origin: str = ""
    retiming = 0.4

    @classmethod
    def through(
        cls, palette: Palette, levels: list[Level], positions: Floats, origin: str
    ) -> "Steps":
        changes = np.flatnonzero(np.diff(positions, prepend=-1))
        times, places = changes.astype(float), positions[changes].astype(float)
        return cls(palette, levels, len(positions), times, places, origin)

    def positions(self) -> Floats:
        return self.places[self.times.searchsorted(np.arange(self.episodes), side="right") - 1]

    def retimed(self, rng: Generator, rhythm: Rhythm) -> "Steps":
        times, move = self.times.copy(), rng.integers(4)
        if move == 0 or len(times) == 1:
            return self.interrupted(rng)
        moved = slice(1, None) if move == 1 else rng.integers(1, len(times))
        times[moved] *= 1.5 ** rng.normal()
        return replace(self, times=np.sort(times))

    def interrupted(self, rng: Generator) -> "Steps":
        """Part of a phase, as short as one episode, gets a variation of that phase's level."""
        phase = rng.integers(len(self.times))
        start, stop = np.r_[self.times, self.episodes].clip(0, self.episodes)[phase : phase + 2]
        length = max(1, stop - start) ** rng.random()
        first = start + max(0, stop - start - length) * rng.random()
        place = self.places[phase]
        level = self.levels[round(place)].varied(rng, self.palette.targets)
        times = np.sort(np.r_[self.times, first, first + length])
        places = np.insert(self.places, phase + 1, [len(self.levels), place])
        return replace(self, levels=[*self.levels, level], times=times, places=places)

    def stretched(self, episodes: int, factor: float, delay: float) -> "Steps":
        times = np.r_[0, (factor * self.times[1:] + delay).clip(0)]
        return replace(self, episodes=episodes, times=times)

    def _shape(self) -> str:
        played = Steps.through(self.palette, self.levels, self.positions(), "")
        moves = np.diff(self._means_at(played.places), axis=0).any(axis=(1, 2))
        changes = played.times[1:][moves]
        if not len(changes):
            return "a fixed loss"
        if len(changes) <= 4:
            return f"a switch at episode {' and '.join(f'{k:,.0f}' for k in changes)}"
        return f"{len(changes):,} changes{self.origin and f', {self.origin}'}"
