"""MDPs with too many states to list, which are simulated a layer at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats, Ints
from optmdp.linalg.distributions import draw
from optmdp.linalg.features import Features
from optmdp.mdp.linear import MDP, Paths
from optmdp.mdp.policies.policy import Policy

States: TypeAlias = NDArray[Any]  # a row for each episode, in any form


class Simulator(MDP):
    """Policies are asked about visited states only.

    Randomness comes as one uniform number an episode and layer, so what an episode meets does
    not depend on how a learner batches its plays. Set `shared_transitions = True` if `features` and
    `move` are the same in every layer.
    """

    horizon: int

    @abstractmethod
    def begin(self, uniforms: Floats) -> States:
        """The first states of n episodes."""

    @abstractmethod
    def features(self, layer: int, states: States) -> Floats:
        """phi(s, a) as (n, A, d). An action that a state lacks is all zero."""

    @abstractmethod
    def move(self, layer: int, states: States, actions: Ints, uniforms: Floats) -> States:
        """The states that follow, in layer + 1."""

    def rollout(self, policies: Sequence[Policy], choices: Ints, rng: np.random.Generator) -> Paths:
        return self._walk(policies, choices, rng)[0]

    def show(self, layer: int, states: States) -> Features:
        """The states as a table of one layer, (1, n, A)."""
        values = np.asarray(self.features(layer, states), float)[None]
        return Features.of(values, np.asarray(values.any(axis=-1)))

    def _walk(
        self, policies: Sequence[Policy], choices: Ints, rng: np.random.Generator
    ) -> tuple[Paths, list[States]]:
        """The paths, and each layer's states in the simulator's own form."""
        count = len(choices)
        uniforms = rng.random((count, self.horizon, 2))
        order = choices.argsort(kind="stable")
        followers = np.split(order, choices[order].searchsorted(range(1, len(policies))))
        visited, layers = [self.begin(uniforms[:, 0, 0])], []
        actions = np.empty((self.horizon, count), np.int64)
        for h in range(self.horizon):
            layers.append(shown := self.show(h, visited[h]))
            table = np.empty(shown.shape[1:])
            for policy, rows in zip(policies, followers, strict=True):
                if len(rows):
                    own = shown if len(rows) == count else shown[:, rows]
                    table[rows] = policy.probabilities(own, slice(h, h + 1))[0]
            actions[h] = draw(table, uniforms[:, h, 1])
            if h + 1 < self.horizon:
                visited.append(self.move(h, visited[h], actions[h], uniforms[:, h + 1, 0]))
        values = np.concatenate([layer.values for layer in layers])
        available = np.concatenate([layer.available for layer in layers])
        rows = np.tile(np.arange(count), (self.horizon, 1))
        return Paths(Features.of(values, available), rows, actions), visited
