"""Least-squares losses that can forget, for the rivals that plan on them."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.awaited import Awaited
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import pooled, product, ridge_inverse


class LossRegression:
    """A loss of n episodes ago has the weight (1 - forget)^n. Transitions are never forgotten."""

    def __init__(self, task: Task, history: History, forget: float) -> None:
        self._task, self._history, self._forget = task, history, forget
        self.gram, self._moment = np.zeros_like(history.gram), np.zeros(history.gram.shape[:2])
        self._awaited: Awaited | None = None  # once losses are late
        task.basis.watch(self)

    @property
    def tries(self) -> Floats | None:
        """If losses may be lost, the Gram matrices of the pairs whose loss is known or awaited."""
        return self.gram + self._awaited.gram if self._awaited else None

    def add(self, played: Batch) -> None:
        if self._task.feedback == "delayed":
            self._awaited = self._awaited or Awaited(self._task, self.gram.shape)
            self._awaited.add(played)
        if not len(batch := played.observed.confirmed):
            return
        weights = np.ones(batch.losses.shape) * (1 - self._forget) ** np.arange(len(batch))[::-1]
        gram = batch.features.gram(weights) if self._forget else batch.gram
        moment, kept = batch.features.sum(weights * batch.losses), (1 - self._forget) ** len(batch)
        if self._task.shared_losses:
            gram, moment = pooled(gram), pooled(moment)
        self.gram, self._moment = kept * self.gram + gram, kept * self._moment + moment

    def convert(self, change: Change) -> None:
        self.gram, self._moment = change.gram(self.gram), change.sum(self._moment)

    def fit(self, ridge: float, level: Floats) -> tuple[Floats, Floats]:
        """theta (H, d), shrunk towards each layer's `level` (H, 1), and (ridge I + gram)^-1."""
        inverse, prior = ridge_inverse(self.gram, ridge), level * self._history.states.constant_fit
        gains = self._task.unconfirmed_gains
        moment = self._moment if gains is None else self._moment - gains
        return prior + product(inverse, moment - product(self.gram, prior)), inverse

    def play_length(self, growth: float) -> int:
        """Episodes until the data has grown by this share, or a tenth of it is forgotten."""
        length = min(growth * self._history.episodes, self._task.largest_batch)
        return max(1, int(min(length, 0.1 / self._forget) if self._forget else length))
