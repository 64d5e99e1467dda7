"""Real runs of the paper's algorithms, kept episode by episode, on which lemmas are tested."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from optmdp.adversaries import make_adversary
from optmdp.arrays import Bools, Floats
from optmdp.episodes import Arena, drive, start
from optmdp.episodes.arena import policies_of
from optmdp.episodes.driver import Started
from optmdp.learners import Batch, Learner, Play
from optmdp.learners.logdet_ftrl.learner import LogdetFTRL
from optmdp.learners.logdet_ftrl.options import LogdetOptions
from optmdp.learners.logdet_ftrl.printed import Refresh
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.lemmas.base import Bound, Trial
from optmdp.linalg.matrices import product
from optmdp.mdp import LinearMDP

TAU = 8
EPOCHS = 8


class Episode(NamedTuple):
    """What Algorithm 3 holds after episode k."""

    constants: LogdetOptions
    policy: Floats  # pi_k, (H, S, A)
    sigma_inverse: Floats  # of equation (11)
    lambda_inverse: Floats
    known: Bools  # Z, (H, S)
    bonus: Quadratic  # OBME's answer


class Run(NamedTuple):
    episodes: list[Episode]  # those after the exploration
    losses: list[Quadratic]  # Gamma_k - B_k, which FTRL is fed

    @property
    def epoch_ends(self) -> list[Episode]:
        return self.episodes[2 * TAU - 1 :: 2 * TAU]

    def keep(self, mdp: LinearMDP, seen: Refresh) -> None:
        """Add the episode that an observer of Algorithm 3 is shown."""
        batch, inverse, bonus = seen.half.episodes, seen.half.sigma_inverse, seen.bonus
        this = np.arange(len(batch)) == len(self.episodes) % len(batch)
        q = product(inverse, batch.features.sum(batch.losses_to_go * this))  # (12)
        policy = seen.policy.table(mdp.features)
        self.losses.append(Quadratic(-bonus.matrix, q - bonus.vector))
        self.episodes.append(
            Episode(seen.constants, policy, inverse, seen.history.inverse, seen.known, bonus)
        )


def printed_algorithm(horizon: int, budget: int, shrink: float = 1.0) -> LogdetFTRL:
    """Algorithm 3, with constants that move its policy within a few hundred episodes.

    `shrink` is K^(-1/4) relative to such a run, and each constant takes the paper's power of it.
    """
    return LogdetFTRL(
        preset="paper",
        eta=3 / horizon * shrink,
        gamma=0.1 * shrink**2,
        beta=0.02 * shrink,
        alpha=shrink**-3,
        tau=round(TAU / shrink**2),
        rho=0.5 * shrink,
        eps_cov=0.5,
        budget=budget,
        minimiser="lsvi-ucb",
    )


def real_run(trial: Trial) -> Run:
    """A few epochs of the printed algorithm, against `drifting`."""
    return trial.shared(_run)


def _run(trial: Trial) -> Run:
    mdp = trial.instance.mdp
    budget = 8 * mdp.dimension * mdp.horizon
    # One more episode, since a learner is not sent the batch that ends its run.
    arena = trial.instance.arena(budget + 2 * TAU * EPOCHS + 1, trial.seed)
    run, task = Run([], []), arena.task(trial.solvers)
    task.observer = partial(run.keep, mdp)
    drive(start(printed_algorithm(mdp.horizon, budget), task).plays, arena)
    return run


class Recorded(NamedTuple):
    """A whole run of a learner, with all that its regret is made of."""

    learner: Started
    plays: list[tuple[Play, Batch]]
    loss: Callable[[int], Floats]  # of episode k, (H, S, A)
    values: Floats  # the expected loss of each episode's policy
    best_policy: Floats
    least_loss: float  # that policy's, in all
    regret: float  # by the arena's own account


def recorded_run(
    trial: Trial, learner: Learner, episodes: int, observer: Callable[[Any], None]
) -> Recorded:
    """Against losses that swing between the MDP's own and its decoy, and favour its own."""
    mdp = trial.instance.mdp
    share = 0.8 * np.sin(np.linspace(0, 3 * np.pi, episodes))[:, None, None] ** 2
    thetas = (1 - share) * mdp.theta + share * mdp.decoy
    arena, plays = Arena(mdp, make_adversary(thetas), episodes, trial.seed), []
    values: list[float] = []

    def loss(k: int) -> Floats:
        return mdp.factors.dot(thetas[k])

    def recorded(play: Play) -> Batch:
        policies, choices = policies_of(play, episodes - arena.played)
        visits = [mdp.occupancy(policy) for policy in policies]
        values.extend(np.vdot(visits[i], loss(k)) for k, i in enumerate(choices, arena.played))
        plays.append((play, arena.play(play)))
        return plays[-1][1]

    task = arena.task(trial.solvers)
    task.observer = observer
    started = start(learner, task)
    drive(started.plays, arena, play=recorded)
    best = mdp.plan(mdp.factors.dot(thetas.sum(axis=0)))
    return Recorded(started, plays, loss, np.array(values), *best, arena.ledgers[0].regret[-1])


class Terms(NamedTuple):
    """What the proof of a regret bound speaks of, as measured on one run."""

    measured: Mapping[str, tuple[Any, float]]  # a value, or a function that finds it, and its rate
    summands: tuple[str, ...]  # of the regret
    checks: list[Bound]

    def value(self, name: str) -> float:
        value = self.measured[name][0]
        return float(value() if callable(value) else value)


def some_states(trial: Trial, count: int) -> list[tuple[int, int]]:
    """Up to `count` random (layer, state), with a choice of actions where the MDP has such."""
    choices = np.count_nonzero(trial.instance.mdp.features.available, axis=-1)
    places = np.argwhere(choices >= min(2, choices.max()))
    return [(h, s) for h, s in trial.rng.permutation(places)[:count].tolist()]
