"""What an adversary is: an oblivious stream of loss vectors."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from optmdp.arrays import Floats
from optmdp.mdp import MDP, Features
from optmdp.mdp.loss_range import LossRange, RewardScale
from optmdp.specs import Options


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


class Adversary(Options):
    """Chooses every episode's losses without looking at the learner."""

    noise: bool = False  # observe an end of the losses' range at random, with the loss as its mean

    @abstractmethod
    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        """The losses of a run of `episodes` episodes."""
