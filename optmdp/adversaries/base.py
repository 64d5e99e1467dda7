"""What an adversary is: a stream of loss vectors."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.mdp import MDP, Features, Policy
from optmdp.mdp.loss_range import LossRange, RewardScale
from optmdp.specs import Options


class Played(NamedTuple):
    """What the learner did in n episodes."""

    policies: list[Policy]
    choices: Ints  # (n,): the policy of each episode
    table: Features  # (H, S, A)
    states: Ints  # (H, n): rows of the table
    actions: Ints  # (H, n)


@dataclass(frozen=True)
class LossSequence:
    """loss_k(s, a) = g(s, a)' theta_{k,h}, with theta streamed in blocks.

    g is the MDP's phi for arbitrary loss vectors. A blend of two fixed losses needs only those
    two as g, which keeps an episode's cost free of d.
    """

    features: Callable[[MDP, Features], Features]  # g on a table of the MDP's states
    blocks: Iterator[Floats]  # theta for the next episodes: (n, H, m), or (n, 1, m) for all layers
    shared: bool = False  # a promise that each episode has one loss vector for all its layers
    blend: bool = False  # a promise that theta is (1 - w, w) in all layers, with w in [0, 1]
    loss_range: LossRange | None = None  # if it is known without reading the blocks
    rewards: RewardScale | None = None  # if the losses were made from rewards
    notes: Sequence[str] = ()  # what the user should be told
    watch: Callable[[Played], None] | None = None  # is shown a block's episodes before the next


class Adversary(Options):
    """Chooses every episode's losses. It is oblivious, unless its sequence has a `watch`."""

    noise: bool = False  # observe an end of the losses' range at random, with the loss as its mean

    @abstractmethod
    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        """The losses of a run of `episodes` episodes."""
