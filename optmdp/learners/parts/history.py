"""The transitions seen so far, D_h, as sufficient statistics."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.visited import MEMORY, LatestStates, SpanningStates, VisitedStates
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import ridge_inverse
from optmdp.linalg.transitions import Backup, Transitions, backup
from optmdp.mdp import Features


class History:
    """Lambda_h, and for each state s' the sum of phi(s, a) over the transitions into it.

    `states` is the table on which a learner computes. It is every state of a finite MDP, unless
    the features are dense and a layer has more than `memory` states. Then, and on an infinite MDP,
    it is a `VisitedStates`, and a new object whenever it has grown.

    Where the task's layers share their transitions, each layer is given the data of all.
    """

    def __init__(self, task: Task, memory: int = MEMORY) -> None:
        table, width = task.states, task.width
        self._pools = task.shared_transitions and task.horizon > 1
        self._visited: VisitedStates | None = None
        if table is None or (table.shape[1] > memory and width == task.dimension):
            few = LatestStates if task.context else SpanningStates
            kind = VisitedStates if task.horizon > 1 else few
            self._visited = kind(task, memory, self._pools)
            table = self._visited.table
        self.states: Features = table
        self.episodes = 0
        self.gram = np.zeros((task.horizon, task.dimension, width))  # Lambda_h - I
        self.starts = np.zeros(table.shape[1])  # how often each state came first
        self.latest = np.zeros((task.horizon, 0), np.int64)  # the last batch, as rows of `states`
        self._sums = _TransitionSums(1 if self._pools else task.horizon - 1, width, capacity=16)
        self.transitions = self._seen()
        task.basis.watch(self)

    @cached_property
    def inverse(self) -> Floats:
        """Lambda_h^-1."""
        return ridge_inverse(self.gram, 1.0)

    def add(self, batch: Batch, layer: int | None = None, repeats: Ints | None = None) -> None:
        """Add the batch's transitions: all of them, or only those out of `layer`.

        With `repeats` (n,), each episode stands for that many.
        """
        if not len(batch):
            return
        phi, states = batch.features, batch.states
        self.gram = self._gram_with(batch, layer, repeats)
        if repeats is not None:
            phi = replace(phi, values=phi.values * repeats[:, None])
        if layer is not None:
            phi = replace(phi, values=phi.values * (np.arange(len(states)) == layer)[:, None, None])
        if self._visited is not None:
            states = self._visited.locate(batch.action_features)
            self.states = self._visited.table
        self.episodes += len(batch) if repeats is None else int(repeats.sum())
        moves = phi.values, phi.offsets, states[1:]
        if self._pools:
            values, offsets = phi.values[:-1].reshape(1, -1, phi.width), phi.offsets[:-1]
            moves = values, offsets.reshape(1, -1), states[1:].reshape(1, -1)
        vars(self).pop("inverse", None)
        starts = np.bincount(states[0], repeats, self.states.shape[1]).astype(float)
        starts[: len(self.starts)] += self.starts
        self.starts = starts
        self._sums.add(*moves)
        self.transitions, self.latest = self._seen(), states

    def backup(self, immediate: Floats, **options: Any) -> Backup:
        """Least-squares backups on `states`: w_h = Lambda_h^-1 sum over D_h of phi V_{h+1}(s').

        See `optmdp.linalg.transitions.backup` for the options.
        """
        return backup(self.states, self.transitions, immediate, inverse=self.inverse, **options)

    def convert(self, change: Change) -> None:
        assert self._visited is not None  # listed states keep their basis
        self._visited.convert(change)
        sums = self._sums.transitions
        self._sums.transitions = replace(sums, mass=change.sum(sums.mass))
        self.states, self.transitions = self._visited.table, self._seen()
        self.gram = change.gram(self.gram)
        vars(self).pop("inverse", None)

    def _gram_with(self, batch: Batch, layer: int | None, repeats: Ints | None) -> Floats:
        phi = batch.features
        if phi.is_sparse and layer is None and repeats is None and not self._pools:
            return phi.gram_added_to(self.gram)
        gram = batch.gram if repeats is None else phi.gram(np.ones(phi.shape) * repeats)
        if layer is not None:
            gram = gram * (np.arange(len(gram)) == layer)[:, None, None]
        if not self._pools:
            return self.gram + gram
        # No next state is seen from the last layer, so the others' regression leaves it out.
        total = self.gram + gram[:-1].sum(axis=0)
        total[-1] += gram[-1]
        return np.asarray(total)

    def _seen(self) -> Transitions:
        sums = self._sums.transitions
        if not self._pools:
            return sums
        used, layers = (0, slice(sums.sizes[0])), len(self.gram) - 1
        return Transitions.repeated(
            sums.mass[used], sums.offsets[used], sums.successors[used], layers
        )


class _TransitionSums:
    """A `Transitions` that grows, with a hash table from (offset, successor) to its entry."""

    def __init__(self, layers: int, width: int, capacity: int) -> None:
        offsets, successors = np.zeros((2, layers, capacity), np.int64)
        mass, sizes = np.zeros((layers, capacity, width)), np.zeros(layers, np.int64)
        self.transitions = Transitions(mass, offsets, successors, sizes)
        self._slots = np.full((layers, 2 * capacity), -1)

    def add(self, values: Floats, offsets: Ints, successors: Ints) -> None:
        done = np.zeros(len(successors), np.int64)
        while not _accumulate(
            self.transitions.arrays, self._slots, done, values, offsets, successors
        ):
            old = self.transitions
            layers, capacity, width = old.mass.shape
            grown = _TransitionSums(layers, width, 2 * capacity)
            grown.add(old.mass, old.offsets, old.successors)
            self.transitions, self._slots = grown.transitions, grown._slots


@kernel
def _accumulate(
    transitions: tuple[Floats, Ints, Ints, Ints],
    slots: Ints,
    done: Ints,
    values: Floats,
    offsets: Ints,
    successors: Ints,
) -> bool:
    """Add each layer's transitions from number done[h] on. False if it ran out of entries."""
    mass, entry_offsets, entry_successors, sizes = transitions
    (layers, capacity, width), mask = mass.shape, slots.shape[1] - 1
    for h in range(layers):
        for n in range(done[h], successors.shape[1]):
            offset, successor = offsets[h, n], successors[h, n]
            slot = ((offset * 2654435761 + successor * 805459861) >> 11) & mask
            entry = slots[h, slot]
            while entry >= 0 and (
                entry_offsets[h, entry] != offset or entry_successors[h, entry] != successor
            ):
                slot = (slot + 1) & mask
                entry = slots[h, slot]
            if entry < 0:
                if sizes[h] == capacity:
                    done[h] = n
                    return False
                entry = slots[h, slot] = sizes[h]
                entry_offsets[h, entry], entry_successors[h, entry] = offset, successor
                sizes[h] += 1
            for i in range(width):
                mass[h, entry, i] += values[h, n, i]
        done[h] = successors.shape[1]
    return True
