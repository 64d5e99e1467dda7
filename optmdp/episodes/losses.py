"""Deal out an adversary's losses, batch by batch."""

import numpy as np

from optmdp.adversaries import LossSequence
from optmdp.algebra.features import per_table
from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.mdp import MDP
from optmdp.mdp.base import Paths


class LossDealer:
    """Reads a loss sequence once, in order, so that it cannot depend on the learner's batches."""

    def __init__(self, mdp: MDP, sequence: LossSequence) -> None:
        self._blocks = sequence.blocks
        self._features = per_table(lambda table: sequence.features(mdp, table))
        finite = mdp.quadratures()[0]
        size = sequence.features(finite, finite.features).dimension
        self._shapes = (finite.horizon, size), (1, size)
        self._waiting: Floats = np.empty((0, 0, 0))

    def vectors(self, most: int) -> Floats:
        """theta for the next episodes: at least one, and at most `most`."""
        while not len(self._waiting):
            block = next(self._blocks, None)
            if block is None:
                raise InputError("the adversary's losses ran out: give some for every episode")
            self._waiting = np.ascontiguousarray(block, float)
            if self._waiting.shape[1:] not in self._shapes:  # the kernels do not check bounds
                found = f"the adversary gave a block of shape {self._waiting.shape}"
                raise InputError(
                    f"{found}: give vectors of shape {self._shapes[0]} for each episode"
                )
        dealt, self._waiting = self._waiting[:most], self._waiting[most:]
        return dealt

    def observe(self, paths: Paths, first: int, vectors: Floats, losses: Floats) -> None:
        """Write into `losses` (H, n) what the episodes from `first` on lose under `vectors`."""
        g = self._features(paths.table)
        _observe(g.values, g.offsets, paths.states, paths.actions, first, vectors, losses)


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
        layer = min(h, vectors.shape[1] - 1)
        for k in range(len(vectors)):
            n = np.uint64(first + k)
            s, a = np.uint64(states[h, n]), np.uint64(actions[h, n])
            block, loss = np.uint64(offsets[h, s, a]), 0.0
            for i in range(np.uint64(values.shape[3])):
                loss += values[h, s, a, i] * vectors[k, layer, block + i]
            losses[h, n] = loss
