"""Lemmas 40 and 43: covering a ball, and concentration over a class of functions."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from optmdp.arrays import Floats
from optmdp.lemmas.base import Bound, Lemma, Trial
from optmdp.lemmas.instance import Instance

POINTS = 48
STATES = 3


class BallCover(Lemma):
    """Lemma 40: the ball of radius R in R^d has an epsilon-cover of (1 + 2 R / epsilon)^d points.

    A set of points more than epsilon apart to which none can be added is such a cover. So the claim
    tested is the proof's: no set of points that far apart is larger.
    """

    name: ClassVar[str] = "40"
    effort: ClassVar[int | None] = 2000
    caveat: ClassVar[str] = "synthetic points in up to 3 dimensions"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        rng = trial.design
        d, epsilon = int(rng.integers(1, 4)), rng.uniform(0.2, 2)
        points = rng.uniform(-1, 1, (POINTS, d))
        points /= np.maximum(1, np.linalg.norm(points, axis=1, keepdims=True))
        apart, kept = np.linalg.norm(points[:, None] - points, axis=-1) > epsilon, []
        free = np.ones(POINTS, bool)
        while free.any():
            kept.append(free.argmax())
            free &= apart[kept[-1]]
        witness: dict[str, ArrayLike] = {"epsilon": epsilon, "points": points[kept]}
        yield Bound("a greedy cover is small", len(kept), (1 + 2 / epsilon) ** d, witness=witness)


class SelfNormalised(Lemma):
    """Lemma 43: with probability 1 - delta, for all n and all V in a class of N with |V| <= 1,

        |sum_{t <= n} phi_t (V(x_t) - E[V(x_t) | past])|^2 in the norm of Lambda_n^-1
            <= 4 (d / 2 log((n + lambda) / lambda) + log(N / delta))

    Here x is a Markov chain, phi_t a function of x_{t-1}, and the class finite, so epsilon = 0.
    """

    name: ClassVar[str] = "43"
    effort: ClassVar[int | None] = 300
    caveat: ClassVar[str] = "synthetic Markov chains, with a finite class of functions"

    steps: int = Field(1000, ge=1, le=10**5)
    delta: float = Field(0.05, gt=0, lt=1)

    def failure_probability(self, instance: Instance) -> float:
        return self.delta

    def trial(self, trial: Trial) -> Iterator[Bound]:
        if trial.wants("before"):
            design = trial.design
            d, count = design.integers(1, 4, 2)
            chain = design.dirichlet(np.ones(STATES), STATES)
            functions, phi = design.uniform(-1, 1, (STATES, count)), design.normal(size=(STATES, d))
            phi /= np.maximum(1, np.linalg.norm(phi, axis=1, keepdims=True))
            ridge = 10 ** design.uniform(-1, 2)

            successors = trial.chance.random((self.steps, 1, 1)) > chain.cumsum(axis=1)[:, :-1]
            x = [0]
            for following in successors.sum(axis=-1).tolist():
                x.append(following[x[-1]])
            noise = functions[x[1:]] - (chain @ functions)[x[:-1]]
            witness: dict[str, ArrayLike] = {
                "chain": chain,
                "functions": functions,
                "phi": phi,
                "lambda": ridge,
            }
            sides = self._sides(phi[x[:-1]], noise, ridge)
            yield Bound("phi is chosen before x", *sides, witness=witness)

        # The smallest counterexample: x is a fair sign, and V(x) = phi = x.
        if trial.wants("with x"):
            signs = trial.rng.choice([-1.0, 1.0], (self.steps, 1))
            erratum = "it is printed for phi_t in F_t, and needs F_(t-1), as its use has"
            yield Bound("phi is chosen with x", *self._sides(signs, signs, 1.0), erratum=erratum)

    def _sides(self, phi: Floats, noise: Floats, ridge: float) -> tuple[Floats, Floats]:
        """For each n and function, from phi (n, d) and the noise (n, N)."""
        (steps, d), count = phi.shape, noise.shape[1]
        covariances = ridge * np.eye(d) + np.cumsum(phi[:, :, None] * phi[:, None], axis=0)
        sums = np.cumsum(phi[:, :, None] * noise[:, None], axis=0)
        left = (sums * np.linalg.solve(covariances, sums)).sum(axis=1)
        growth = d / 2 * np.log1p(np.arange(1, steps + 1) / ridge)
        return left, 4 * (growth[:, None] + math.log(count / self.delta))
