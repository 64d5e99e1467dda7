"""Episodes that have been played, and whose losses are still on their way."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats, Ints
from optmdp.learners import Batch
from optmdp.mdp import Features
from optmdp.mdp.limits import check_memory

NEVER = 2**62  # as a delay


class DelayLine:
    """Episode k waits in slot k mod `longest`, which is free again before episode k + longest.

    `table` is that of a finite MDP, which all batches share. Without one, an episode is kept with
    its own states' features.
    """

    def __init__(self, longest: int, table: Features | None) -> None:
        self._table = table
        self._played = 0
        self._numbers = np.zeros(max(longest, 1), np.int64)  # of the episode in each slot
        self._due = np.full(len(self._numbers), NEVER)  # the episode after which it arrives
        self._kept: list[NDArray[Any]] = []  # `_columns`, with one for each slot

    def exchange(self, batch: Batch, delays: Ints) -> Batch:
        """The batch without its losses, and with the episodes whose losses have come by its end."""
        numbers = np.arange(self._played, self._played + len(batch))
        self._played += len(batch)
        due, columns = numbers + delays, self._columns(batch)
        self._kept = self._kept or self._room_for(columns)

        old, new = np.flatnonzero(self._due < self._played), np.flatnonzero(due < self._played)
        old = old[self._numbers[old].argsort()]
        ages = self._played - 1 - np.concatenate([self._numbers[old], numbers[new]])
        arrived = [
            np.concatenate([kept.take(old, axis=1), column.take(new, axis=1)], axis=1)
            for kept, column in zip(self._kept, columns, strict=True)
        ]

        last = slice(-len(self._due), None)  # any before these have arrived, or never will
        slots, self._due[old] = numbers[last] % len(self._due), NEVER
        self._numbers[slots] = numbers[last]
        self._due[slots] = np.where(due < self._played, NEVER, due)[last]
        for kept, column in zip(self._kept, columns, strict=True):
            kept[:, slots] = column[:, last]
        played = replace(batch, losses=np.full(batch.losses.shape, np.nan))
        observed = self._batch(*arrived) if len(ages) else played[:0]
        return replace(played, _observed=observed, _ages=ages)

    def _columns(self, batch: Batch) -> list[NDArray[Any]]:
        """The episodes as arrays (H, n, ...), from which `_batch` makes them again."""
        if self._table:
            return [batch.actions, batch.losses, batch.states]
        states = batch.action_features
        return [batch.actions, batch.losses, states.dense(), states.available]

    def _batch(self, actions: Ints, losses: Floats, *states: NDArray[Any]) -> Batch:
        if self._table:
            return Batch(self._table, states[0], actions, losses)
        return Batch(Features.of(*states), np.indices(actions.shape)[1], actions, losses)

    def _room_for(self, columns: list[NDArray[Any]]) -> list[NDArray[Any]]:
        slots = len(self._due)
        check_memory(f"a delay of {slots:,}", slots * sum(each[:, 0].size for each in columns))
        return [np.zeros((len(each), slots, *each.shape[2:]), each.dtype) for each in columns]
