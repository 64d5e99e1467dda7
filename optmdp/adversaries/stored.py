"""Loss vectors that exist before the run: in an array or a .npy file."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, SkipValidation

from optmdp.adversaries.base import Adversary, LossSequence
from optmdp.adversaries.vectors import block_size, check_finite, label, shown_features
from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.mdp import MDP
from optmdp.mdp.importers.numpy_files import map_npy


class Stored(Adversary):
    """A series of loss vectors, all checked before the first episode."""

    repeat: PositiveInt = 1  # play the whole series this many times over

    @abstractmethod
    def rows(self) -> int:
        """The episodes in one pass through the series."""

    def _blocks(self, load: Callable[[], NDArray[Any]], episodes: int) -> Iterator[Floats]:
        """The rows of `load()`, round and round. A file is mapped anew, so played pages go."""
        rows, *shape = load().shape
        if rows * self.repeat < episodes:
            found = f"{self} has losses for {rows * self.repeat:,} of {episodes:,} episodes"
            raise InputError(f"{found}: run fewer, give a row for each, or set repeat=N")
        size = block_size(tuple(shape))

        def block(first: int, stop: int) -> Floats:
            k = slice(first, stop) if stop <= rows else np.arange(first, stop) % rows
            return np.array(load()[k], float, order="C").reshape(stop - first, -1, shape[-1])

        for first in range(0, used := min(rows, episodes), size):
            check_finite(self, block(first, min(first + size, used)), first)
        return (block(first, min(first + size, episodes)) for first in range(0, episodes, size))


class _Vectors(Stored):
    @abstractmethod
    def _open(self) -> NDArray[Any]: ...

    def rows(self) -> int:
        return len(np.atleast_1d(self._open()))

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        stored, horizon, d = self._open(), mdp.finest.horizon, mdp.finest.dimension
        if stored.dtype.kind not in "biuf":
            raise InputError(f"{self} holds {stored.dtype}: give real numbers")
        if stored.shape[1:] not in [(horizon, d), (1, d), (d,)]:
            raise InputError(
                f"{self} has shape {stored.shape}: give (K, H, d) = (K, {horizon}, {d}) for "
                f"{mdp.name}, or (K, {d}) for all layers alike"
            )
        shared = stored.shape[1:] in [(1, d), (d,)]
        return LossSequence(shown_features, self._blocks(self._open, episodes), shared=shared)


class LossArray(_Vectors):
    """Loss vectors in an array, (K, H, d) or (K, d)."""

    array: SkipValidation[Any]

    def __str__(self) -> str:
        return label("array", self, "array")

    def _open(self) -> NDArray[Any]:
        return np.asarray(self.array)


class LossFile(_Vectors):
    """Loss vectors in a file, (K, H, d) or (K, d), streamed from the disk."""

    name: ClassVar[str] = "a .npy file"

    path: Path = Field(exclude=True)  # not an option: a spec gives it as its name

    def __str__(self) -> str:
        return label(str(self.path), self, "path")

    def _open(self) -> NDArray[Any]:
        return map_npy(self.path)
