"""Units that come from the data, as the built-in learners take them."""

from collections.abc import Callable

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.units.basis import Basis
from optmdp.learners.units.converter import Converter
from optmdp.learners.units.features import FeatureUnits
from optmdp.learners.units.losses import LossUnits
from optmdp.learners.units.tables import spans_constant, table_map
from optmdp.linalg.matrices import pooled
from optmdp.linalg.whitening import as_one_layer


class NaturalUnits(Converter):
    """Features are whitened, and losses are in units of their own range.

    A layer's level is taken off its losses, which leaves them linear only if the constant 1 is. So
    features gain a constant coordinate, unless they are known to span it.

    An episode with a wild loss or feature is shown clipped, which bounds its harm to a sum of
    estimates. Least squares would keep that error for ever, on what may be a pair's only sample. So
    it joins `Batch.confirmed` only once others like it have shown that it was not wild.
    """

    def __init__(self, problem: Task) -> None:
        super().__init__(problem)
        self._features: FeatureUnits | None = None
        levelled = True
        if problem.states:
            states = problem.states[:1] if problem.shared_transitions else problem.states
            change, levelled = table_map(states, self._by_layer)
            self._use(Basis(change))
        else:
            spanned = problem.sample is not None and spans_constant(as_one_layer(problem.sample))
            self._features = FeatureUnits(problem.dimension, float(not spanned), problem.sample)
            self._use(self._features.basis)
        self._losses = LossUnits(problem.horizon, problem.shared_losses, levelled)
        self._waiting: Batch | None = None  # the episodes that are not confirmed yet
        self._own = np.empty(0, bool)  # whether the learner chose each of them, and not a log
        self._episodes, self.task.scale = 0, self._losses.scale

    def _inward(self, batch: Batch) -> Batch:
        self._episodes += len(batch)
        unusual = self._losses.meet(batch.losses, self._episodes)
        if self._features:
            unusual |= self._features.meet(batch.action_features)
        if not unusual:
            return self._shown(batch, self._losses.exact)

        episodes = batch if self._waiting is None else self._waiting.followed_by(batch)
        admitted = self._losses.admits(episodes.losses)
        if self._features:
            self._features.cover(episodes.action_features, self._episodes)
            admitted &= self._features.admits(episodes.features)
        numbers = np.arange(self._episodes - len(batch), self._episodes)
        self._own = np.append(self._own, numbers >= self.problem.logged)[~admitted]
        self._waiting = episodes[np.flatnonzero(~admitted)] if len(self._own) else None
        self.task.unconfirmed_gains = self._unconfirmed_gains()
        confirmed = episodes[np.flatnonzero(admitted)] if len(self._own) else episodes
        return self._shown(batch, self._losses.clipped, self._shown(confirmed, self._losses.exact))

    def _unconfirmed_gains(self) -> Floats | None:
        """The sum of phi times the gain, over each waiting episode's step of greatest gain.

        A gain is how far a loss lies below the usual ones, up to K^(1/4) spreads. Taken off a fit,
        it buys about that many more tries of the pair: enough to confirm a reward that comes fairly
        often, and next to nothing if it was a glitch.
        """
        if self._waiting is None:
            return None
        task, waiting = self.task, self._shown(self._waiting, self._losses.exact)
        below = task.scale.least - waiting.losses
        gains = below.clip(0, task.episodes**0.25 * task.scale.spread) * self._own
        if not gains.any():
            return None
        greatest = np.arange(len(gains))[:, None] == below.argmax(axis=0)
        total = waiting.features.sum(gains * greatest)
        return pooled(total) if task.shared_losses else total

    def _shown(
        self, batch: Batch, show: Callable[[Floats], Floats], confirmed: Batch | None = None
    ) -> Batch:
        table = self._image(batch.table)
        return Batch(table, batch.states, batch.actions, show(batch.losses), confirmed)
