"""The tries whose losses may still come, and which are not worth repeating meanwhile."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.tracker.evidence import Evidence
from optmdp.learners.tracker.jumps import ROUNDING, cleared
from optmdp.learners.units.basis import Change


class Awaited:
    """Two projections on the directions that were not played lately, started afresh in turn.

    With D the longest delay, the older covers the last D to 2 D episodes. So a try whose loss was
    lost, or looked wild, is made again.
    """

    def __init__(self, task: Task, identity: Floats) -> None:
        self._task, self._identity, self._episodes = task, identity, 0
        self._older, self._newer = (task.basis.keep(identity, Change.bonus) for _ in range(2))

    def add(self, batch: Batch) -> None:
        task = self._task
        if self._episodes >= task.longest_delay:
            self._older.value, self._newer.value = self._newer.value, self._identity
            self._episodes = 0
        self._episodes += len(batch)
        looks = Evidence.of(batch.features, np.zeros(batch.losses.shape), task.shared_losses)
        for idle in self._older, self._newer:
            idle.value = cleared(idle.value, looks.blocks, looks.rows, ROUNDING)

    def without(self, bonus: Floats) -> Floats:
        """P B P: the bonus B (L, d, k), with none left in the directions that are awaited."""
        width = bonus.shape[2]
        idle, blocks = (each.reshape(-1, width, width) for each in (self._older.value, bonus))
        return np.asarray(idle @ blocks @ idle).reshape(bonus.shape)
