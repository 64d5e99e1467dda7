"""Section 3.2 and Lemma 4: what is lost by discretising the states and the policies."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from optmdp.arrays import Floats
from optmdp.lemmas.base import Bound, LinearLemma, Trial
from optmdp.lemmas.instance import Instance
from optmdp.mdp.discretise import discretise


class RoundedFeatures(LinearLemma):
    """Section 3.2: moving each feature by epsilon leaves a misspecification of epsilon d."""

    name: ClassVar[str] = "3.2"
    trials: ClassVar[int] = 50
    effort: ClassVar[int | None] = 200

    epsilon: float | None = Field(None, ge=1e-6, le=1)  # by default 0.001 / d to 1 / d

    def trial(self, trial: Trial) -> Iterator[Bound]:
        instance, mdp, d = trial.instance, trial.instance.mdp, trial.instance.mdp.dimension
        epsilon = self.epsilon or 10 ** trial.rng.uniform(-3, 0) / d
        coarse = discretise(mdp, epsilon)
        rounded = coarse.mdp.features[np.arange(mdp.horizon)[:, None], coarse.states]
        phi, witness = rounded.dense(), {"epsilon": epsilon}
        moved = np.linalg.norm(phi - instance.features, axis=-1).max()
        yield Bound("no feature moves further", moved, epsilon, witness=witness, auxiliary=True)

        transitions = abs(phi[:-1] @ instance.psi[:, None] - instance.transitions).sum(axis=-1)
        yield Bound("transitions", transitions, epsilon * d, trivial=2, witness=witness)
        losses = np.abs([rounded.dot(mdp.features.fit(loss)) - loss for loss in instance.losses])
        limit = epsilon * math.sqrt(d)
        yield Bound("losses", losses, limit, trivial=1, witness=witness)


class PolicyNet(LinearLemma):
    """Lemma 4: over K episodes, some policy of (5) is within sqrt(d) H^2 of the best of all."""

    name: ClassVar[str] = "4"
    trials: ClassVar[int] = 200
    effort: ClassVar[int | None] = 1000

    episodes: float | None = Field(None, ge=1, le=1e6)  # K; by default 2 to 20 times sqrt(d) H

    def trial(self, trial: Trial) -> Iterator[Bound]:
        """The net is a shifted grid with cells of diameter 2, projected into the ball."""
        instance, mdp, rng = trial.instance, trial.instance.mdp, trial.rng
        d, H = mdp.dimension, mdp.horizon
        K = math.ceil(self.episodes or 2 * 10 ** rng.random() * math.sqrt(d) * H)
        shares = rng.dirichlet([0.5] * len(instance.losses), H)
        total = K * np.einsum("hm,mhsa->hsa", shares, instance.losses)
        xi = mdp.features.fit(mdp.q_values(total) * mdp.features.available)

        # The proof's theta, and the longest one of its direction, which rounding turns least.
        lengths = np.maximum(np.linalg.norm(xi, axis=1, keepdims=True), 1e-300)
        wanted = np.stack([xi / (H * math.sqrt(d)), K * xi / lengths])
        spacing, shift = 2 / math.sqrt(d), rng.random(d)
        thetas = spacing * (np.round(wanted / spacing - shift) + shift)
        thetas /= np.maximum(1, np.linalg.norm(thetas, axis=-1, keepdims=True) / K)
        trial.policies += len(thetas)

        best = mdp.plan(total)[1]
        found = min(mdp.value(policy, total) for policy in instance.argmin_policies(thetas))
        # Two bad policies do not refute the lemma. That takes a bound on the whole class.
        least = mdp.plan(total + K * H * _never_chosen(instance))[1]
        yield Bound(
            "the class has a near-optimal policy",
            found - best,
            math.sqrt(d) * H**2,
            least=least - best,
            trivial=K * H,
            witness={"summed_losses": total, "thetas": thetas},
        )


def _never_chosen(instance: Instance) -> Floats:
    """1 for each action that loses every argmin to an earlier one of the same feature."""
    phi, available = instance.features, instance.mdp.features.available
    hidden = np.zeros(available.shape)
    for a in range(1, instance.mdp.actions):
        same = (phi[:, :, :a] == phi[:, :, a, None]).all(axis=-1) & available[..., :a]
        hidden[..., a] = same.any(axis=-1)
    return hidden
