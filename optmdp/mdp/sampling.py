"""Simulate a batch of episodes from a policy table, without forming P."""

from typing import TypeAlias

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features
from optmdp.linalg.layers import layer_of
from optmdp.linalg.transitions import Transitions

_Chain: TypeAlias = tuple[Floats, Ints, Floats, Ints, Ints, int]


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
        values, blocks, *_ = factors.stored
        # Short rows all take as many halvings as the longest, since a loop whose length varies
        # from step to step costs the processor more than the halvings that it saves.
        longest = int(np.diff(first_entry[:, block_starts]).max(initial=1))
        halvings = (longest - 1).bit_length() if longest <= 8 else 0
        self._chain = values, blocks, cumulative, first_entry, successors, halvings
        self._starts = np.flatnonzero(start)
        self._start_levels = start[self._starts].cumsum()[:-1] / start.sum()

    def __call__(self, tables: Floats, choices: Ints, uniforms: Floats) -> tuple[Ints, Ints]:
        """States and actions, (H, n) each. Episode i follows tables[choices[i]].

        Each episode spends its own (H, 2) uniforms, so what it meets depends on no other episode.
        """
        return _simulate(self._chain, self.begin(uniforms[:, 0, 0]), tables, choices, uniforms)

    def begin(self, uniforms: Floats) -> Ints:
        """The first states of n episodes."""
        return np.asarray(self._starts[self._start_levels.searchsorted(uniforms, side="right")])

    def move(self, layer: int, states: Ints, actions: Ints, uniforms: Floats) -> Ints:
        """The states that follow, in layer + 1."""
        following = np.empty(len(states), np.int64)
        _move(self._chain, layer, states, actions, np.ascontiguousarray(uniforms), following)
        return following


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
    chain: _Chain, first: Ints, tables: Floats, choices: Ints, uniforms: Floats
) -> tuple[Ints, Ints]:
    _, horizon, _, action_count = tables.shape
    count = len(choices)
    states, actions = np.empty((horizon, count), np.int64), np.empty((horizon, count), np.int64)
    levels, states[0] = np.empty(count), first
    for h in range(horizon):
        for n in range(count):
            policy, s, a, below = np.uint64(choices[n]), np.uint64(states[h, n]), 0, 0.0
            level, levels[n] = uniforms[n, h, 1], uniforms[n, min(h + 1, horizon - 1), 0]
            for candidate in range(action_count):
                # The last action of positive probability to start below the level.
                probability = tables[policy, h, s, candidate]
                a = candidate if (probability > 0) & (below <= level) else a
                below += probability
            actions[h, n] = a
        if h < horizon - 1:
            _move(chain, h, states[h], actions[h], levels, states[h + 1])
    return states, actions


@kernel
def _move(
    chain: _Chain, h: int, states: Ints, actions: Ints, levels: Floats, following: Ints
) -> None:
    features, blocks, cumulative, first_entry, successors, halvings = chain
    phi, offsets = layer_of(features, h), layer_of(blocks, h)
    width = phi.shape[2]
    t = min(h, len(cumulative) - 1)  # a repeated layer is stored once
    for n in range(len(states)):
        s, a = np.uint64(states[n]), np.uint64(actions[n])
        block = offsets[s, a]
        low, high = first_entry[t, block], first_entry[t, block + width] - 1
        left = halvings
        while (left > 0) | (low < high):
            middle, below = (low + high) >> 1, 0.0
            for i in range(width):
                below += phi[s, a, i] * cumulative[t, np.uint64(middle), i]
            past, left = (below <= levels[n]) & (low < high), left - 1
            low, high = (middle + 1 if past else low), (high if past else middle)
        following[n] = successors[t, low]
