"""Deal out an adversary's losses, block by block."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from optmdp.adversaries import Adversary, LossSequence, Stored
from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.linalg.layers import layer_of, stored
from optmdp.mdp import MDP, Features
from optmdp.mdp.linear import Paths
from optmdp.mdp.loss_range import UNIT, LossRange, extremes

READ_AHEAD = 2**25  # numbers that are kept when a run's losses are read before it starts


class LossDealer:
    """Reads a loss sequence in order, so that it cannot depend on the learner's batches."""

    def __init__(
        self, mdp: MDP, adversary: Adversary, episodes: int, rng: np.random.Generator
    ) -> None:
        self._mdp, self._adversary, self._episodes, self._rng = mdp, adversary, episodes, rng
        self.sequence = adversary.losses(mdp, episodes, rng)
        finite = mdp.quadratures()[0]
        self._table = finite.features
        self.listed = self.sequence.features(finite, self._table)  # g on the first quadrature
        if self.listed.shape != self._table.shape:
            found = f"{adversary}: its loss features have shape {self.listed.shape}"
            raise InputError(f"{found}: give the table's")
        self.blocks = self._checked(self.sequence)

    def features(self, owner: MDP, table: Features) -> Features:
        """g on a table of the MDP's states, or of a quadrature's."""
        return self.listed if table is self._table else self.sequence.features(owner, table)

    def deal(self) -> Floats:
        """theta for the next episodes, (n, H, m) or (n, 1, m)."""
        return next(self.blocks)

    @cached_property
    def loss_range(self) -> LossRange:
        """That of the run, over all pairs. An infinite MDP is taken at its quadrature."""
        if self.sequence.loss_range is not None:
            return self.sequence.loss_range
        finest, blocks = self._mdp.finest, self._read_ahead()
        g = self.features(finest, finest.features)
        # With such features, as one-hot ones are, every loss is an average of 0 and theta.
        averaging = stored(g.values).min() >= 0 and stored(g.values).sum(axis=-1).max() <= 1 + 1e-12
        if averaging and all(block.min() >= 0 and block.max() <= 1 for block in blocks()):
            return UNIT
        least, greatest = np.transpose([extremes(g, block) for block in blocks()])
        return LossRange.holding(least.min(), greatest.max())

    def _read_ahead(self) -> Callable[[], Iterable[Floats]]:
        """A way to go through the run's blocks, which leaves them to be dealt.

        A user's code may have a state, so it is never asked twice: as many of its blocks as fit in
        memory are kept, and stand for all. Of an adversary that reacts, only the first can be had.
        """
        if isinstance(adversary := self._adversary, Stored):
            return lambda: self._checked(adversary.losses(self._mdp, self._episodes, self._rng))
        kept, numbers = [], 0
        for block in self.blocks:
            kept.append(block.copy())
            if (numbers := numbers + block.size) > READ_AHEAD or self.sequence.watch:
                break
        self.blocks = chain(kept, self.blocks)
        return lambda: kept

    def _checked(self, sequence: LossSequence) -> Iterator[Floats]:
        """The blocks up to episode K, in a shape that kernels can trust."""
        horizon, size, left = len(self.listed.offsets), self.listed.dimension, self._episodes
        for given in sequence.blocks:
            block = np.ascontiguousarray(given, float)
            if block.shape[1:] not in [(horizon, size), (1, size)]:
                found = f"{self._adversary} gave a block of shape {block.shape}"
                raise InputError(f"{found}: give (n, {horizon}, {size})")
            if len(block):
                yield block[:left]
            if (left := left - len(block)) <= 0:
                return
        found = f"{self._adversary}'s losses ran out after {self._episodes - left} episodes"
        raise InputError(f"{found}: give {self._episodes}")


def observe(g: Features, paths: Paths, first: int, vectors: Floats, losses: Floats) -> None:
    """Write into `losses` (H, n) what the episodes from `first` on lose under `vectors`."""
    _observe(
        stored(g.values), stored(g.offsets), paths.states, paths.actions, first, vectors, losses
    )


def with_noise(losses: Floats, loss_range: LossRange, rng: np.random.Generator) -> Floats:
    """For each loss, an end of the range at random, with that loss as the mean."""
    low, high = np.minimum(losses, loss_range.low), np.maximum(losses, loss_range.high)
    uniforms = np.ascontiguousarray(rng.random(losses.T.shape).T)
    return np.where(losses - low > uniforms * (high - low), high, low)


@kernel
def _observe(
    values: Floats,
    offsets: Ints,
    states: Ints,
    actions: Ints,
    first: int,
    vectors: Floats,
    losses: Floats,
) -> None:
    for h in range(len(states)):
        g, blocks, layer = layer_of(values, h), layer_of(offsets, h), min(h, vectors.shape[1] - 1)
        for k in range(len(vectors)):
            n = np.uint64(first + k)
            s, a = np.uint64(states[h, n]), np.uint64(actions[h, n])
            block, loss = np.uint64(blocks[s, a]), 0.0
            for i in range(np.uint64(values.shape[3])):
                loss += g[s, a, i] * vectors[k, layer, block + i]
            losses[h, n] = loss
