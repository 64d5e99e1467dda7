"""Units for contexts, which come a batch at a time: each column is centred and scaled."""

from dataclasses import replace

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.learners.units.basis import Basis
from optmdp.linalg.contexts import Standardiser
from optmdp.mdp import Features

SAMPLE = 256  # contexts that are kept, at most
USUAL = 0.9  # the quantile of a column's deviations that is its scale
GROWTH = 1.5  # of the number of contexts, from one look at the sample to the next
# The factor by which a scale may be off, and the scales by which a centre may. It is below GROWTH,
# so a column with a steady trend is refitted at each look, and stays within its clip until the
# next. It is irrational, so that no ratio of whole numbers ties with it and leaves it to rounding.
SLACK = 2**0.5


class ContextUnits:
    """A column's centre is its median, and its scale a quantile of its deviations other than 0.

    So no unit or offset matters, and wild values matter only once they are common. An indicator
    has the scale 1 however rare it is, and is mostly 0, which is quick to compute with. Columns
    are not decorrelated: a direction in which the contexts hardly vary is likely to be noise, and
    a learner's ridge should go on shrinking it.

    The sample is every n-th context of the whole run, where n doubles as needed. It has the
    interface of `FeatureUnits`, but no context has to wait: a wild value is clipped.
    """

    def __init__(self, columns: int, dimension: int) -> None:
        self._map = Standardiser(np.zeros(columns), np.full(columns, np.inf), dimension)
        self._sample, self._stride = np.empty((0, columns)), 1
        self._met = self._fitted = 0  # contexts: so far, and at the last look
        self.basis = Basis(self._map)

    def meet(self, states: Features) -> bool:
        """Take in the contexts of a table (H, n, A). False, as none of them is held back."""
        own_block = states.offsets == states.width * np.arange(states.shape[2])
        real = states.available & own_block  # the absorbing state has no context
        layers, rows = np.nonzero(real.any(axis=2))
        contexts = states.values[layers, rows, real.argmax(axis=2)[layers, rows], :-1]
        picked = contexts[-self._met % self._stride :: self._stride]
        self._sample = np.vstack([self._sample, picked])
        while len(self._sample) > SAMPLE:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        centre, scale = self._map.centre if self._met else contexts[0], self._map.scale
        self._met += len(contexts)

        # A column that was constant has taught nothing, so it may take any scale at no cost.
        if (fresh := np.isinf(scale) & (contexts != centre).any(axis=0)).any():
            scale = scale.copy()
            scale[fresh] = _scales(contexts[:, fresh], centre[fresh])
        if centre is not self._map.centre or scale is not self._map.scale:
            self._map = replace(self._map, centre=centre, scale=scale)
            self.basis.refit(self._map, None)
        if self._met >= GROWTH * self._fitted:
            self._fitted = self._met
            self._refit()
        return False

    def cover(self, states: Features, episodes: int) -> None:
        """Nothing is left to do."""

    def admits(self, played: Features) -> Bools:
        return np.ones(played.shape[1], bool)

    def _refit(self) -> None:
        old = self._map
        centre = np.sort(self._sample, axis=0)[len(self._sample) // 2]
        scale = _scales(self._sample, centre)
        varies = np.isfinite(scale) & np.isfinite(old.scale)
        ratio = np.divide(old.scale, scale, out=np.ones(len(scale)), where=varies)
        shift = (old.centre - centre) / scale
        off = varies & (np.max([ratio, 1 / ratio, abs(shift)], axis=0) > SLACK)
        if not off.any():
            return
        change = np.diag(np.append(np.where(off, ratio, 1), 1))
        change[-1, :-1] = off * shift / np.sqrt(len(centre))
        centre, scale = np.where(off, centre, old.centre), np.where(off, scale, old.scale)
        self._map = replace(old, centre=centre, scale=scale)
        self.basis.refit(self._map, change)


def _scales(contexts: Floats, centre: Floats) -> Floats:
    """For each column of (n, p), its scale about the centre; infinite if it does not vary."""
    deviations = np.sort(abs(contexts - centre), axis=0)
    count = np.count_nonzero(deviations, axis=0)
    place = len(contexts) - 1 - np.ceil((1 - USUAL) * (count - 1)).astype(int)
    return np.where(count > 0, deviations[place, np.arange(len(centre))], np.inf)
