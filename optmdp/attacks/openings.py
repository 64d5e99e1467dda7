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
    """Endless waves, the likeliest timings first."""

    def wave(half: float, start: float) -> Wave:
        """Two targets take turns to be the only good policy, or one is good and bad in turn."""
        first, second = [*rng.permutation(len(palette.means)), -1][:2]
        good, bad = Level.of(palette.targets[first], 0, 1), Level.of(palette.targets[second], 0, 1)
        if rng.random() < 0.25:
            bad = Level.of(palette.targets[first], 1, 0)
        return Wave(palette, [good, bad, bad], K, 2 * half, start)

    for turn in count():
        if turn < len(_EPOCHS):  # with half a lead, the leader changes just before the losses do
            half = max(1, _EPOCHS[turn] * rhythm.epoch)
            yield wave(half, rhythm.start + half / 2)
        if turn >= 3:  # resonances are narrow, so whole fractions of an epoch are tried often
            half = max(1, rhythm.epoch * rng.choice(_EPOCHS[:6]))
            yield wave(half, rhythm.start + half * rng.uniform(0.2, 0.8))
        if turn >= 2:
            half = max(1, K ** rng.uniform(0.2, 0.95))
            half = max(1, round(half / rhythm.epoch)) * rhythm.epoch if turn % 2 else half
            growth, smooth = rng.choice([1, 1, 1, 2.5]), rng.random() < 0.15
            yield replace(wave(half, 2 * half * rng.random()), growth=growth, smooth=smooth)


def phases(palette: Palette, K: int, rng: Generator) -> Steps:
    """Two to four long phases, in which a target policy looks bad and at last turns out best.

    This is the change of measure that proves a bandit lower bound. The last two phases differ only
    in what the target loses, which a learner that has given it up does not see. Each phase before
    them has some shares drawn anew, and perhaps another target.
    """
    target, size = palette.targets[rng.integers(len(palette.means))], (palette.layers, 2)
    before, last = _turn(size, rng)
    noisy = bool(rng.random() < 0.2)
    bad, good = Level(target, before, noisy), Level(target, last, noisy)
    turn = K / 2 * 20 ** -rng.random()
    if rng.random() < 0.25:  # the gap is tiny, but for a spike of a few episodes
        faint, spike = bad.faded(rng), turn * rng.random()
        times = np.sort([0, spike, spike + rng.integers(1, 4), turn])
        return Steps(palette, [faint, bad, good], K, times, np.array([0.0, 1, 0, 2]))
    levels = [bad, good]
    for _ in range(rng.choice([0, 0, 1, 2])):
        shares = np.where(rng.random(size) < 0.5, _shares(size, rng), levels[0].shares)
        other = palette.targets[rng.integers(len(palette.means))]
        levels.insert(0, Level(target if rng.random() < 0.5 else other, shares, noisy))
    times = turn * np.sort([0, *rng.random(len(levels) - 2), 1])
    return Steps(palette, levels, K, times, np.arange(len(levels), dtype=float))


def _turn(size: tuple[int, int], rng: Generator) -> tuple[Floats, Floats]:
    """The shares before and after the target turns from worse than the rest to better.

    Its lead afterwards bounds what missing it costs, so a turn is kept with that chance.
    """
    while True:
        before, turning = _shares(size, rng), rng.random(size[0]) < rng.uniform(0.5, 1.5)
        after = before.copy()
        before[turning, 0], after[turning, 0] = min(1, rng.uniform(0.5, 2.5)), 0
        lag, lead = np.mean(before[:, 0] - before[:, 1]), np.mean(after[:, 1] - after[:, 0])
        if lag >= 0 and rng.random() < lead:
            return before, after


def _shares(size: tuple[int, int], rng: Generator) -> Floats:
    """Each is 0 or 1 with chance 1/6, so that losses are sparse. The layers may all be alike."""
    shares = rng.uniform(-0.25, 1.25, size).clip(0, 1)
    return shares[[0] * len(shares)] if rng.random() < 0.4 else shares
