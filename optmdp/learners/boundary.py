"""The one place between a problem's units and a learner's.

Batches cross it inwards, and policies outwards, so that outside it everything acts on raw features.
What a learner is given depends on its `units`:

    raw      features as they are, losses up to a constant a layer, and their size in `task.scale`
    natural  the same, with the features whitened, and given a constant if they lack one
    paper    the paper's normal form, by a fixed map
    valid    norms of at most 1 and losses in [0, 1]: unchanged if they are so, else by a fixed map

Where the states cannot be listed, the map rests on a sample of them. If later ones outgrow it, it
is fitted again and the learner starts afresh.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Play, Plays, Task, Units
from optmdp.learners.scale import LossScale, layer_levels
from optmdp.linalg.feature_map import FeatureMap, as_one_layer, whitening, whitening_with_constant
from optmdp.mdp import Features, Mixture, Policy, greedy_policy
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.costs import Costs
from optmdp.mdp.factored import constant_vector
from optmdp.mdp.limits import policies_kept
from optmdp.mdp.normal_form import MAX_STRETCH, in_unit_ball, normal_map
from optmdp.mdp.policies.mapped import MappedPolicies, MappedPolicy

OUTGROWN = 4.0  # the mean squared norm, of whitened features, at which their map is fitted again
FIRST_EPISODES = 16  # from whose losses the layers' levels are judged

_RESTARTED = "the inputs outgrew their first units, so the learner started again"


def across_boundary(learn: Callable[[Task], Plays], units: Units, task: Task) -> Plays:
    """The plays of `learn`, which sees the task and each batch in its own units."""
    sample = task.states or task.sample
    if units == "natural" and sample is None:
        sample = yield from _first_sample(task)
    side = _SIDES[units](task, sample)
    while True:
        inner = side.task()
        with closing(learn(inner)) as plays:
            play = next(plays)
            while True:
                task.parameters, task.notes = inner.parameters, inner.notes
                task.policy_class = side.policies(inner.policy_class)
                batch = yield side.outward(play)
                if not side.admits(batch):
                    break
                inner.episodes, inner.logged = task.episodes, task.logged  # an agent changes these
                play = plays.send(side.inward(batch))


class _Side(ABC):
    """The learner's side of the boundary."""

    features: FeatureMap | None = None

    def __init__(self, task: Task) -> None:
        self._task = task
        # One loss vector for all layers stays one only if they all have the same map.
        self._by_layer = task.states is not None and not task.shared_losses
        self._members: MappedPolicies | None = None

    @abstractmethod
    def admits(self, batch: Batch) -> bool:
        """Take note of a raw batch. False if the units had to change, which ends the learner."""

    def task(self) -> Task:
        task, change = replace(self._task, loss_range=None), self.features
        if change:
            task.dimension, task.feature_map = change.dimension, change
            task.states, task.sample = (t and change(t) for t in (task.states, task.sample))
        return task

    def inward(self, batch: Batch) -> Batch:
        return replace(batch, table=self.features(batch.table)) if self.features else batch

    def outward(self, play: Play) -> Play:
        policy, episodes = play
        if self.features and isinstance(policy, Mixture):
            return Play(
                Mixture(self._mapped(policy.members, self.features), policy.choices), episodes
            )
        if self.features and isinstance(policy, Policy):
            return Play(MappedPolicy(policy, self.features), episodes)
        return play

    def policies(self, members: Sequence[Policy] | None) -> Sequence[Policy] | None:
        return self._mapped(members, self.features) if self.features and members else members

    def _note_restart(self) -> None:
        if _RESTARTED not in self._task.notes:
            self._task.notes.append(_RESTARTED)

    def _mapped(self, members: Sequence[Policy], change: FeatureMap) -> Sequence[Policy]:
        known = self._members
        if known is None or known.members is not members or known.change is not change:
            kept = policies_kept(self._task.states)
            known = self._members = MappedPolicies(members, change, kept)
        return known


class _Raw(_Side):
    def __init__(self, task: Task, sample: Features | None) -> None:
        super().__init__(task)
        self._scale = LossScale()
        self._levels: Floats | None = None  # taken off each layer's losses
        # The losses met while the levels are still to be judged. One loss vector has one level.
        self._first = None if task.shared_losses else np.empty((task.horizon, 0))

    def task(self) -> Task:
        return replace(super().task(), scale=self._scale)

    def admits(self, batch: Batch) -> bool:
        learnt = self._first is not None and self._first.size > 0
        moved = self._judge_levels(batch)
        if moved and learnt:
            self._scale = LossScale()
            return False
        self._scale.meet(batch.losses if self._levels is None else batch.losses - self._levels)
        return True

    def inward(self, batch: Batch) -> Batch:
        batch = super().inward(batch)
        return batch if self._levels is None else replace(batch, losses=batch.losses - self._levels)

    def _judge_levels(self, batch: Batch) -> bool:
        """Whether levels are taken off from this batch on. That is decided once."""
        if self._first is None:
            return False
        self._first = np.hstack([self._first, batch.losses])
        if self._first.shape[1] < FIRST_EPISODES:
            return False
        levels, self._first = layer_levels(self._first), None
        if levels is not None and self._may_shift(batch.table):
            self._levels = levels
        return self._levels is not None

    def _may_shift(self, table: Features) -> bool:
        return True


class _Whitened(_Raw):
    def __init__(self, task: Task, sample: Features) -> None:
        super().__init__(task, sample)
        self._fit(sample)

    def admits(self, batch: Batch) -> bool:
        if not super().admits(batch):
            return False
        if self._task.states is not None:
            return True
        if len(self._blank) and self.features:
            self._scale_new_columns(batch.table, self.features)
        values = (self.features(batch.table) if self.features else batch.table).values
        self._excess += float(np.vdot(values, values)) - OUTGROWN * batch.table.offsets.size
        if self._excess > 0:
            self._fit(_joined(self._sample, batch.table))
            self._note_restart()
            return False
        return True

    def _may_shift(self, table: Features) -> bool:
        """Shifted losses are linear only if the constant is, which indicators may lack."""
        shown = self.features(table) if self.features else table
        return bool(constant_vector(shown.distinct_layers).any(axis=1).all())

    def _fit(self, sample: Features) -> None:
        listed = self._task.states is not None
        # The sum of (squared norm - OUTGROWN) over the pairs seen, with the sample's norms as 1.
        self._sample, self._excess = sample, (1 - OUTGROWN) * sample.offsets.size
        self._blank = np.empty(0, np.int64)  # the columns that have only ever been 0
        if not listed:
            self._blank = np.flatnonzero(~sample.dense().any(axis=(0, 1, 2)))
        indicators = None if listed else _for_indicators(sample)
        change, self._guessed_unit = indicators or (self._whitening(sample), 1.0)
        idle = (change.matrices == 1).all() and not len(self._blank)
        self.features = None if idle else change

    def _whitening(self, sample: Features) -> FeatureMap:
        """Learners take the losses' level out along the constant, so it must be exactly linear.

        Otherwise features that are a little off would turn a high level into large errors.
        """
        if self._task.states is not None and self._task.shared_transitions:
            sample = sample[:1]
        elif not self._by_layer:
            sample = as_one_layer(sample)
        if sample.width < sample.dimension or constant_vector(sample).any(axis=1).all():
            return whitening(sample, by_layer=True)
        return whitening_with_constant(sample)

    def _scale_new_columns(self, table: Features, change: FeatureMap) -> None:
        """A column that was 0 so far can be given its unit without touching what was learnt."""
        sizes = abs(table.dense().take(self._blank, axis=-1)).max(axis=(0, 1, 2))
        if (met := sizes > 0).any():
            matrices = change.matrices.copy()
            matrices[:, self._blank[met]] *= self._guessed_unit / sizes[met, None]
            self.features, self._blank = replace(change, matrices=matrices), self._blank[~met]


class _Fixed(_Side):
    def __init__(self, task: Task, sample: Features | None, stretch: float) -> None:
        super().__init__(task)
        self._stretch = stretch
        self._range = task.loss_range() if task.loss_range else (0.0, 1.0)
        self._sample, self._low, self._width = sample, 0.0, 1.0
        if sample is not None:
            self._fit(sample)

    def admits(self, batch: Batch) -> bool:
        seen = self.inward(batch)
        losses_fit = abs(seen.losses - 0.5).max() <= 0.5 + TOLERANCE
        if losses_fit and (self._task.states is not None or in_unit_ball(seen.table)):
            return True
        if not losses_fit:  # leave as much room again on each side
            low, high = batch.losses.min(), batch.losses.max()
            low, high = min(low, self._range[0]), max(high, self._range[1])
            self._range = 2 * low - high, 2 * high - low
        self._sample = self._task.states or _joined(self._sample, batch.table)
        self._fit(self._sample)
        self._note_restart()
        return False

    def inward(self, batch: Batch) -> Batch:
        batch = super().inward(batch)
        if (self._low, self._width) == (0, 1):
            return batch
        return replace(batch, losses=(batch.losses - self._low) / self._width)

    def _fit(self, sample: Features) -> None:
        listed = self._task.states is not None
        change, self._low, self._width = normal_map(
            sample, self._by_layer, *self._range, self._stretch
        )
        self.features = change if listed or not change else change.times(0.5)  # room for new states


_SIDES: dict[Units, Callable[..., _Side]] = {
    "raw": _Raw,
    "natural": _Whitened,
    "paper": partial(_Fixed, stretch=MAX_STRETCH),
    "valid": partial(_Fixed, stretch=np.inf),
}


def _first_sample(task: Task) -> Generator[Play, Batch, Features]:
    """The states of a few episodes of uniform play."""
    episodes = min(max(8, 4 * task.dimension // task.horizon), 100)
    uniform = greedy_policy(Costs(vector=np.zeros((task.horizon, task.dimension))))
    return (yield Play(uniform, episodes)).table


def _for_indicators(sample: Features) -> tuple[FeatureMap, float] | None:
    """Sparse indicators, such as tiles, are only rescaled: a sample holds too few to whiten.

    Also returns the unit that is guessed for those that the sample lacks.
    """
    points = abs(sample.dense()[sample.available])
    units = points.max(axis=0)
    if not 0 < np.count_nonzero(points) <= points.size / 4 or (points * (units - points)).any():
        return None
    units[units == 0] = guess = float(np.median(units[units > 0]))
    longest = np.linalg.norm(points / units, axis=1).max()
    return FeatureMap(1 / (units * longest)[None, :, None]), guess


def _joined(first: Features | None, second: Features) -> Features:
    parts = [second] if first is None else [first, second]
    values = np.concatenate([part.dense() for part in parts], axis=1)
    return Features.of(values, np.concatenate([part.available for part in parts], axis=1))
