"""Lemmas 28, 30, 32, 33 and 34: the geometry of the logdet barrier.

The lifted covariance of a linear MDP is singular, so all are taken on its span. Each trial
also has a state of its own with generic features, where it is not singular.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.linalg import trace
from pydantic import Field

from optmdp.arrays import Floats
from optmdp.lemmas.base import Bound, Lemma, Trial
from optmdp.lemmas.paper.barrier import Barrier
from optmdp.lemmas.paper.runs import real_run, some_states
from optmdp.linalg.matrices import ridge_inverse

STATES = 4  # of the MDP, in one trial


class Visit(NamedTuple):
    """A state, and what it saw in each of n epochs."""

    barrier: Barrier
    policies: Floats  # (n, A)
    bonuses: Floats  # the lifted matrices of (16), (n, d + 1, d + 1)


class BarrierLemma(Lemma):
    """A claim on one state."""

    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    effort: ClassVar[int | None] = 150
    caveat: ClassVar[str] = "a real run's states, and in each trial a synthetic one"

    def visits(self, trial: Trial) -> Iterator[Visit]:
        rng, ends = trial.rng, real_run(trial).epoch_ends
        trial.policies += len(ends)
        policies = np.stack([episode.policy for episode in ends])
        bonuses = np.stack([episode.bonus.lifted() for episode in ends])
        for h, s in some_states(trial, STATES):
            barrier, real = Barrier.at(trial, h, s)
            yield Visit(barrier, policies[:, h, s, real], bonuses[:, h])

        d = int(rng.integers(1, 5))
        generic = rng.uniform(-1, 1, (2 * d + 2, d)) / math.sqrt(d)
        matrices = _symmetric(rng.normal(size=(len(ends), d + 1, d + 1)))
        weights = rng.dirichlet([2] * len(generic), len(ends))
        yield Visit(Barrier(generic, trial.solvers), weights, matrices)


class Penalty(BarrierLemma):
    """Lemma 28: F(H-bar) - min F <= 3 d log K, where H-bar = (1 - K^-3) H* + K^-3 H_min."""

    name: ClassVar[str] = "28"

    episodes: float = Field(1e4, ge=2, le=1e30)  # K

    def trial(self, trial: Trial) -> Iterator[Bound]:
        share = self.episodes**-3
        for barrier, *_ in self.visits(trial):
            (centre,), (gap,) = barrier.minimise(np.zeros((1, len(barrier.features))))
            # F is convex, so the worst H* is one action's z z'. The determinant lemma then keeps
            # the digits that adding K^-3 H_min would lose.
            along = share + (1 - share) * barrier.leverages(centre)
            across = -(barrier.rank - 1) * math.log(share)
            left = across - np.log(along)
            # By self-concordance, the true H_min is within this distance in the local norm.
            error = -math.log1p(-min(math.sqrt(2 * gap) + gap, 1 - 1e-16))
            right = 3 * barrier.features.shape[1] * math.log(self.episodes)
            witness = {"features": barrier.features, "minimiser": centre}
            most = np.minimum(left + error, across)  # a lifted point's leverage is at least 1
            yield Bound("the penalty", left, right, left - error, most, witness=witness)


class LiftedDivergence(BarrierLemma):
    """Lemma 30: D_F of two lifted matrices is D_F of their covariances plus |g - h|^2_{H^-1}."""

    name: ClassVar[str] = "30"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        for barrier, policies, _ in self.visits(trial):
            p, q = trial.rng.dirichlet([1] * policies.shape[1], len(policies)), policies
            # The features in a basis of their affine span, where covariances are not singular.
            centred = barrier.points - barrier.points.mean(axis=0)
            phi = np.linalg.svd(centred, full_matrices=False).U[:, : barrier.rank - 1]
            (g, G), (h, H) = _moments(phi, p), _moments(phi, q)
            inverse = np.linalg.inv(H)
            distance = np.vecdot(g - h, np.matvec(inverse, g - h))
            unlifted = trace(inverse @ G) - np.linalg.slogdet(inverse @ G).logabsdet - phi.shape[1]

            lifted = barrier.divergence(p, q)
            witness = {"features": barrier.features, "p": p, "q": q}
            residual = abs(lifted - unlifted - distance) / (1 + abs(lifted))
            yield Bound("the identity", residual, 0, witness=witness)
            yield Bound("the inequality", distance, lifted, witness=witness)


class LossStability(Lemma):
    """Lemma 32, at one state: if Sigma-hat >= Sigma / 2, then over the pair that an episode visits,

    E max_H <H_k - H, Gamma-hat> - D_F(H, H_k) / (2 eta) <= eta H^2 E |phi(s, a)|^2_{Sigma-hat^-1}
    """

    name: ClassVar[str] = "32"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    effort: ClassVar[int | None] = 1000
    caveat: ClassVar[str] = "synthetic features, policies and covariances, with every loss at 1"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        rng, horizon = trial.design, trial.instance.mdp.horizon
        d = int(rng.integers(1, 5))
        own, visited = rng.uniform(-1, 1, (2, 2 * d + 2, d)) / math.sqrt(d)
        policy, chances = rng.dirichlet([2] * len(own), 2)
        eta, gamma = 10 ** rng.uniform(-3, 0, 2)
        inverse = ridge_inverse((visited.T * chances @ visited / 2)[None], gamma)[0]

        losses = horizon * visited @ inverse @ own.T  # phi(s, a)' q-hat of (12), for each visit
        centres = np.tile(policy, (len(losses), 1))
        value, gap = Barrier(own, trial.solvers).stability(centres, losses, 2 * eta)
        yield Bound(
            "stability under the loss estimates",
            chances @ value,
            eta * horizon**2 * policy @ np.vecdot(own @ inverse, own),
            most=chances @ (value + gap),
            witness={"features": own, "policy": policy, "visited": visited, "chances": chances},
        )


class Hoelder(BarrierLemma):
    """Lemma 33: <A, B> <= sqrt(tr(A X^-1 A X^-1)) sqrt(tr(B X B X)), for symmetric A and B."""

    name: ClassVar[str] = "33"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        for barrier, policies, _ in self.visits(trial):
            X = barrier.covariance(policies)
            inverse = np.linalg.inv(X)
            A, other = _symmetric(trial.rng.normal(size=(2, *X.shape)))
            B = np.stack([other, inverse @ A @ inverse])  # the second is the case of equality
            right = np.sqrt(trace(A @ inverse @ A @ inverse) * trace(B @ X @ B @ X))
            witness = {"A": A, "B": B, "X": X}
            yield Bound("Hoelder's inequality", trace(A @ B), right, witness=witness)


class Stability(BarrierLemma):
    """Lemma 34: max_H <H - H_k, B> - D_F(H, H_k) / eta <= 8 eta tr(H_k B H_k B), for small eta."""

    name: ClassVar[str] = "34"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        for barrier, policies, bonuses in self.visits(trial) if trial.wants("symmetric") else ():
            others = _symmetric(trial.rng.normal(size=bonuses.shape))
            matrices = np.concatenate([bonuses, others])
            yield _stability("symmetric B", barrier, np.tile(policies, (2, 1)), matrices)

        # The smallest counterexample: H_k = I, and tr(B B) = 0 though B is not 0.
        two_actions = Barrier(np.array([[-1.0], [1.0]]), trial.solvers)
        nilpotent = np.array([[[0.0, 1.0], [0.0, 0.0]]])
        erratum = "it is printed for any matrix B, and needs a symmetric one, as every use has"
        yield _stability("any B", two_actions, np.full((1, 2), 0.5), nilpotent, erratum)


def _stability(
    claim: str, barrier: Barrier, policies: Floats, matrices: Floats, erratum: str = ""
) -> Bound:
    """Both sides at the largest eta that the premise allows, times that eta."""
    forms = barrier.lifted @ matrices @ barrier.lifted.T  # z_a' B z_b
    traces = np.einsum("na,nab,nb,nba->n", policies, forms, policies, forms)
    eta = np.divide(1, 16 * np.sqrt(traces), out=np.ones(len(traces)), where=traces > 1e-100)
    value, gap = barrier.stability(policies, -forms.diagonal(axis1=1, axis2=2), eta)
    return Bound(
        claim,
        eta * value,
        8 * eta**2 * traces,
        most=eta * (value + gap),
        erratum=erratum,
        witness={"features": barrier.features, "policy": policies, "B": matrices, "eta": eta},
    )


def _moments(phi: Floats, p: Floats) -> tuple[Floats, Floats]:
    mean = p @ phi
    centred = phi - mean[:, None]
    return mean, np.asarray(centred.mT * p[:, None] @ centred)


def _symmetric(matrices: Floats) -> Floats:
    return np.asarray(matrices + matrices.mT) / 2
