"""The user's own loss vectors: from a subclass, a function, an array or a .npy file.

They are vectors theta_{k,h} for the features that learners see, and each is checked to give a
loss in [0, 1] at every pair before it is played.
"""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, SkipValidation

from optmdp.adversaries.base import Adversary, LossSequence
from optmdp.arrays import Floats, finite_array
from optmdp.errors import InputError
from optmdp.mdp import MDP, Features
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.importers.numpy_files import map_npy

_BLOCK_NUMBERS = 2**18


class VectorAdversary(Adversary):
    """The base for an adversary that yields each episode's loss vector."""

    @abstractmethod
    def vectors(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Iterable[ArrayLike]:
        """theta_k for k = 0, 1, ...: each (H, d), or (d,) for all layers alike."""

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        table = mdp.finest.features
        check, stream = RangeCheck(table, str(self)), iter(self.vectors(mdp, episodes, rng))
        shape, size = (table.shape[0], table.dimension), _block_size(table)

        def blocks() -> Iterator[Floats]:
            for first in range(0, episodes, size):
                block = np.empty((min(size, episodes - first), *shape))
                k = -1
                for k, theta in enumerate(islice(stream, len(block))):
                    block[k] = self._shaped(theta, shape, first + k)
                if k + 1 < len(block):
                    raise InputError(f"{self} ends after {first + k + 1} episodes: give {episodes}")
                check(block, first)
                yield block

        return LossSequence(_shown_features, blocks())

    def _shaped(self, theta: ArrayLike, shape: tuple[int, int], episode: int) -> Floats:
        if not (isinstance(theta, np.ndarray) and theta.dtype == float):
            theta = finite_array(f"{self}: the loss vector of episode {episode}", theta)
        if theta.shape not in (shape, shape[1:]):
            found = f"{self}: the loss vector of episode {episode} has shape {theta.shape}"
            raise InputError(f"{found}: give (H, d) = {shape}, or (d,)")
        return theta


class LossFunction(VectorAdversary):
    """theta_k = function(k), with episodes counted from 0."""

    function: Callable[[int], Any]

    def __str__(self) -> str:
        return _label(getattr(self.function, "__name__", type(self.function).__name__), self)

    def vectors(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Iterable[ArrayLike]:
        try:
            inspect.signature(self.function).bind(0)
        except TypeError:
            raise InputError(f"{self} must take one argument, the episode's number") from None
        except ValueError:  # a built-in function may have no signature to read
            pass
        return map(self.function, range(episodes))


class _Stored(Adversary):
    """Vectors that exist before the run, so all are checked before its first episode."""

    @abstractmethod
    def _open(self) -> NDArray[Any]: ...

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        table, stored = mdp.finest.features, self._open()
        horizon, d, size = table.shape[0], table.dimension, _block_size(table)
        if stored.dtype.kind not in "biuf":
            raise InputError(f"{self} holds {stored.dtype}: give real numbers")
        if stored.shape[1:] not in [(horizon, d), (1, d), (d,)]:
            raise InputError(
                f"{self} has shape {stored.shape}: give (K, H, d) = (K, {horizon}, {d}) for "
                f"{mdp.name}, or (K, {d}) for all layers alike"
            )
        if len(stored) < episodes:
            found = f"{self} has losses for {len(stored):,} of {episodes:,} episodes"
            raise InputError(f"{found}: run fewer, or give a row for each")

        def blocks() -> Iterator[Floats]:
            for first in range(0, episodes, size):
                # Opened afresh, so that the pages already played leave memory.
                rows = self._open()[first : min(first + size, episodes)]
                yield np.array(rows, float, order="C").reshape(len(rows), -1, d)

        check = RangeCheck(table, str(self))
        for index, block in enumerate(blocks()):
            check(block, index * size)
        return LossSequence(_shown_features, blocks())


class LossArray(_Stored):
    """Loss vectors in an array, (K, H, d) or (K, d)."""

    array: SkipValidation[Any]

    def __str__(self) -> str:
        return _label("array", self)

    def _open(self) -> NDArray[Any]:
        return np.asarray(self.array)


class LossFile(_Stored):
    """Loss vectors in a file, (K, H, d) or (K, d), streamed from the disk."""

    name: ClassVar[str] = "a .npy file"

    path: Path = Field(exclude=True)  # not an option: a spec gives it as its name

    def __str__(self) -> str:
        return _label(str(self.path), self)

    def _open(self) -> NDArray[Any]:
        return map_npy(self.path)


class RangeCheck:
    """Refuses loss vectors that leave [0, 1] at any pair of a table, naming the first."""

    def __init__(self, table: Features, name: str) -> None:
        self._table, self._name = table, name
        # With such features, as one-hot ones are, any vector in [0, 1]^d is valid.
        self._convex = table.values.min() >= 0 and table.values.sum(-1).max() <= 1 + 1e-12

    def __call__(self, block: Floats, first: int) -> None:
        """`block` is (n, H, d) or (n, 1, d), for the episodes from `first` on."""
        if self._convex and block.min() >= 0 and block.max() <= 1:
            return
        if not (finite := np.isfinite(block).all(axis=(1, 2))).all():
            found = f"{self._name}: the loss vector of episode {first + finite.argmin()}"
            raise InputError(f"{found} has NaN or infinity: give finite numbers")
        changed = np.flatnonzero(np.r_[True, (block[1:] != block[:-1]).any(axis=(1, 2))])
        (horizon, states, actions), table = self._table.shape, self._table
        step = 1 + 2**20 // (states * actions)
        for episodes in np.split(changed, range(step, len(changed), step)):
            for h in range(horizon):
                theta = block[episodes, min(h, block.shape[1] - 1)]
                values = table.values[h].reshape(-1, table.width)
                if table.width == table.dimension:
                    losses = theta @ values.T
                else:
                    coordinates = table.offsets[h].reshape(-1, 1) + np.arange(table.width)
                    losses = np.vecdot(theta[:, coordinates], values)
                if not (losses.min() >= -TOLERANCE and losses.max() <= 1 + TOLERANCE):
                    k, pair = np.argwhere(~(abs(losses - 0.5) <= 0.5 + TOLERANCE))[0]
                    raise InputError(
                        f"{self._name} gives the loss {losses[k, pair]:.6g} in episode "
                        f"{first + episodes[k]} at layer {h}, state {pair // actions}, action "
                        f"{pair % actions}: rescale the losses to [0, 1]"
                    )


def _shown_features(mdp: MDP, table: Features) -> Features:
    return table


def _block_size(table: Features) -> int:
    return 1 + _BLOCK_NUMBERS // (table.shape[0] * table.dimension)


def _label(name: str, adversary: Adversary) -> str:
    return f"{name}:noise=true" if adversary.noise else name
