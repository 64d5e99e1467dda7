"""Lemmas 45 and 46: the regret of FTRL, for the iterates and losses of a real run."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from optmdp.arrays import Floats
from optmdp.lemmas.base import Bound, Lemma, Trial
from optmdp.lemmas.paper.barrier import Barrier
from optmdp.lemmas.paper.runs import TAU, real_run, some_states
from optmdp.solvers.backend import ACCURACY

STATES = 2  # in one trial


class Ftrl(Lemma):
    """Lemma 45: the regret of FTRL is at most its penalty plus its stability."""

    name: ClassVar[str] = "45"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    effort: ClassVar[int | None] = 40  # only the states are drawn

    def rounds(self, trial: Trial, losses: Floats) -> tuple[Floats, int]:
        """From each episode's losses (K, A), those of FTRL's rounds, and the rounds in a block."""
        return losses.reshape(-1, 2 * TAU, losses.shape[1]).mean(axis=1), 1

    def trial(self, trial: Trial) -> Iterator[Bound]:
        features, run = trial.instance.mdp.features, real_run(trial)
        losses = np.stack([loss(features) for loss in run.losses])
        policies = np.stack([episode.policy for episode in run.epoch_ends])
        trial.policies += len(policies)
        for h, s in some_states(trial, STATES):
            barrier, real = Barrier.at(trial, h, s)
            g, block = self.rounds(trial, losses[:, h, s, real])
            eta = run.episodes[0].constants.eta
            yield from _regret(barrier, policies[:, h, s, real], g, block, eta)


class BlockedFtrl(Ftrl):
    """Lemma 46: the same when each iterate is kept for tau rounds, with tau times the penalty."""

    name: ClassVar[str] = "46"

    def rounds(self, trial: Trial, losses: Floats) -> tuple[Floats, int]:
        return losses[: len(losses) - trial.rng.integers(2 * TAU)], 2 * TAU  # cuts the last block


def _regret(
    barrier: Barrier, iterates: Floats, g: Floats, block: int, eta: float
) -> Iterator[Bound]:
    """Both sides of Lemma 46, for `iterates` (J, A) and the losses g (K, A)."""
    actions, w = g.shape[1], iterates.repeat(block, axis=0)[: len(g)]
    sums = eta / block * np.vstack([np.zeros(actions), g.cumsum(axis=0)])
    (centre, leader), (centre_gap, _) = barrier.minimise(sums[[0, -1]])
    # Against the next iterate itself Lemma 45 is often an equality, which no solver can decide.
    u = 0.9 * np.vstack([leader, np.eye(actions)]) + 0.1 * centre

    penalty = block * (barrier.value(u) - barrier.value(centre)) / eta
    stability, gaps = barrier.stability(w, g, eta)
    regret = np.vdot(w, g) - u @ g.sum(axis=0)
    # An inexact iterate may add its gap to the regret, and an inexact maximum hides its own.
    inexact = barrier.gaps(iterates, sums[:-1:block])
    error = block * (inexact.sum() + centre_gap) / eta + gaps.sum()
    wrong = np.concatenate([inexact, eta * gaps]) - ACCURACY["low"]
    yield Bound("each logdet step is optimal", wrong.clip(0), 0, auxiliary=True)
    yield Bound(
        "regret is at most penalty plus stability",
        regret,
        penalty + stability.sum(),
        least=regret - error,
        most=regret + error,
        witness={"features": barrier.features, "iterates": iterates, "losses": g, "u": u},
    )
