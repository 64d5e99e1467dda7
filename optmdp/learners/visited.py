"""A bounded table of visited states, for MDPs with too many to list."""

import numpy as np

from optmdp.arrays import Bools, Ints
from optmdp.learners.base import Task
from optmdp.mdp import Features

MEMORY = 4096  # states a layer


class VisitedStates:
    """The first `memory` distinct states of each layer. A later one stands as its nearest.

    As in Section 3.2, a state is its action features, and close ones are merged. Only the next
    state in a least-squares backup is rounded in this way: Lambda_h and the loss estimates use
    true features. Layers with fewer states are padded with one that nothing leads to.
    """

    def __init__(self, task: Task, memory: int) -> None:
        self._memory = memory
        self._rows: list[dict[bytes, int]] = [{} for _ in range(task.horizon)]
        self.table = Features.of(np.zeros((task.horizon, 1, task.actions, task.dimension)))

    def locate(self, states: Features) -> Ints:
        """The row of the table, (H, n), for each of the states (H, n, A). Adds what fits."""
        values = states.dense()
        rows, new = np.full(states.shape[:2], -1), np.zeros(states.shape[:2], bool)
        for h, known in enumerate(self._rows):
            if len(known) == self._memory:
                continue
            for i, (phi, available) in enumerate(zip(values[h], states.available[h], strict=True)):
                key = phi.tobytes() + available.tobytes()
                if key not in known and len(known) < self._memory:
                    known[key], new[h, i] = len(known), True
                rows[h, i] = known.get(key, -1)
        if new.any():
            self._extend(states, rows, new)
        for h in np.flatnonzero((rows < 0).any(axis=1)).tolist():
            kept = self.table.values[h].reshape(self._memory, -1)
            lost = values[h, rows[h] < 0].reshape(-1, kept.shape[1])
            closeness = lost @ kept.T
            closeness -= np.vecdot(kept, kept) / 2
            rows[h, rows[h] < 0] = closeness.argmax(axis=1)
        return rows

    def _extend(self, states: Features, rows: Ints, new: Bools) -> None:
        padding = [(0, 0), (0, max(map(len, self._rows)) - self.table.shape[1]), (0, 0)]
        values = np.pad(self.table.values, [*padding, (0, 0)])
        available = np.pad(self.table.available, padding, constant_values=True)
        place = np.nonzero(new)[0], rows[new]
        values[place], available[place] = states.dense()[new], states.available[new]
        self.table = Features.of(values, available)
