"""Lemma 21: the dilated bonuses of later layers telescope."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from optmdp.lemmas.base import Bound, Lemma, Trial


class Telescope(Lemma):
    """Lemma 21: under (21) and (22), reg-term <= g + f H K + (1 + 1/H) sum_k E B_k(s_1, a).

    A trial is one episode with any policies, bonuses and Z, and the least f and g that they allow.
    Q is in both reg-term and g, and cancels.
    """

    name: ClassVar[str] = "21"
    effort: ClassVar[int | None] = 1000
    caveat: ClassVar[str] = "synthetic policies, bonuses and known sets"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        instance, mdp, rng = trial.instance, trial.instance.mdp, trial.design
        real, H = mdp.features.available, mdp.horizon
        weights = rng.exponential(size=(2, *real.shape)) * real
        played, best = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
        known = rng.random(real.shape[:2]) < rng.uniform(0.5, 1.5)
        known[0] = True
        b, surplus = rng.random(real.shape), rng.normal(size=real.shape) * 10 ** rng.uniform(-3, 0)

        B = b + surplus
        for h in reversed(range(H - 1)):
            B[h] += (1 + 1 / H) * instance.expected_next(np.vecdot(played, B) * known)[h]
        f = max(0, -surplus[real].min())  # (21)

        good = instance.occupancy_within(best, known)
        own, comparator = np.vecdot(played, B), np.vecdot(best, B)
        trial.policies += 2
        yield Bound(
            "the bonuses telescope",
            np.vdot(good, own - comparator + np.vecdot(best, b) + own / H),  # reg-term - g, by (22)
            f * H + (1 + 1 / H) * mdp.start @ own[0],
            witness={"policy": played, "comparator": best, "known": known, "b": b, "B": B},
        )
