"""Simulate a batch of episodes from a policy table, without forming P."""

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.mdp.features import Features
from optmdp.mdp.transitions import Transitions


class Sampler:
    """Draws s' by bisection on phi(s, a)' (psi(1) + ... + psi(s')), its distribution function.

    That is monotone even where phi and psi have negative entries.
    """

    def __init__(self, factors: Features, psi: Transitions, start: Floats) -> None:
        block_starts = np.arange(0, factors.dimension + 1, factors.width)
        mass, offsets, successors, sizes = psi.stored
        first_entry = np.zeros((len(mass), factors.dimension + 1), np.int64)
        for h in range(len(mass)):
            first_entry[h, block_starts] = offsets[h, : sizes[h]].searchsorted(block_starts)
        cumulative = _cumulative_by_block(mass, offsets)
        self._chain = factors.values, factors.offsets, cumulative, first_entry, successors
        self._start = np.cumsum(start)

    def __call__(self, tables: Floats, choices: Ints, uniforms: Floats) -> tuple[Ints, Ints]:
        """States and actions, (H, n) each. Episode i follows tables[choices[i]].

        Each episode spends its own (H, 2) uniforms, so what it meets depends on no other episode.
        """
        return _simulate(*self._chain, self._start, tables, choices, uniforms)


@kernel
def _cumulative_by_block(mass: Floats, offsets: Ints) -> Floats:
    cumulative = mass.copy()
    for h in range(mass.shape[0]):
        for e in range(1, mass.shape[1]):
            if offsets[h, e] == offsets[h, e - 1]:
                for i in range(mass.shape[2]):
                    cumulative[h, e, i] += cumulative[h, e - 1, i]
    return cumulative


@kernel
def _simulate(
    phi: Floats,
    offsets: Ints,
    cumulative: Floats,
    first_entry: Ints,
    successors: Ints,
    start: Floats,
    tables: Floats,
    choices: Ints,
    uniforms: Floats,
) -> tuple[Ints, Ints]:
    horizon, _, action_count, width = phi.shape
    count = len(choices)
    states, actions = np.empty((horizon, count), np.int64), np.empty((horizon, count), np.int64)
    for n in range(count):
        low, high, level = 0, len(start) - 1, uniforms[n, 0, 0] * start[-1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if start[middle] <= level else (low, middle)
        states[0, n] = low
    for h in range(horizon):
        t = min(h, len(cumulative) - 1)  # a repeated layer is stored once
        for n in range(count):
            s, a, below = states[h, n], 0, 0.0
            for candidate in range(action_count):
                # The last action of positive probability to start below the level.
                probability = tables[choices[n], h, s, candidate]
                a = candidate if (probability > 0) & (below <= uniforms[n, h, 1]) else a
                below += probability
            actions[h, n] = a
            if h == horizon - 1:
                continue
            block = offsets[h, s, a]
            low, high = first_entry[t, block], first_entry[t, block + width] - 1
            while low < high:
                middle, below = (low + high) >> 1, 0.0
                for i in range(width):
                    below += phi[h, s, a, i] * cumulative[t, middle, i]
                past = below <= uniforms[n, h + 1, 0]
                low, high = (middle + 1 if past else low), (high if past else middle)
            states[h + 1, n] = successors[t, low]
    return states, actions
