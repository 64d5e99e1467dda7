"""A short run of Algorithm 3, kept episode by episode, on whose states lemmas are tested."""

from typing import NamedTuple

import numpy as np

from optmdp.algebra.matrices import product
from optmdp.arrays import Bools, Floats
from optmdp.episodes import drive, start
from optmdp.learners.logdet_ftrl.learner import LogdetFTRL, Refresh
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.lemmas.base import Trial

TAU = 8
EPOCHS = 8


class Episode(NamedTuple):
    """What Algorithm 3 holds after episode k."""

    constants: LogdetFTRL
    policy: Floats  # pi_k, (H, S, A)
    sigma_inverse: Floats  # of equation (11)
    lambda_inverse: Floats
    known: Bools  # Z, (H, S)
    bonus: Quadratic  # OBME's answer


class Run(NamedTuple):
    total: int  # K, with the exploration
    episodes: list[Episode]  # those after the exploration
    losses: list[Quadratic]  # Gamma_k - B_k, which FTRL is fed

    @property
    def epoch_ends(self) -> list[Episode]:
        return self.episodes[2 * TAU - 1 :: 2 * TAU]


def real_run(trial: Trial) -> Run:
    """The printed algorithm, with constants that move the policy within so few episodes."""
    return trial.shared(_run)


def _run(trial: Trial) -> Run:
    mdp = trial.instance.mdp
    budget = 8 * mdp.dimension * mdp.horizon
    constants = {"eta": 3 / mdp.horizon, "gamma": 0.1, "beta": 0.02, "alpha": 1.0, "rho": 0.5}
    explore = {"eps_cov": 0.5, "budget": budget, "minimiser": "lsvi-ucb"}
    learner = LogdetFTRL(preset="paper", tau=TAU, **constants, **explore)
    # One more episode, since a learner is not sent the batch that ends its run.
    run = Run(budget + 2 * TAU * EPOCHS + 1, [], [])

    def keep(seen: Refresh) -> None:
        batch, inverse, bonus = seen.half.episodes, seen.half.sigma_inverse, seen.bonus
        this = np.arange(TAU) == len(run.episodes) % TAU
        q = product(inverse, batch.features.sum(batch.losses_to_go * this))  # (12)
        policy = seen.policy.table(mdp.features)
        run.losses.append(Quadratic(-bonus.matrix, q - bonus.vector))
        run.episodes.append(
            Episode(seen.constants, policy, inverse, seen.history.inverse, seen.known, bonus)
        )

    arena = trial.instance.arena(run.total, trial.seed)
    task = arena.task(trial.solvers)
    task.observer = keep
    drive(start(learner, task), arena)
    return run


def some_states(trial: Trial, count: int) -> list[tuple[int, int]]:
    """Up to `count` random (layer, state), with a choice of actions where the MDP has such."""
    choices = np.count_nonzero(trial.instance.mdp.features.available, axis=-1)
    places = np.argwhere(choices >= min(2, choices.max()))
    return [(h, s) for h, s in trial.rng.permutation(places)[:count].tolist()]
