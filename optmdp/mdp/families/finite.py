"""The built-in finite MDPs."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions
from optmdp.mdp.factored import from_arrays
from optmdp.mdp.importers.tables import Table, TableOptions
from optmdp.mdp.limits import TABLE_ROW, check_size
from optmdp.mdp.linear import MDP, LinearMDP
from optmdp.mdp.loss_range import RewardScale
from optmdp.specs import Options


class Family(Options):
    """A spec's options, from which an MDP is built."""

    @abstractmethod
    def build(self) -> MDP: ...


class Random(Family):
    """Features and next-state distributions drawn from Dirichlet(0.3), and a uniform theta."""

    name: ClassVar[str] = "random"

    dimension: PositiveInt = 4
    horizon: PositiveInt = 3
    actions: PositiveInt = 4
    states: PositiveInt = 20
    seed: NonNegativeInt = 0
    zeta: float = Field(0, ge=0, le=2)  # misspecifies it by at most this much (Definition 3)
    exact: bool = False  # measure regret on every state, however many

    def build(self) -> LinearMDP:
        check_size(self.horizon, self.states, self.actions, self.dimension)
        rng, pairs = np.random.default_rng(self.seed), (self.horizon, self.states, self.actions)
        phi = rng.dirichlet([0.3] * self.dimension, pairs)
        psi = rng.dirichlet([0.3] * self.states, (self.horizon, self.dimension))
        theta = rng.random((self.horizon, self.dimension))
        true = phi
        if self.zeta:  # two distributions are at most 2 apart in L1
            true = phi + self.zeta / 2 * (rng.dirichlet([0.3] * self.dimension, pairs) - phi)
        mdp = from_arrays(true, psi, theta, decoy=1 - theta, name=str(self), exact=self.exact)
        return mdp.with_features(phi) if self.zeta else mdp


class Lock(Family):
    """A combination lock: one costly action a layer keeps it alive, and only the last one pays."""

    name: ClassVar[str] = "lock"

    horizon: int = Field(5, ge=2)
    actions: PositiveInt = 3
    seed: NonNegativeInt = 0

    def build(self) -> LinearMDP:
        check_size(self.horizon, 2, self.actions, more=16 * self.horizon * self.actions)
        horizon, dimension = self.horizon, self.actions + 1
        key = np.random.default_rng(self.seed).integers(self.actions, size=horizon)
        is_key = np.arange(dimension) == key[:, None]
        alive_and_dead = [np.arange(self.actions), np.full(self.actions, self.actions)]
        phi = Features.one_hot(np.tile(alive_and_dead, (horizon, 1, 1)), dimension)
        psi = Transitions.of(np.stack([is_key, ~is_key], axis=-1)[:-1] * 1.0, width=1)
        decoy = 0.5 + is_key * 0.4 / (horizon - 1)
        decoy[-1] = 1
        theta = decoy.copy()
        theta[-1, key[-1]] = 0
        return LinearMDP(phi, phi, psi, np.array([1.0, 0.0]), theta, decoy, name=str(self))


class RiverSwim(TableOptions, Family):
    """Osband's RiverSwim: a small reward at the near bank, and a large one against the current."""

    name: ClassVar[str] = "riverswim"

    states: int = Field(6, ge=2)
    horizon: PositiveInt = 12

    def build(self) -> LinearMDP:
        check_size(self.horizon, self.states, 2, more=TABLE_ROW * 4 * self.states)
        size, left, right = self.states, 0, 1
        # Each state has four rows: swimming left, then the three ends of swimming right.
        states, actions = np.arange(size).repeat(4), np.tile([left, right, right, right], size)
        successors = (states + np.tile([-1, -1, 0, 1], size)).clip(0, size - 1)
        chances = np.tile([1, 0.05, 0.6, 0.35], (size, 1))
        chances[0, 1:], chances[-1, 1:] = (0, 0.4, 0.6), (0.4, 0.6, 0)
        rewards, decoy = np.zeros((size, 4)), np.zeros(2 * size)
        rewards[0, 0], rewards[-1, 1:], decoy[left] = 0.005, 1, 0.05
        moves = states, actions, successors, chances.ravel()
        table = Table(*moves, range(size), range(2), rewards.ravel())
        return self.layered(table, {0: 1.0}, str(self), decoy)


class DeepSea(Family):
    """bsuite's DeepSea: only `size` costly moves to the right in a row reach the treasure."""

    name: ClassVar[str] = "deepsea"

    size: int = Field(6, ge=2)
    seed: NonNegativeInt = 0

    def build(self) -> LinearMDP:
        size, cost = self.size, 0.01 / self.size
        check_size(size, size, 2, more=TABLE_ROW * size**2)
        means_right = np.random.default_rng(self.seed).integers(2, size=(size, size, 1))
        right, column = np.arange(2) == means_right, np.arange(size)[:, None]
        successors = np.clip(column + np.where(right, 1, -1), 0, size - 1).reshape(size, -1)
        pairs = np.tile(np.arange(2 * size), (size, 1))
        phi = Features.one_hot(pairs.reshape(size, size, 2), 2 * size)
        certain = np.ones((size - 1, 2 * size, 1))
        psi = Transitions(certain, pairs[:-1], successors[:-1], np.full(size - 1, 2 * size))
        scale = RewardScale(best=1 - cost, spread=1.0)
        theta = scale.losses(right * ((column == size - 1) - cost)).reshape(size, -1)
        decoy = scale.losses(right * -cost).reshape(size, -1)  # the same sea without its treasure
        return LinearMDP(phi, phi, psi, np.eye(1, size)[0], theta, decoy, scale, str(self))
