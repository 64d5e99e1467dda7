"""Posterior sampling (Osband, Russo and Van Roy, 2013), on losses.

On dense features it is randomised least-squares value iteration (Osband, Van Roy and Wen, 2016).
The guarantees of both are for a fixed loss of known range. Here the range is that of the losses
met, so new states get the bonus of `optmdp.learners.optimism.count_bonus`.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from optmdp.arrays import Floats
from optmdp.learners.base import Learner, Play, Plays, Task, Units
from optmdp.learners.optimism.count_bonus import CountBonus
from optmdp.learners.optimism.optimistic_backup import optimistic_backup
from optmdp.learners.parts.history import History
from optmdp.learners.parts.visited import MEMORY
from optmdp.learners.rivals.regression import LossRegression
from optmdp.linalg.matrices import product, ridge_inverse
from optmdp.linalg.transitions import Transitions
from optmdp.mdp import greedy_policy
from optmdp.mdp.costs import Costs
from optmdp.mdp.limits import Footprint
from optmdp.specs import Ranges


class Psrl(Learner):
    """Greedy in an MDP that is drawn from the posterior."""

    name: ClassVar[str] = "psrl"
    units: ClassVar[Units] = "natural"
    learns_from: ClassVar[tuple[str, ...]] = "bandit", "total", "delayed"
    reads_contexts: ClassVar[bool] = True
    footprint: ClassVar[Footprint] = Footprint(pairs=6, features=2, matrices=14)
    ranges: ClassVar[Ranges] = {
        "noise": (0.005, 0.5),
        "prior": (0.002, 0.2),
        "hope": (-1.0, 3.0),
        "forget": (1e-6, 0.3),
    }

    noise: NonNegativeFloat = 0.05  # of a loss, as a share of the losses' spread
    prior: PositiveFloat = 0.02  # observations that the prior is worth
    hope: float = 1.0  # the prior's loss is this many spreads below the least met
    forget: float = Field(0.0, ge=0, lt=1)  # the share of a loss's weight lost in an episode
    growth: NonNegativeFloat = 0.01  # draw again when the data has grown by this share
    memory: PositiveInt = MEMORY

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        history, rng = History(task, self.memory), task.rng
        losses = LossRegression(task, history, self.forget)
        while True:
            states, least, spread = history.states, task.scale.least, task.scale.spread
            theta, _ = losses.fit(self.prior, least - self.hope * spread)
            theta = theta / spread + self.noise * _normal(rng, losses.gram, task.shared_losses)
            transitions, inverse = history.transitions, ridge_inverse(history.gram, self.prior)
            counts = CountBonus(history, inverse)
            if states.width == 1:
                transitions, inverse = _dirichlet(rng, history, self.prior, task.shared_transitions)
            else:  # each later step adds its noise to V
                later = np.arange(task.horizon)[::-1, None]
                theta += self.noise * np.sqrt(later) * _normal(rng, history.gram, False)
            drawn = Costs(vector=theta, matrix=-max(self.hope, 0) * counts.of_untried(losses.tries))
            plan = optimistic_backup(
                states, transitions, inverse, drawn(states) - counts.of_states()
            )

            policy = greedy_policy(replace(drawn, vector=theta + plan.weights))
            batch = yield Play(policy, losses.play_length(self.growth))
            history.add(batch.confirmed)
            losses.add(batch)


def _normal(rng: np.random.Generator, gram: Floats, shared: bool) -> Floats:
    """A draw from N(0, (I + gram)^-1) for each layer, or one for all."""
    covariance = ridge_inverse(gram[:1] if shared else gram, 1.0)
    width = covariance.shape[-1]
    blocks = covariance.reshape(-1, width, width)
    root = np.asarray(np.sqrt(blocks) if width == 1 else np.linalg.cholesky(blocks), float)
    return product(
        root.reshape(len(covariance), -1, width), rng.standard_normal(covariance.shape[:2])
    )


def _dirichlet(
    rng: np.random.Generator, history: History, prior: float, shared: bool
) -> tuple[Transitions, Floats]:
    """A draw of each pair's next states, as masses and the inverse (H, d, 1) of their totals.

    The prior's mass is in the totals alone, which sends it to the best state.
    """
    seen, (horizon, dimension, _) = history.transitions, history.gram.shape
    counts, pairs, successors, _ = seen.stored
    mass = rng.standard_gamma(counts)
    totals = rng.standard_gamma(prior, (len(mass), dimension)) + 1e-300
    np.add.at(totals, (np.arange(len(mass))[:, None], pairs), mass[..., 0])
    inverse = np.zeros((horizon, dimension, 1))
    inverse[:-1, :, 0] = 1 / totals
    if shared and horizon > 1:
        return Transitions.repeated(mass[0], pairs[0], successors[0], horizon - 1), inverse
    return replace(seen, mass=mass), inverse
