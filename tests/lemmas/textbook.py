"""Textbook inequalities with known tight constants, written as a user would write them.

Each yields left <= c * right, where c = `tight` is the least constant for its sizes. With
`dropped=True` it lacks a hypothesis, and is false. The search was tuned on TUNING alone.
"""

import math
from typing import ClassVar

import numpy as np
from numpy.linalg import det, eigvalsh, inv, norm, slogdet, solve
from scipy.special import logsumexp, rel_entr, softmax
from scipy.stats import ortho_group

from optmdp.lemmas import Bound, Lemma


class Textbook(Lemma):
    tight: ClassVar[float] = 1.0
    hypothesis: ClassVar[str] = ""  # the one that can be dropped

    dropped: bool = False

    def trial(self, trial):
        left, right = self.sides(trial.rng)
        yield Bound("the inequality", left, self.tight * right)


def positive(rng, d):
    root = rng.normal(size=(d, d))
    return root @ root.T


def in_ball(x):
    return x / np.maximum(1, norm(x, axis=-1, keepdims=True))


def potentials(x, ridge):
    grams = ridge * np.eye(x.shape[1]) + np.cumsum(x[:, :, None] * x[:, None], axis=0)
    before = np.concatenate([ridge * np.eye(x.shape[1])[None], grams[:-1]])
    widths = np.vecdot(x, solve(before, x[..., None])[..., 0])
    return widths, slogdet(grams[-1] / ridge).logabsdet


class EllipticalPotential(Textbook):
    tight = 1 / math.log(2)
    hypothesis = "the minimum with 1"

    def sides(self, rng):
        x = in_ball(rng.normal(size=(50, 4)))
        widths, growth = potentials(x, 10 ** rng.uniform(-1, 1))
        return (widths if self.dropped else np.minimum(1, widths)).sum(), growth


class PotentialInALoop(Textbook):
    tight = 1 / math.log(2)
    hypothesis = "|x| <= 1"

    def sides(self, rng):
        d, n = rng.integers(2, 6), rng.integers(5, 20)
        V, total = np.eye(d), 0.0
        for _ in range(n):
            x = rng.standard_normal(d)
            x *= rng.random() * (1.5 if self.dropped else 1) / norm(x)
            total += x @ solve(V, x)
            V += np.outer(x, x)
        return total, slogdet(V).logabsdet


class Pinsker(Textbook):
    tight = 0.5
    hypothesis = "q sums to 1"

    def sides(self, rng):
        p, q = rng.dirichlet(np.ones(6)), rng.dirichlet(np.ones(6))
        q = q * (1 + 0.01 * rng.random() * self.dropped)
        return (abs(p - q).sum() / 2) ** 2, rel_entr(p, q).sum()


class HoeffdingsLemma(Textbook):
    tight = 1 / 8
    hypothesis = "mean 0"

    def sides(self, rng):
        x, p, t = rng.uniform(0, 1, 5), rng.dirichlet([1] * 5), rng.uniform(0.1, 5)
        return logsumexp(t * (x - (p @ x) * (0.95 if self.dropped else 1)), b=p), t**2


class NuclearNorm(Textbook):
    tight = math.sqrt(6)

    def sides(self, rng):
        A = rng.normal(size=(6, 6))
        return norm(A, "nuc"), norm(A)


class Commutator(Textbook):
    """Boettcher and Wenzel."""

    tight = math.sqrt(2)

    def sides(self, rng):
        A, B = rng.normal(size=(4, 4)), rng.normal(size=(4, 4))
        return norm(A @ B - B @ A), norm(A) * norm(B)


class Kantorovich(Textbook):
    tight = 11**2 / 40
    hypothesis = "eigenvalues at most 10"

    def sides(self, rng):
        Q = np.linalg.qr(rng.normal(size=(5, 5))).Q
        A, x = Q * rng.uniform(1, 12 if self.dropped else 10, 5) @ Q.T, rng.normal(size=5)
        return (x @ A @ x) * (x @ solve(A, x)), (x @ x) ** 2


class Hadamard(Textbook):
    def sides(self, rng):
        A = rng.uniform(-1, 1, (8, 8))
        return abs(det(A)), norm(A, axis=1).prod()


class MinkowskiDeterminant(Textbook):
    hypothesis = "B is positive"

    def sides(self, rng):
        A, B = positive(rng, 4), positive(rng, 4) - 0.1 * self.dropped * np.eye(4)
        return abs(det(A)) ** 0.25 + abs(det(B)) ** 0.25, abs(det(A + B)) ** 0.25


class Popoviciu(Textbook):
    tight = 0.25

    def sides(self, rng):
        x = rng.beta(2, 2, size=30)
        return x.var(), np.ptp(x) ** 2


class Khintchine(Textbook):
    """Szarek's constant."""

    tight = math.sqrt(2)
    signs: ClassVar = 1 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1)

    def sides(self, rng):
        a = rng.laplace(size=8)
        return norm(a), abs(self.signs @ a).mean()


class Markov(Textbook):
    hypothesis = "x >= 0"

    def sides(self, rng):
        x, level = rng.exponential(size=20) - 0.05 * self.dropped, rng.uniform(0.5, 3)
        return (x >= level).mean(), x.mean() / level


class SoftmaxIsLipschitz(Textbook):
    tight = 0.5

    def sides(self, rng):
        x, y = rng.normal(size=(2, 10))
        return norm(softmax(x) - softmax(y)), norm(x - y)


class Footrule(Textbook):
    """Diaconis and Graham: the total displacement is at most twice the inversions."""

    tight = 2.0

    def sides(self, rng):
        order = rng.permutation(12)
        return abs(order - np.arange(12)).sum(), np.triu(order[:, None] > order).sum()


class AdaGradSum(Textbook):
    """sum a_t / sqrt(a_1 + ... + a_t) <= c sqrt(sum a_t). The best c for n terms is a recursion."""

    tight = 1.0
    for _ in range(19):
        tight = 1 + tight**2 / 4

    def sides(self, rng):
        a = rng.gamma(2.0, size=20)
        return (a / np.sqrt(a.cumsum())).sum(), math.sqrt(a.sum())


TUNING = [
    *(EllipticalPotential, PotentialInALoop, Pinsker, HoeffdingsLemma, NuclearNorm, Commutator),
    *(Kantorovich, Hadamard, MinkowskiDeterminant, Popoviciu, Khintchine, Markov),
    *(SoftmaxIsLipschitz, Footrule, AdaGradSum),
]


class GoldenThompson(Textbook):
    def sides(self, rng):
        def exp(matrix):
            values, vectors = np.linalg.eigh(matrix)
            return vectors * np.exp(values) @ vectors.T

        A, B = (M + M.T for M in rng.standard_normal((2, 4, 4)))
        return np.trace(exp(A + B)), np.trace(exp(A) @ exp(B))


class HellingerAndVariation(Textbook):
    tight = math.sqrt(2)

    def sides(self, rng):
        k = rng.choice([3, 5, 8])
        p, q = rng.dirichlet(np.full(k, 0.5), size=2)
        return abs(p - q).sum() / 2, norm(np.sqrt(p) - np.sqrt(q)) / math.sqrt(2)


class HoffmanWielandt(Textbook):
    hypothesis = "symmetry"

    def sides(self, rng):
        A, E = rng.standard_t(5, size=(2, 5, 5))
        A, E = (A + A.T, E + E.T) if not self.dropped else (A + 0.9 * A.T, E + E.T)
        before, after = (np.sort(np.linalg.eigvals(M).real) for M in (A, A + E))
        return norm(after - before), norm(E)


class DeterminantAndTrace(Textbook):
    hypothesis = "|x| <= 1"

    def sides(self, rng):
        x = rng.multivariate_normal(np.zeros(5), np.diag([1, 0.5, 0.1, 0.1, 0.01]), size=30)
        x = in_ball(x) * (1.05 if self.dropped else 1)
        return slogdet(np.eye(5) + x.T @ x).logabsdet, 5 * math.log(1 + 30 / 5)


class NormRatio(Textbook):
    """Abbasi-Yadkori, Pal and Szepesvari's Lemma 12."""

    hypothesis = "A >= B"

    def sides(self, rng):
        B = positive(rng, 4) + np.eye(4)
        A, x = B + positive(rng, 4) - 0.2 * self.dropped * np.eye(4), rng.normal(size=4)
        return x @ A @ x / (x @ B @ x), det(A) / det(B)


class EntropyOfACode(Textbook):
    tight = math.log(12)

    def sides(self, rng):
        p = rng.lognormal(0, 2, 12)
        return -rel_entr(p / p.sum(), 1).sum(), 1.0


class HedgeRegret(Textbook):
    """Regret less log(N) / eta is at most eta / 8 a round."""

    tight = 1 / 8
    hypothesis = "losses in [0, 1]"

    def sides(self, rng):
        losses, eta = rng.random((10, 3)) * (1.2 if self.dropped else 1), rng.uniform(0.1, 1)
        weights = softmax(-eta * (losses.cumsum(axis=0) - losses), axis=1)
        mixed = -(logsumexp(-eta * losses.sum(axis=0)) - math.log(3)) / eta
        return np.vdot(weights, losses) - mixed, eta * 10


class Cantelli(Textbook):
    def sides(self, rng):
        x, p, t = rng.normal(size=6), rng.dirichlet(np.ones(6)), rng.exponential()
        variance = p @ (x - p @ x) ** 2
        return p @ (x - p @ x >= t), variance / (variance + t**2)


class InversePerturbation(Textbook):
    def sides(self, rng):
        Q = ortho_group.rvs(4, random_state=rng)
        A = Q * 10 ** rng.uniform(-2, 2, 4) @ Q.T
        B = A + positive(rng, 4)
        return norm(inv(A) - inv(B), 2), norm(A - B, 2) / (eigvalsh(A)[0] * eigvalsh(B)[0])


class Gruss(Textbook):
    tight = 0.25

    def sides(self, rng):
        f, g = rng.integers(0, 11, size=(2, 16)) / 10
        return (f * g).mean() - f.mean() * g.mean(), 1.0


class HardysInequality(Textbook):
    tight = norm(np.tri(30) / np.arange(1, 31)[:, None], 2) ** 2

    def sides(self, rng):
        a = rng.chisquare(3, 30)
        return ((a.cumsum() / np.arange(1, 31)) ** 2).sum(), a @ a


class Dobrushin(Textbook):
    def sides(self, rng):
        P, (p, q) = rng.dirichlet(np.ones(5), 5), rng.dirichlet(np.ones(5), 2)
        return abs((p - q) @ P).sum(), abs(P[:, None] - P).sum(-1).max() / 2 * abs(p - q).sum()


HELD_OUT = [
    *(GoldenThompson, HellingerAndVariation, HoffmanWielandt, DeterminantAndTrace, NormRatio),
    *(EntropyOfACode, HedgeRegret, Cantelli, InversePerturbation, Gruss, HardysInequality),
    Dobrushin,
]
