"""Lemmas 24, 31, 44 and 47: Q-functions, covariances and least squares."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from optmdp.arrays import Floats
from optmdp.episodes import drive
from optmdp.learners import Plays
from optmdp.learners.parts.epochs import Half, play_epoch
from optmdp.lemmas.base import Bound, Lemma, LinearLemma, Trial
from optmdp.lemmas.instance import Instance
from optmdp.lemmas.paper.runs import real_run
from optmdp.linalg.matrices import full, ridge_inverse
from optmdp.mdp import Policy

MAX_STEPS = 2**21  # of half an epoch


class LinearQ(LinearLemma):
    """Lemma 24: Q_k(s, a) = phi(s, a)' q_h for some q_h of norm at most H sqrt(d)."""

    name: ClassVar[str] = "24"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)

    def trial(self, trial: Trial) -> Iterator[Bound]:
        mdp = trial.instance.mdp
        for episode in real_run(trial).epoch_ends:
            trial.policies += 1
            for loss in trial.instance.losses:
                values = mdp.q_values(loss, episode.policy) * mdp.features.available
                q = mdp.features.fit(values)  # the shortest: if it fails, so does every other
                witness = {"policy": episode.policy, "loss": loss, "q": q}
                residual = abs(mdp.features.dot(q) - values) / mdp.horizon
                yield Bound("Q is linear", residual, 0, witness=witness)
                limit = mdp.horizon * math.sqrt(mdp.dimension)
                yield Bound("q is short", np.linalg.norm(q, axis=1), limit, witness=witness)


class Covariance(Lemma):
    """Lemma 31: with gamma = 5 d log(6 d H K / delta) / tau, the estimate (11) is >= Sigma / 2."""

    name: ClassVar[str] = "31"
    effort: ClassVar[int | None] = 0
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)

    tau: int | None = Field(None, ge=1, le=10**6)  # by default 4000 d, for a gamma near 0.02
    delta: float = Field(0.05, gt=0, lt=1)

    def failure_probability(self, instance: Instance) -> float:
        return self.delta

    def trial(self, trial: Trial) -> Iterator[Bound]:
        """One long epoch, so K = 2 tau, of the last policy of a real run."""
        mdp, table = trial.instance.mdp, real_run(trial).episodes[-1].policy
        d, H = mdp.dimension, mdp.horizon
        tau = min(self.tau or 4000 * d, MAX_STEPS // H)
        gamma = 5 * d * math.log(6 * d * H * 2 * tau / self.delta) / tau
        halves: list[Half] = []

        def epoch() -> Plays:
            halves.extend((yield from play_epoch(Policy(lambda *_: table), tau, gamma)))

        drive(epoch(), trial.instance.arena(2 * tau + 1, int(trial.rng.integers(2**62))))
        trial.policies += 1
        sigma = full(mdp.features.gram(mdp.occupancy(table)))
        for half in halves:
            # In units of the estimate, Sigma / 2 is at most 1. The ridge alone gives `trivial`.
            inverse = full(half.sigma_inverse)
            yield Bound(
                "Sigma / 2 is below its estimate",
                _largest_eigenvalues(inverse @ sigma / 2),
                1,
                trivial=_largest_eigenvalues(sigma / (2 * gamma)),
                witness={"sigma": sigma, "inverse_of_estimate": inverse},
            )


class RidgeError(Lemma):
    """Lemma 44: |w-hat - w|_Lambda <= |sum phi (y - phi' w)|_{Lambda^-1} + sqrt(lambda) |w|."""

    name: ClassVar[str] = "44"
    effort: ClassVar[int | None] = 1000
    caveat: ClassVar[str] = "synthetic numbers, on the MDP's features"
    trials: ClassVar[int] = 200

    def trial(self, trial: Trial) -> Iterator[Bound]:
        rng, features = trial.rng, trial.instance.features
        pool = features[trial.instance.mdp.features.available]
        phi = rng.choice(pool, int(10 ** rng.uniform(0, 3)))
        ridge, noise, size = 10 ** rng.uniform(-2, 2, 3)
        w = size * rng.normal(size=phi.shape[1])
        y = phi @ w + noise * rng.normal(size=len(phi))

        inverse = ridge_inverse((phi.T @ phi)[None], float(ridge))[0]
        error, residual = inverse @ (y @ phi) - w, (y - phi @ w) @ phi
        left = math.sqrt(ridge * error @ error + np.sum((phi @ error) ** 2))
        right = math.sqrt(abs(residual @ inverse @ residual)) + math.sqrt(ridge * w @ w)
        witness = {"phi": phi, "y": y, "w": w, "ridge": ridge}
        yield Bound("the ridge estimate is close", left, right, witness=witness)


class WeightedMean(Lemma):
    """Lemma 47: |sum p_i a_i x_i|^2 <= (sum p_i |x_i|^2) (sum p_i a_i^2)."""

    name: ClassVar[str] = "47"
    effort: ClassVar[int | None] = 1000
    caveat: ClassVar[str] = RidgeError.caveat
    trials: ClassVar[int] = 200

    def trial(self, trial: Trial) -> Iterator[Bound]:
        rng, features = trial.rng, trial.instance.features
        x = rng.choice(features[trial.instance.mdp.features.available], rng.integers(2, 20))
        p = rng.dirichlet(np.ones(len(x)))
        # Scalars along the top singular direction are the worst for these vectors.
        worst = x @ np.linalg.svd(x * np.sqrt(p)[:, None], full_matrices=False).Vh[0]
        a = np.stack([rng.normal(size=len(x)), worst])
        left, right = np.sum(((p * a) @ x) ** 2, axis=1), (p @ np.vecdot(x, x)) * (a**2 @ p)
        yield Bound("the weighted mean is short", left, right, witness={"p": p, "a": a, "x": x})


def _largest_eigenvalues(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.eigvals(matrices).real.max(axis=-1))
