"""The tries whose losses may still come, and which are not worth repeating meanwhile."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import pooled, ridge_inverse

NO_TRY = 1e-6  # a ridge that is as nothing beside one try


class Awaited:
    """Two sums of phi phi', of this `shape` (H, d, k), which start afresh in turn.

    With D the longest delay, the older covers the last D to 2 D episodes, so a try whose loss was
    lost is made again. Where only a share of the losses arrives, D shrinks by that share. Then
    about one try of a pair comes back in each delay, however many are lost.
    """

    def __init__(self, task: Task, shape: tuple[int, ...]) -> None:
        self._task, self._played, self._arrived, self._restarted = task, 0, 0, 0
        self._older, self._newer = (task.basis.keep(np.zeros(shape), Change.gram) for _ in range(2))

    @property
    def gram(self) -> Floats:
        return self._older.value

    def add(self, batch: Batch) -> None:
        delay = self._task.longest_delay
        share = (1 + self._arrived) / (1 + max(self._played - delay, self._arrived))
        if self._played - self._restarted >= share * delay:
            self._older.value, self._newer.value = self._newer.value, np.zeros(self.gram.shape)
            self._restarted = self._played
        self._played += len(batch)
        self._arrived += len(batch.ages)
        for tries in self._older, self._newer:
            tries.value += pooled(batch.gram) if self._task.shared_losses else batch.gram

    def without(self, bonus: Floats) -> Floats:
        """P B P: the bonus B (L, d, k), projected off the directions that are awaited."""
        tries, width = self.gram[: len(bonus)], bonus.shape[2]
        if width < (block := tries.shape[2]):  # B is for a context's intercepts, which count tries
            tries = tries[:, block - 1 :: block, -1:].copy()
        idle = NO_TRY * ridge_inverse(tries, NO_TRY)
        idle, blocks = (each.reshape(-1, width, width) for each in (idle, bonus))
        return np.asarray(idle @ blocks @ idle).reshape(bonus.shape)
