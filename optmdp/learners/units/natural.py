"""Units that come from the data, as the built-in learners take them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Batch, Task
from optmdp.learners.units.basis import Basis
from optmdp.learners.units.contexts import ContextUnits
from optmdp.learners.units.converter import Converter
from optmdp.learners.units.doubtful import Doubtful
from optmdp.learners.units.features import FeatureUnits
from optmdp.learners.units.losses import LossUnits
from optmdp.learners.units.splitter import Splitter
from optmdp.learners.units.tables import spans_constant, table_map
from optmdp.linalg.matrices import pooled, product, ridge_inverse
from optmdp.linalg.whitening import as_one_layer

_AS_NOTHING = 1e-5  # as a weight in least squares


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
        self._features: FeatureUnits | ContextUnits | None = None
        levelled = True
        if problem.states:
            states = problem.states[:1] if problem.shared_transitions else problem.states
            change, levelled = table_map(states, self._by_layer)
            self._use(Basis(change))
        elif problem.context:
            self._features = ContextUnits(problem.context, problem.dimension)
            self._use(self._features.basis)
        else:
            spanned = problem.sample is not None and spans_constant(as_one_layer(problem.sample))
            self._features = FeatureUnits(problem.dimension, float(not spanned), problem.sample)
            self._use(self._features.basis)
        self._losses = LossUnits(problem.horizon, problem.shared_losses, levelled)
        self._episodes, self.task.scale = 0, self._losses.scale
        self._doubtful, self._doubtful_moves = Doubtful(), Doubtful()  # with losses, and without

    def _inward(self, batch: Batch) -> Batch:
        self._episodes += len(batch)
        strange = self._features is not None and self._features.meet(batch.action_features)
        if self.problem.feedback == "delayed":
            return self._delayed(batch, strange)
        shown = self._screened(self._split(batch), batch.ages, strange)
        if batch.observed is batch:
            return shown
        return replace(shown, _observed=self._every_pair(batch.observed))

    def _split(self, batch: Batch) -> Batch:
        """The batch with each total shared among its steps."""
        if batch.totals is None:
            return batch
        summed, losses = batch[np.flatnonzero(batch.totals)], batch.losses.copy()
        pairs = self._image(batch.table).at(summed.states, summed.actions)
        losses[:, batch.totals] = self._splitter.shares(pairs, summed.losses.sum(axis=0))
        return replace(batch, losses=losses)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.task)

    def _every_pair(self, listed: Batch) -> Batch:
        """Full information. Only what is played sets the scale, as other pairs may have any loss.

        Clipping alone would leave losses that are not linear. So a clipped one takes the value that
        the unclipped ones imply, and stays at the clip only in directions that they leave open.
        """
        shown = self._shown(listed if self._losses.has_fence else listed[:0], self._losses.clipped)
        if not len(shown) or not (far := shown.losses != self._losses.exact(listed.losses)).any():
            return shown
        phi, weights = shown.features, np.where(far, _AS_NOTHING, 1.0)
        inverse = ridge_inverse(phi.gram(weights), _AS_NOTHING**2)
        implied = phi.dot(product(inverse, phi.sum(weights * shown.losses)))
        return replace(shown, losses=np.where(far, implied, shown.losses))

    def _delayed(self, batch: Batch, strange: bool) -> Batch:
        """An episode's moves are confirmed by their features, without waiting for its losses."""
        moves, arrived = batch, batch.observed
        if self._features and strange:
            waiting = self._doubtful_moves.add(batch, np.arange(-len(batch), 0) + self._episodes)
            self._features.cover(waiting.action_features, self._episodes)
            moves = self._doubtful_moves.release(self._features.admits(waiting.features))
        strange = strange or self._doubtful_moves.episodes is not None
        observed = self._screened(self._split(arrived), batch.ages, strange)
        played = self._shown(batch, np.copy, self._shown(moves, np.copy))
        return replace(played, _observed=observed, _ages=batch.ages)

    def _screened(self, batch: Batch, ages: Ints, strange: bool) -> Batch:
        """Episodes with losses, as the learner sees them. Their features may be `strange`."""
        if not (self._losses.meet(batch.losses) or strange):
            return self._shown(batch, self._losses.exact)
        waiting = self._doubtful.add(batch, self._episodes - 1 - ages)
        admitted = self._losses.admits(waiting.losses)
        if self._features:
            self._features.cover(waiting.action_features, self._episodes)
            admitted &= self._features.admits(waiting.features)
        confirmed = self._shown(self._doubtful.release(admitted), self._losses.exact)
        self.task.unconfirmed_gains = self._unconfirmed_gains()
        return self._shown(batch, self._losses.clipped, confirmed)

    def _unconfirmed_gains(self) -> Floats | None:
        """The sum of phi times the gain, over each waiting episode's step of greatest gain.

        A gain is how far a loss lies below the usual ones, up to K^(1/4) spreads. Taken off a fit,
        it buys about that many more tries of the pair: enough to confirm a reward that comes fairly
        often, and next to nothing if it was a glitch.
        """
        if self._doubtful.episodes is None:
            return None
        task, waiting = self.task, self._shown(self._doubtful.episodes, self._losses.exact)
        below = task.scale.least - waiting.losses
        own = self._doubtful.numbers >= self.problem.logged  # the learner chose them, not a log
        gains = below.clip(0, task.episodes**0.25 * task.scale.spread) * own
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
