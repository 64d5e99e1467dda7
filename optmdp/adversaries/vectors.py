"""The user's own loss vectors, from a subclass or a function.

They are vectors theta_{k,h} for the features that learners see, of any size and sign.
"""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optmdp.adversaries.base import Adversary, LossSequence, Played
from optmdp.arrays import Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.mdp import MDP, Features, Policy
from optmdp.mdp.checks import MAX_MAGNITUDE, WITHIN_LIMIT
from optmdp.specs import write_spec

_BLOCK_NUMBERS = 2**18


class Episode(NamedTuple):
    """What the learner did in one episode."""

    policy: Policy
    states: Ints  # (H,): they name the states of a finite MDP, and mean nothing in another
    actions: Ints  # (H,)
    features: Floats  # (H, d): phi of each step


class VectorAdversary(Adversary):
    """The base for an adversary that yields each episode's loss vector."""

    reacts: ClassVar[bool] = False  # if so, each `yield` in `vectors` returns that `Episode`

    shared_losses: bool = False  # a promise that all layers have one vector, which learners may use

    @abstractmethod
    def vectors(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Iterable[ArrayLike]:
        """theta_k for k = 0, 1, ...: each (H, d), or (d,) for all layers alike."""

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        stream = iter(self.vectors(mdp, episodes, rng))
        shape = mdp.finest.horizon, mdp.finest.dimension
        size, watch = block_size(shape), None
        if self.reacts:
            if not isinstance(stream, Generator):
                raise InputError(f"{self} reacts, so vectors must be a generator: use yield")
            size, (stream, watch) = 1, _sent_each_episode(stream)

        def blocks() -> Iterator[Floats]:
            for first in range(0, episodes, size):
                block = np.empty((min(size, episodes - first), *shape))
                k = -1
                for k, theta in enumerate(islice(stream, len(block))):
                    block[k] = self._shaped(theta, shape, first + k)
                if k + 1 < len(block):
                    raise InputError(f"{self} ends after {first + k + 1} episodes: give {episodes}")
                check_finite(self, block, first)
                yield self._one_layer(block, first) if self.shared_losses else block

        return LossSequence(shown_features, blocks(), shared=self.shared_losses, watch=watch)

    def _shaped(self, theta: ArrayLike, shape: tuple[int, int], episode: int) -> Floats:
        if not (isinstance(theta, np.ndarray) and theta.dtype == float):
            theta = finite_array(f"{self}: the loss vector of episode {episode}", theta)
        if theta.shape not in (shape, shape[1:]):
            found = f"{self}: the loss vector of episode {episode} has shape {theta.shape}"
            raise InputError(f"{found}: give (H, d) = {shape}, or (d,)")
        return theta

    def _one_layer(self, block: Floats, first: int) -> Floats:
        if (differ := (block != block[:, :1]).any(axis=(1, 2))).any():
            found = f"{self}: the layers' loss vectors differ in episode {first + differ.argmax()}"
            raise InputError(f"{found}: make them equal, or drop shared_losses")
        return block[:, :1]


class LossFunction(VectorAdversary):
    """theta_k = function(k), with episodes counted from 0."""

    function: Callable[[int], Any]

    def __str__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return label(name, self, "function")

    def vectors(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Iterable[ArrayLike]:
        try:
            inspect.signature(self.function).bind(0)
        except TypeError:
            raise InputError(f"{self} must take one argument, the episode's number") from None
        except ValueError:  # a built-in function may have no signature to read
            pass
        return map(self.function, range(episodes))


def _sent_each_episode(
    vectors: Generator[ArrayLike, Episode | None],
) -> tuple[Iterator[ArrayLike], Callable[[Played], None]]:
    """The generator's vectors, and a `watch` whose episode it is sent for the next one."""
    latest = None

    def watch(played: Played) -> None:
        nonlocal latest
        phi = played.table.at(played.states, played.actions).dense()
        policy = played.policies[played.choices[0]]
        latest = Episode(policy, played.states[:, 0], played.actions[:, 0], phi[:, 0])

    def replies() -> Iterator[ArrayLike]:
        with suppress(StopIteration):
            while True:
                yield vectors.send(latest)

    return replies(), watch


def check_finite(adversary: Adversary, block: Floats, first: int) -> None:
    """`block` is (n, H, d) or (n, 1, d), for the episodes from `first` on."""
    if not -MAX_MAGNITUDE <= block.min() <= block.max() <= MAX_MAGNITUDE:
        k, h, i = np.argwhere(~(abs(block) <= MAX_MAGNITUDE))[0]
        value = "NaN" if np.isnan(block[k, h, i]) else f"{block[k, h, i]:.6g}"
        found = f"{adversary}: the loss vector of episode {first + k} has {value}"
        raise InputError(f"{found} at layer {h}, coordinate {i}: {WITHIN_LIMIT}")


def shown_features(mdp: MDP, table: Features) -> Features:
    return table


def block_size(shape: tuple[int, ...]) -> int:
    """How many episodes' vectors of this shape are handled at once."""
    return 1 + _BLOCK_NUMBERS // int(np.prod(shape))


def label(name: str, adversary: Adversary, source: str) -> str:
    """A spec for an adversary whose field `source` is shown as `name`."""
    fields = type(adversary).model_fields
    values = {key: getattr(adversary, key) for key in fields if key != source}
    return write_spec(name, {key: v for key, v in values.items() if v != fields[key].default})
