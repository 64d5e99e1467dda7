"""The first guesses of a search: waves, and a few long phases."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.random import Generator

from optmdp.arrays import Floats
from optmdp.attacks.level import Level
from optmdp.attacks.palette import Palette
from optmdp.attacks.patterns import Rhythm, Steps, Wave

_EPOCHS = 1, 2, 1.5, 3, 2.5, 1.25, 4, 6, 8, 0.5, 12, 16, 5, 32  # of the learner's, in half a wave


def waves(palette: Palette, K: int, rhythm: Rhythm, rng: Generator) -> Iterator[Wave]:
    """Endless waves between a loss that favours a target and one that does not, likeliest first."""
    for turn in count():
        target = palette.targets[turn % len(palette.means) if turn >= 3 else 0]
        good, bad = Level.of(target, 0, 1), Level.of(target, 1, 0)
        if turn >= 3 and rng.random() < 0.4:
            bad = Level.of(palette.targets[rng.integers(len(palette.targets))], 0, 1)
        wave = Wave(palette, [good, bad, bad], K, period=K, start=0)
        if turn < len(_EPOCHS):  # with half a lead, the leader changes just before the losses do
            half = max(1, _EPOCHS[turn] * rhythm.epoch)
            yield replace(wave, period=2 * half, start=rhythm.start + half / 2)
        if turn >= 3:  # resonances are narrow, so whole fractions of an epoch are tried often
            half = max(1, rhythm.epoch * rng.choice(_EPOCHS[:6]))
            yield replace(wave, period=2 * half, start=rhythm.start + half * rng.uniform(0.2, 0.8))
        if turn >= 2:
            half = max(1, K ** rng.uniform(0.2, 0.95))
            half = max(1, round(half / rhythm.epoch)) * rhythm.epoch if turn % 2 else half
            growth, smooth = rng.choice([1, 1, 1, 2.5]), rng.random() < 0.15
            start = 2 * half * rng.random()
            yield replace(wave, period=2 * half, start=start, growth=growth, smooth=smooth)


def phases(palette: Palette, K: int, rng: Generator) -> Steps:
    """Two to four long phases, in which a target policy looks bad and at last turns out best.

    This is the change of measure that proves a bandit lower bound. The last two phases differ only
    in what the target loses, which a learner that has given it up does not see. Each phase before
    them has some shares drawn anew.
    """
    target, size = palette.targets[rng.integers(len(palette.means))], (palette.layers, 2)
    while True:
        last = _shares(size, rng)
        before, turning = last.copy(), rng.random(len(last)) < rng.uniform(0.5, 1)
        last[turning, 0], before[turning, 0] = 0, np.maximum(last[turning, 0], rng.uniform(0.5, 2))
        before = before.clip(0, 1)
        if last[:, 0].sum() < last[:, 1].sum() <= before[:, 0].sum():
            break
    noisy = bool(rng.random() < 0.2)
    levels = [Level(target, before, noisy), Level(target, last, noisy)]
    if rng.random() < 0.25:
        levels[0] = levels[0].faded(rng)
    for _ in range(rng.integers(3)):
        shares = np.where(rng.random(size) < 0.5, _shares(size, rng), levels[0].shares)
        levels.insert(0, Level(target, shares, noisy))
    ends = K / 2 * 20 ** -rng.random() * np.sort(np.r_[rng.random(len(levels) - 2), 1])
    return Steps(palette, levels, K, np.r_[0, ends], np.arange(len(levels), dtype=float))


def _shares(size: tuple[int, int], rng: Generator) -> Floats:
    """Each is 0 or 1 with chance 1/4, so that losses are sparse. The layers may all be alike."""
    shares = rng.uniform(-0.5, 1.5, size).clip(0, 1)
    return shares[[0] * len(shares)] if rng.random() < 0.3 else shares
