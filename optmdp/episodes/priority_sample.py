"""A sample of a stream of loss vectors that does not miss the rare large ones.

This is priority sampling (Duffield, Lund and Thorup). Episode k has a size w_k and a uniform
ticket u_k, and the n of greatest priority w_k / u_k are kept. With tau the next priority, an
episode's chance is min(1, w_k / tau), so a large one is certain. The episodes with u_k <= n / N
are kept too, so that none has less chance than in a uniform sample.
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel


class PrioritySample:
    """About `count` of `episodes` vectors (H, m), which come in blocks.

    A vector's size is sum_{h, i} scales[h, i] |theta[h, i] - the mean so far|.
    """

    def __init__(self, count: int, episodes: int, scales: Floats, rng: np.random.Generator) -> None:
        self._count, self._least_chance = count, count / episodes
        self._scales, self._rng = scales, rng
        self._met, self._tau = 0, 0.0
        self._sizes, self._tickets = np.empty(0), np.empty(0)
        self.vectors = np.empty((0, *scales.shape))  # those kept
        self.total = np.zeros(scales.shape)  # of all

    def add(self, block: Floats) -> None:
        """The next vectors, (n, H, m) or (n, 1, m)."""
        self._met += len(block)
        self.total += np.einsum("khi->hi", block)
        scales = self._scales if block.shape[1] > 1 else self._scales.sum(axis=0, keepdims=True)
        sizes = np.r_[self._sizes, _distances(block, self.total / self._met, scales)]
        tickets = np.r_[self._tickets, 1 - self._rng.random(len(block))]
        priorities = sizes / tickets
        if len(priorities) > self._count:
            self._tau = max(self._tau, -np.partition(-priorities, self._count)[self._count])
        kept = (priorities > self._tau) | (tickets <= self._least_chance)
        old, new = np.split(kept, [len(self.vectors)])
        layers = np.broadcast_to(block[new], (new.sum(), *self.total.shape))
        self.vectors = np.concatenate([self.vectors[old], layers])
        self._sizes, self._tickets = sizes[kept], tickets[kept]

    def estimate(self, values: Floats) -> tuple[float, float]:
        """Unbiased estimates of a sum over all episodes and of its variance, from those kept."""
        chances = self._sizes / self._tau if self._tau else np.sign(self._sizes)
        chances = np.maximum(chances, self._least_chance).clip(max=1)
        terms = values / chances
        return float(terms.sum()), float(terms**2 @ (1 - chances))


@kernel
def _distances(vectors: Floats, centre: Floats, scales: Floats) -> Floats:
    distances = np.empty(len(vectors))
    for k in range(len(vectors)):
        distance = 0.0
        for h in range(vectors.shape[1]):
            for i in range(vectors.shape[2]):
                distance += scales[h, i] * abs(vectors[k, h, i] - centre[h, i])
        distances[k] = distance
    return distances
