"""Policies: maps from a layer and a batch of action features to probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from optmdp.algebra.features import Features
from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.mdp.checks import shaped

# A number for every pair of a table (L, n, A), given which L layers of the MDP it holds.
PairFunction: TypeAlias = Callable[[Features, slice], Floats]

ALL_LAYERS = slice(None)


class Policy:
    """A policy given by a function of the features, so it also acts at states never seen."""

    def __init__(self, probabilities: PairFunction) -> None:
        self.probabilities = probabilities
        self._tables: WeakKeyDictionary[Features, Floats] = WeakKeyDictionary()

    def __call__(
        self, layer: int, features: ArrayLike, available: ArrayLike | None = None
    ) -> Floats:
        """pi(. | s) as (n, A), for the action features (n, A, d) of n states. Layers start at 0."""
        values = finite_array("features", features, "(n, A, d)")
        mask = None if available is None else shaped("available", available, values.shape[:2])
        states = Features.of(values[None], None if mask is None else mask[None] > 0)
        probabilities: Floats = self.probabilities(states, slice(layer, layer + 1))[0]
        return probabilities

    def table(self, states: Features) -> Floats:
        """pi(a | s) as (H, S, A) on a table of all layers, computed once."""
        table = self._tables.get(states)
        if table is None:
            table = np.ascontiguousarray(self.probabilities(states, ALL_LAYERS), float)
            self._tables[states] = checked_table(table, states)
        return table

    def remember(self, states: Features, table: Floats) -> None:
        """Take `table` as the answer on these states, for a caller that has it already."""
        self._tables[states] = table

    @classmethod
    def of(cls, function: Callable[[int, Floats], ArrayLike]) -> "Policy":
        """From a plain `function(layer, features (n, A, d)) -> (n, A)`, whose answers are checked.

        Any probability that it gives to an action which a state lacks goes to the others.
        """

        def probabilities(states: Features, layers: slice) -> Floats:
            first, (count, *shape) = layers.start or 0, states.shape
            answers = [function(first + h, states[h].dense().copy()) for h in range(count)]
            table = finite_array("the policy's answer", np.array(answers), "(H, n, A)")
            if table.shape != states.shape:
                raise InputError(f"the policy returned shape {table.shape[1:]}: return {shape}")
            if table.min() < 0 or np.abs(table.sum(axis=-1) - 1).max() > 1e-6:
                raise InputError("the policy must return rows of probabilities that sum to 1")
            kept = (table + 1e-300) * states.available
            return np.asarray(kept / kept.sum(axis=-1, keepdims=True))

        return cls(probabilities)


class Rule(ABC):
    """How a state's costs become probabilities. Calling a rule on costs makes a policy."""

    name: str | None = None  # by which a saved policy asks for it; None if it cannot be saved

    def __call__(self, costs: PairFunction) -> "CostPolicy":
        return CostPolicy(self, costs)

    @abstractmethod
    def apply(self, states: Features, costs: Floats) -> Floats:
        """The probabilities (L, n, A) for a table's costs."""


class Greedy(Rule):
    """Uniform over the actions of least cost."""

    name = "greedy"

    def apply(self, states: Features, costs: Floats) -> Floats:
        return greedy(costs, states.available)


class CostPolicy(Policy):
    """A rule applied to costs. If these are `Costs`, the policy is data."""

    def __init__(self, rule: Rule, costs: PairFunction) -> None:
        super().__init__(lambda states, layers: rule.apply(states, costs(states, layers)))
        self.rule, self.costs = rule, costs


@dataclass(frozen=True)
class Mixture:
    """A policy for each episode of a batch: episode i follows members[choices[i]]."""

    members: Sequence[Policy]
    choices: Ints

    def distinct(self) -> tuple[list[Policy], Ints]:
        """The members that are played, and each episode's index among them."""
        played, choices = np.unique(self.choices, return_inverse=True)
        return [self.members[index] for index in played.tolist()], choices


def uniform_policy() -> Policy:
    """Uniform over each state's real actions."""
    return greedy_policy(lambda states, _: np.zeros(states.shape))


def greedy_policy(scores: PairFunction) -> Policy:
    """The action of least score."""
    return Greedy()(scores)


def checked_table(table: Floats, states: Features) -> Floats:
    """A policy's answer on `states`. Probability on a missing action would cost it nothing."""
    if table.shape != states.shape:
        remedy = f"return {states.shape}, with rows that sum to 1"
        raise InputError(f"a policy's table has shape {table.shape}: {remedy}")
    if (row := _first_faulty_row(table, states.available)) >= 0:
        layer, state = divmod(row, table.shape[1])
        lacks = (table[layer, state] * ~states.available[layer, state]) != 0
        fault = f"plays action {lacks.argmax()}, which it lacks" if lacks.any() else "is not valid"
        raise InputError(
            f"the policy at layer {layer}, state {state} {fault}: give rows that sum to 1 over "
            "the available actions, with no negative entry"
        )
    return table


@kernel
def _first_faulty_row(table: Floats, available: Bools) -> int:
    layers, size, actions = table.shape
    for h in range(layers):
        for s in range(size):
            total, stray = 0.0, 0.0
            for a in range(actions):
                p = table[h, s, a]
                total += p
                stray += abs(p) * ((p < 0) | (not available[h, s, a]))
            if not abs(total - 1) + stray < 1e-5:
                return h * size + s
    return -1


@kernel
def greedy(scores: Floats, available: Bools) -> Floats:
    """The table (L, n, A) that is uniform over the actions of least score, up to rounding."""
    layers, size, actions = scores.shape
    table = np.zeros(scores.shape)
    for h in range(layers):
        for s in range(size):
            least, ties = np.inf, 0
            for a in range(actions):
                if available[h, s, a]:
                    least = min(least, scores[h, s, a])
            for a in range(actions):
                if available[h, s, a] and scores[h, s, a] <= least + 1e-13 * abs(least):
                    table[h, s, a] = 1.0
                    ties += 1
            for a in range(actions):
                table[h, s, a] /= ties
    return table
