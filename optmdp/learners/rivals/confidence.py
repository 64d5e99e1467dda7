"""UOB-REPS's confidence set of transitions, and the upper occupancy bound that it gives."""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Batch
from optmdp.mdp import Features


class ConfidenceSet:
    """All P with |P - Pbar| <= 2 sqrt(Pbar iota / (n - 1)) + 14 iota / (3 (n - 1)), entry by entry.

    n counts a pair's visits. Nothing limits a pair never visited, as none in the last layer is.
    The first state is taken to follow its observed frequencies. With `pool`, all layers count
    each transition.
    """

    def __init__(self, table: Features, iota: float, growth: float, pool: bool = False) -> None:
        shape = (*table.shape, table.shape[1])
        self._iota, self._growth, self._pool = iota, growth, pool
        self._counts, self._starts = np.zeros(shape), np.zeros(shape[1])
        self._due = np.ones(table.shape)  # the visits at which a pair renews the set
        self._lower, self._upper = np.zeros(shape), np.ones(shape)

    @property
    def limits(self) -> tuple[Floats, Floats, Floats]:
        """The least and the greatest P(s' | s, a), (H, S, A, S) each, and the start, (S,)."""
        return self._lower, self._upper, self._starts / self._starts.sum()

    def add_starts(self, batch: Batch) -> None:
        self._starts += np.bincount(batch.states[0], minlength=len(self._starts))

    def add_transitions(self, batch: Batch) -> None:
        layers = np.arange(len(batch.states) - 1)[:, None]
        moves = layers, batch.states[:-1], batch.actions[:-1], batch.states[1:]
        cells = np.ravel_multi_index(moves, self._counts.shape).ravel()
        new = np.bincount(cells, minlength=self._counts.size).reshape(self._counts.shape)
        self._counts[:-1] += new.sum(axis=0) if self._pool else new[:-1]
        visits = self._counts.sum(axis=-1)
        if (visits >= self._due).any():
            self._due, n = np.maximum(1, self._growth * visits), visits[..., None]
            mean = self._counts / np.maximum(1, n)
            unit = np.where(n > 0, self._iota / np.maximum(1, n - 1), 1)
            width = 2 * np.sqrt(mean * unit) + 14 * unit / 3
            self._lower, self._upper = np.maximum(mean - width, 0), np.minimum(mean + width, 1)

    def upper_occupancy(self, policy: Floats, wanted: Bools) -> Floats:
        """Comp-UOB: the largest chance of each wanted pair, (H, S, A), over the set."""
        reach = _largest_reach(*self.limits, policy, np.asarray(wanted.any(axis=-1)))
        return np.asarray(policy * reach[..., None])


@kernel
def _largest_reach(
    lower: Floats, upper: Floats, start: Floats, policy: Floats, wanted: Bools
) -> Floats:
    """For each wanted state, a backward pass in which every pair sends what it can to the best."""
    horizon, size, actions, _ = lower.shape
    reach, order = np.zeros((horizon, size)), np.empty(size, np.int64)
    value, earlier = np.empty(size), np.empty(size)
    for layer in range(horizon):
        for target in range(size):
            if not wanted[layer, target]:
                continue
            for s in range(size):
                value[s] = s == target
            for h in range(layer - 1, -1, -1):
                _sort_descending(value, order)
                for s in range(size):
                    earlier[s] = 0.0
                    for a in range(actions):
                        left, total = 1.0, 0.0
                        for t in range(size):
                            left -= lower[h, s, a, t]
                            total += lower[h, s, a, t] * value[t]
                        for y in order:
                            if left <= 0 or value[y] == 0:
                                break
                            extra = min(left, upper[h, s, a, y] - lower[h, s, a, y])
                            left, total = left - extra, total + extra * value[y]
                        earlier[s] += policy[h, s, a] * total
                value, earlier = earlier, value
            for s in range(size):
                reach[layer, target] += start[s] * value[s]
    return reach


@kernel
def _sort_descending(values: Floats, order: Ints) -> None:
    """By insertion: the rows are short, and `argsort` takes seconds to compile."""
    for i in range(len(values)):
        place = i
        while place and values[order[place - 1]] < values[i]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = i
