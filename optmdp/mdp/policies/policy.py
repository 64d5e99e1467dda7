"""Policies: maps from a layer and a batch of action features to probabilities."""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.files import write_whole
from optmdp.linalg.contexts import in_blocks
from optmdp.linalg.features import Features
from optmdp.mdp.checks import as_flags
from optmdp.mdp.costs import Costs
from optmdp.mdp.policies import labels
from optmdp.mdp.policies.goal import GoalCosts
from optmdp.mdp.policies.pickling import pickled

# A number for every pair of a table (L, n, A), given which L layers of the MDP it holds.
PairFunction: TypeAlias = Callable[[Features, slice], Floats]
Arrays: TypeAlias = dict[str, Any]  # a policy as data: see `optmdp.mdp.policies.saved`

ALL_LAYERS = slice(None)
FORMAT, VERSION = "optmdp policy", 3


class _HasTable(Protocol):
    """An MDP, whose module builds on this one."""

    @property
    def table(self) -> Features | None: ...


class Policy:
    """A policy given by a function of the features, so it also acts at states never seen.

    `states` are those of the finite MDP that it was made for, if there is one.
    """

    def __init__(self, probabilities: PairFunction, states: Features | None = None) -> None:
        self.probabilities, self._states = probabilities, states
        self._tables: WeakKeyDictionary[Features, Floats] = WeakKeyDictionary()

    def __call__(
        self, layer: int, features: ArrayLike, available: ArrayLike | Set[int] | None = None
    ) -> Floats:
        """pi(. | s) as (n, A), for the action features (n, A, d) of n states. Layers start at 0."""
        if (values := labels.numbers(features, None)).ndim != 3 or not values.size:
            raise InputError(f"features has shape {values.shape}: give (n, A, d)")
        real = as_flags(available, values.shape[:2])
        states = Features.of(labels.tame(values, real, None)[None], real[None])
        probabilities: Floats = self.probabilities(states, slice(layer, layer + 1))[0]
        return probabilities

    def __reduce__(self) -> tuple[Any, ...]:
        """A policy is made of closures, which `pickle` alone cannot take."""
        return pickle.loads, (pickled(self),)

    def at_state(self, layer: int, features: Floats, available: Bools) -> Floats:
        """pi(. | s) as (A,) at one state, quickly: the layer and the arrays are not checked.

        `features` (A, d) are 0 for the actions that are not available.
        """
        return self._at(layer, Features.of(features[None, None], available[None, None]))

    def at_context(self, layer: int, rows: Floats, available: Bools) -> Floats:
        """The same for a context x, given as `rows` (A, p + 1) that all are (x, 1)."""
        return self._at(layer, in_blocks(rows[None, :1, :-1], available[None, None]))

    def _at(self, layer: int, state: Features) -> Floats:
        table = np.ascontiguousarray(self.probabilities(state, slice(layer, layer + 1)), float)
        return np.asarray(checked_table(table, state)[0, 0])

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

    def arrays(self) -> Arrays | None:
        """The arrays and numbers that determine it at every state. None if it is made of code."""
        return None

    def save(self, path: str | Path, mdp: _HasTable | None = None) -> None:
        """Write a file for `optmdp.load_policy`.

        A policy made of code is saved as its table on a finite MDP: `mdp`, or that of its run.
        """
        if (arrays := self.arrays()) is None:
            if (states := self._states if mdp is None else mdp.table) is None:
                found = "this policy is made of code, and a file holds only data"
                raise InputError(f"{found}: save its table on a finite MDP, with save(path, mdp)")
            arrays = {"table": self.table(states), "dimension": states.dimension}
            arrays |= {part: getattr(states, part) for part in ("values", "offsets", "available")}
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, format=FORMAT, version=VERSION, **arrays)
        write_whole(Path(path), content.getvalue())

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
    accuracy: float | None = None  # the gap to which it solves a model, if it solves one

    def __call__(self, costs: PairFunction) -> "CostPolicy":
        return CostPolicy(self, costs)

    @abstractmethod
    def apply(self, states: Features, costs: Floats) -> Floats:
        """The probabilities (L, n, A) for a table's costs."""

    def at_state(self, features: Floats, costs: Floats, available: Bools) -> Floats:
        """The same at one state: (A,) for its features (A, d)."""
        state = Features.of(features[None, None], available[None, None])
        return np.asarray(self.apply(state, costs[None, None])[0, 0])

    def apart(self, costs: Floats, available: Bools) -> Floats:
        """The same where the actions' features are independent, if only that matters of them."""
        return self.at_state(np.diag(available.astype(float)), costs, available)


class Greedy(Rule):
    """Uniform over the actions of least cost."""

    name = "greedy"

    def apply(self, states: Features, costs: Floats) -> Floats:
        return greedy(costs, states.available)

    def at_state(self, features: Floats, costs: Floats, available: Bools) -> Floats:
        return self.apart(costs, available)

    def apart(self, costs: Floats, available: Bools) -> Floats:
        return greedy(costs[None, None], available[None, None]).ravel()


class CostPolicy(Policy):
    """A rule applied to costs. If these are `Costs`, the policy is data."""

    def __init__(self, rule: Rule, costs: PairFunction) -> None:
        super().__init__(lambda states, layers: rule.apply(states, costs(states, layers)))
        self.rule, self.costs = rule, costs
        # Whether a context's step needs neither a table nor the features' dimension.
        self.is_quick = bool(rule.name) and (isinstance(costs, Costs) or costs is no_costs)

    def at_state(self, layer: int, features: Floats, available: Bools) -> Floats:
        if isinstance(self.costs, Costs):
            return self.rule.at_state(features, self.costs.at_state(layer, features), available)
        if self.costs is no_costs:
            return self.rule.at_state(features, np.zeros(len(features)), available)
        return super().at_state(layer, features, available)

    def at_context(self, layer: int, rows: Floats, available: Bools) -> Floats:
        if not self.is_quick:
            return super().at_context(layer, rows, available)
        if isinstance(self.costs, Costs):
            return self.rule.apart(self.costs.at_context(layer, rows), available)
        return self.rule.apart(np.zeros(len(available)), available)

    def arrays(self) -> Arrays | None:
        terms = self.costs.arrays() if isinstance(self.costs, Costs | GoalCosts) else None
        if not (self.rule.name and (terms or self.costs is no_costs)):
            return None
        arrays = {"rule": self.rule.name, "accuracy": self.rule.accuracy} | (terms or {})
        return {name: value for name, value in arrays.items() if value is not None}


@dataclass(frozen=True)
class Mixture:
    """A policy for each episode of a batch: episode i follows members[choices[i]]."""

    members: Sequence[Policy]
    choices: Ints

    def distinct(self) -> tuple[list[Policy], Ints]:
        """The members that are played, and each episode's index among them."""
        played, choices = np.unique(self.choices, return_inverse=True)
        return [self.members[index] for index in played.tolist()], choices


def no_costs(states: Features, layers: slice) -> Floats:
    return np.zeros(states.shape)


def uniform_policy() -> Policy:
    """Uniform over each state's real actions."""
    return greedy_policy(no_costs)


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
                return int(h * size + s)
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
