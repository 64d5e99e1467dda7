"""The comparator of dynamic regret: sum_k V*(theta_k), each episode's least expected loss.

It is exact while there are few distinct loss vectors to plan for. Past that, on each stretch of
episodes between two checkpoints, with pi the best fixed policy for the stretch,

    sum_k V*(theta_k)  =  V*(sum_k theta_k)  -  sum_k [V^pi(theta_k) - V*(theta_k)]

and only the last sum, whose terms are never negative, is estimated from a sample. Term k is 0 at
the stretch's mean vector, and at most the sum over all pairs of |g(s, a)' (theta_k - that mean)|.
So episodes are sampled in proportion to a bound on that sum, and rare large ones are not missed.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.episodes.priority_sample import PrioritySample
from optmdp.linalg.batched_backup import least_losses
from optmdp.mdp import Features, LinearMDP

_Words: TypeAlias = NDArray[np.uint64]

ALWAYS_EXACT = 10_000  # episodes
FEW = 1024  # distinct loss vectors, or more where planning is cheap beside the run
LEAST_SAMPLE = 4  # episodes of a stretch
MOST_SAMPLED = 30_000  # episodes of a run
MOST_PIECES = 256  # of V* along a blend


class DynamicComparator:
    """Meets a run's loss vectors in blocks, and gives each stretch's sum of V*."""

    def __init__(
        self, mdp: LinearMDP, g: Features, blend: bool, checkpoints: Ints, seed: int
    ) -> None:
        self._mdp, self._g, self._blend = mdp, g, blend
        self._checkpoints, self._rng = checkpoints, np.random.default_rng(seed)
        self._episodes = int(checkpoints[-1])
        self._met = self._exact_until = 0
        self._exact = np.zeros(len(checkpoints))
        self._samples: dict[int, PrioritySample] = {}  # by stretch, of the episodes past that
        self._known: dict[int, float] = {}  # V* by the hash of theta
        self.estimated, self.variance = False, 0.0  # of the sums given so far

    def meet(self, block: Floats) -> None:
        """The vectors of the next episodes."""
        first, self._met = self._met, self._met + len(block)
        least = self._exactly(block) if self._exact_until == first else None
        begin, end = self._checkpoints.searchsorted([first, self._met - 1], side="right")
        cuts = self._checkpoints[begin:end] - first
        if least is not None:
            self._exact[begin : end + 1] += np.add.reduceat(least, np.concatenate([[0], cuts]))
            self._exact_until = self._met
            return
        for index, part in enumerate(np.split(block, cuts), begin):
            if index not in self._samples:
                self._samples[index] = self._new_sample(index)
            self._samples[index].add(part)

    def stretch(self, index: int) -> float:
        """sum_k V*(theta_k) on the next stretch."""
        least = float(self._exact[index])
        if sample := self._samples.pop(index, None):
            mean, vectors = self._best_mean(sample.total), sample.vectors
            gaps = np.maximum((mean * vectors).sum(axis=(1, 2)) - self._least(vectors), 0)
            gap, variance = sample.estimate(gaps)
            least += float(np.vdot(mean, sample.total)) - gap
            self.estimated, self.variance = True, self.variance + variance
        return least

    def _new_sample(self, index: int) -> PrioritySample:
        first = max(self._exact_until, self._checkpoints[index - 1] if index else 0)
        episodes = int(self._checkpoints[index] - first)
        count = max(LEAST_SAMPLE, episodes * self._affordable // self._episodes)
        return PrioritySample(count, episodes, self._scales, self._rng)

    def _exactly(self, block: Floats) -> Floats | None:
        """V* of each vector, unless that needs too many plans."""
        if self._blend:
            weights = block[:, 0]
            if weights[:, 0] @ weights[:, 1] == 0:  # every episode plays one end or the other
                return np.asarray(weights @ self._at_ends)
            if self._knots is not None:
                return np.asarray(np.interp(weights[:, 1], *self._knots))
        most = ALWAYS_EXACT if self._episodes <= ALWAYS_EXACT else max(FEW, self._affordable // 3)
        kinds, firsts, hashes = _distinct(block.reshape(len(block), -1).view(np.uint64), most)
        new = [kind for kind, key in enumerate(hashes.tolist()) if key not in self._known]
        if len(self._known) + len(new) > most:
            return None
        self._known.update(zip(hashes[new].tolist(), self._least(block[firsts[new]]), strict=True))
        return np.array([self._known[key] for key in hashes.tolist()])[kinds]

    def _least(self, vectors: Floats) -> Floats:
        """V* of each of n vectors."""
        return least_losses(self._mdp.factors, self._mdp.psi, self._mdp.start, self._g, vectors)

    def _best_mean(self, theta: Floats) -> Floats:
        """The mean loss feature (H, m) of the best policy for theta (H, m)."""
        mdp = self._mdp
        return self._g.sum(mdp.occupancy(mdp.plan(self._g.dot(theta))[0]))

    @cached_property
    def _at_ends(self) -> Floats:
        return self._least(np.eye(2)[:, None])

    @cached_property
    def _knots(self) -> tuple[Floats, Floats] | None:
        """The corners (w, V*) of V*(1 - w, w), unless there are too many.

        V* is the least of one line for each policy. Where two of its lines cross, either that is
        a corner, or the best policy there gives a new line (Eisner and Severance's method).
        """

        def line(w: float) -> Floats:
            return np.asarray(self._best_mean(np.tile([1 - w, w], (self._mdp.horizon, 1))).sum(0))

        left, right = line(0), line(1)
        knots, pending = [(0.0, left[0]), (1.0, right[1])], [(left, right)]
        while pending:
            if len(knots) + len(pending) > MOST_PIECES:
                return None
            left, right = pending.pop()
            rounding = 1e-13 * np.abs([left, right]).max()
            lead, lag = right[0] - left[0], left[1] - right[1]
            if min(lead, lag) > rounding:
                w = lead / (lead + lag)
                if (left - (middle := line(w))) @ [1 - w, w] > rounding:
                    pending += [(left, middle), (middle, right)]
                else:
                    knots.append((w, middle @ [1 - w, w]))
        shares, least = np.array(sorted(knots)).T.copy()
        return shares, least

    @cached_property
    def _affordable(self) -> int:
        """The plans that a few milliseconds, and a few percent of the run's time, pay for."""
        mdp = self._mdp
        work = 300 + mdp.factors.values.size + self._g.values.size + mdp.psi.mass.size
        return min(MOST_SAMPLED, (10**7 + 3 * self._episodes * mdp.horizon) // work)

    @cached_property
    def _scales(self) -> Floats:
        """sum_{s, a} |g(s, a)|, as (H, m)."""
        g = self._g.distinct_layers
        sums = replace(g, values=abs(g.values)).sum(g.available.astype(float))
        return np.broadcast_to(sums, (self._mdp.horizon, g.dimension)).copy()


@kernel
def _distinct(rows: _Words, most: int) -> tuple[Ints, Ints, _Words]:
    """Each row's kind, and each kind's first row and 64-bit hash. It stops at `most` + 1 kinds."""
    room = min(len(rows), most + 1)
    kinds, firsts = np.empty(len(rows), np.int64), np.empty(room, np.int64)
    hashes, slots, count = np.empty(room, np.uint64), np.full(2 * room + 1, -1), 0
    golden, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for k in range(len(rows)):
        key = np.uint64(0)
        for i in range(rows.shape[1]):
            bits = rows[k, i] + np.uint64(i) * golden
            bits = (bits ^ (bits >> half)) * golden
            bits = (bits ^ (bits >> half)) * golden
            key += bits ^ (bits >> half)
        slot: Any = np.int64((key >> half) * np.uint64(len(slots)) >> half)
        while slots[slot] >= 0 and hashes[slots[slot]] != key:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if slots[slot] < 0:
            slots[slot], firsts[count], hashes[count] = count, k, key
            count += 1
        kinds[k] = slots[slot]
        if count > most:
            break
    return kinds, firsts[:count], hashes[:count]
