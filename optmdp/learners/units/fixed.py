"""The units that the paper assumes: features of norm at most 1, and losses in [0, 1]."""

from dataclasses import replace

import numpy as np

from optmdp.learners.base import Batch, Task
from optmdp.learners.units.basis import Basis
from optmdp.learners.units.converter import Converter
from optmdp.mdp import Features
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.normal_form import in_unit_ball, normal_map

_RESTARTED = "the inputs outgrew their first units, so the learner started again"


class FixedUnits(Converter):
    """A fixed map, which changes nothing that is in that form already.

    Such a learner relies on its units, and cannot convert what it has learnt. So where an input
    outgrows the map, the map is made again and the learner starts afresh.
    """

    def __init__(self, problem: Task, stretch: float) -> None:
        super().__init__(problem)
        self._stretch, self._sample = stretch, problem.states or problem.sample
        self._range = problem.loss_range() if problem.loss_range else (0.0, 1.0)
        self._known = self._range if problem.loss_range else (np.inf, -np.inf)  # told, or seen
        self._low, self._width = 0.0, 1.0
        self._played = 0  # since the learner last started
        if self._sample:
            self._fit(self._sample)

    def _inward(self, batch: Batch) -> Batch | None:
        self._played += len(batch)
        low, high = _extremes(batch)
        self._known = low, high = min(low, self._known[0]), max(high, self._known[1])
        least, greatest = (low - self._low) / self._width, (high - self._low) / self._width
        losses_fit = least >= -TOLERANCE and greatest <= 1 + TOLERANCE
        if losses_fit and (self.problem.states or in_unit_ball(self._image(batch.table))):
            return self._with_observed(batch)
        if not losses_fit:  # leave as much room again on each side
            room = high - low or abs(low)
            self._range = low - room, high + room
        joined = self.problem.states or (self._sample and self._sample.followed_by(batch.table))
        self._sample = joined or batch.table
        self._fit(self._sample)
        self._played = 0
        if _RESTARTED not in self.task.notes:
            self.task.notes.append(_RESTARTED)
        return None

    def _with_observed(self, batch: Batch) -> Batch:
        if (observed := batch.observed) is batch:
            return self._shown(batch)
        if not (own := batch.ages < self._played).all():  # late losses from before a fresh start
            observed = observed[np.flatnonzero(own)]
        return replace(self._shown(batch), _observed=self._shown(observed), _ages=batch.ages[own])

    def _shown(self, batch: Batch) -> Batch:
        losses = (batch.losses - self._low) / self._width
        return Batch(self._image(batch.table), batch.states, batch.actions, losses)

    def _fit(self, sample: Features) -> None:
        change, self._low, self._width = normal_map(
            sample, self._by_layer, *self._range, self._stretch
        )
        if change and not self.problem.states:
            change = change.times(0.5)  # room for new states
        self._use(Basis(change))


def _extremes(batch: Batch) -> tuple[float, float]:
    """The least and the greatest loss that it shows. They are inf and -inf if it shows none."""
    losses = batch.losses
    if batch.observed is not batch:
        losses = np.append(losses[~np.isnan(losses)], batch.observed.losses)
    return losses.min(initial=np.inf), losses.max(initial=-np.inf)
