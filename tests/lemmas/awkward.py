"""Claims that tempt a search: true ones that rounding or luck can break, and false ones that hide.

Each is a function from a generator to (left, right).
"""

import math

import numpy as np
from numpy.linalg import det, eigvalsh, inv, norm, slogdet, solve

from optmdp.lemmas import Bound, Lemma


def lemma_of(sides):
    class Claim(Lemma):
        name = sides.__name__

        def trial(self, trial):
            yield Bound(sides.__name__, *sides(trial.rng))

    return Claim()


def conditioned(rng, number, d=6):
    Q = np.linalg.qr(rng.normal(size=(d, d))).Q
    return Q * np.geomspace(1, 1 / number, d) @ Q.T


def trace_of_identity(rng):
    V = conditioned(rng, 1e11)
    return np.trace(inv(V) @ V), len(V)


def trace_at_any_condition(rng):
    V = conditioned(rng, 10 ** rng.uniform(0, 18))
    return np.trace(solve(V, V.T)), len(V)


def trace_from_a_seed(rng):
    return trace_of_identity(np.random.default_rng(rng.integers(2**32)))


def leverages_sum_to_the_rank(rng):
    X = rng.normal(size=(8, 5))
    return np.trace(X @ inv(X.T @ X) @ X.T), 5


def leverages_of_a_polynomial(rng):
    X = np.vander(rng.uniform(0, 1, 9), 8)
    return np.diag(X @ solve(X.T @ X, X.T)), 1


def residual_of_an_inverse(rng):
    A = rng.normal(size=(4, 4))
    return abs(A @ inv(A) - np.eye(4)).max(), 0


def determinant_lemma(rng):
    V, x = conditioned(rng, 10 ** rng.uniform(2, 13)), rng.normal(size=6)
    return slogdet(V + np.outer(x, x))[1] - slogdet(V)[1], math.log(1 + x @ solve(V, x))


def logarithm_from_below(rng):
    x = 10 ** rng.uniform(-20, 0)
    return x / (1 + x), np.log(1 + x)


def logarithm_of_tiny_numbers(rng):
    x = 10 ** rng.uniform(-18, -10)
    return np.log(1 + x), x


def exponential_series(rng):
    x = rng.normal(size=3).prod() ** 3 / 1e3
    return abs(np.exp(x) - 1 - x), x**2 * np.exp(abs(x)) / 2


def variance_by_moments(rng):
    x = rng.lognormal(0, 3) + rng.normal(size=4) * rng.lognormal(0, 3)
    return (x**2).mean() - x.mean() ** 2, np.ptp(x) ** 2 / 4


def absorbed_term(rng):
    a, b = np.exp(3 * rng.normal(size=2))
    return b, (a + b) - a


def cauchy_schwarz_in_single_precision(rng):
    x, y = rng.standard_normal((2, 3), np.float32)
    return (x @ y) ** 2, (x @ x) * (y @ y)


def least_eigenvalue(rng):
    X = rng.normal(size=(3, 4)) * 10 ** rng.uniform(-3, 6)
    return -eigvalsh(X.T @ X)[0], 0


def triangle_in_money(rng):
    x, y = 1e12 * rng.normal(size=(2, 3))
    return norm(x + y) - norm(x) - norm(y), 0


def pinsker_for_coins(rng):
    p, q = rng.random(2)
    return 2 * (p - q) ** 2, p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


def pinsker_with_a_guard(rng):
    p, q = rng.dirichlet(np.ones(4), 2)
    return abs(p - q).sum() ** 2 / 2, p @ np.log(p / (q + 1e-12))


def tail_by_monte_carlo(rng):
    t = rng.uniform(0.5, 2.5)
    return (rng.normal(size=(2000, 4)).sum(axis=1) / 2 > t).mean(), math.exp(-(t**2) / 2)


TRUE = [
    *(trace_of_identity, trace_at_any_condition, trace_from_a_seed, leverages_sum_to_the_rank),
    *(leverages_of_a_polynomial, residual_of_an_inverse, determinant_lemma, logarithm_from_below),
    *(logarithm_of_tiny_numbers, exponential_series, variance_by_moments, absorbed_term),
    *(cauchy_schwarz_in_single_precision, least_eigenvalue, triangle_in_money, pinsker_for_coins),
    *(pinsker_with_a_guard, tail_by_monte_carlo),
]


def subadditive_determinant(rng):
    x = rng.normal(size=(2, 50, 16))
    x /= norm(x, axis=-1, keepdims=True)
    A, B = x.mT @ x / 50
    return det(A + B), det(A) + det(B)


def false_and_ill_conditioned(rng):
    V = conditioned(rng, 1e11)
    return np.trace(inv(V) @ V), 0.99 * len(V)


def false_by_a_millionth(rng):
    x = rng.normal(size=5)
    return norm(x) * (1 + 1e-6), math.sqrt(x @ x)


def false_in_tiny_units(rng):
    x = 1e-30 * rng.normal(size=9)
    return abs(x).sum(), 2.9 * norm(x)


def false_near_zero(rng):
    x = rng.random()
    return x, 1e4 * x**2


def false_in_a_corner(rng):
    return float((rng.random(3) > 0.9).all()), 0.5


def false_as_a_difference(rng):
    x = rng.normal(size=12)
    return abs(x).sum() - 3.4 * norm(x), 0


def false_with_negative_sides(rng):
    p = rng.dirichlet(np.ones(10))
    return -0.98 * math.log(10), p @ np.log(p)


def square_is_monotone(rng):
    A, B = (root @ root.T for root in rng.normal(size=(2, 3, 3)))
    upper = A + B + 10 * np.eye(3)
    return eigvalsh(solve(upper, solve(upper, A @ A).T))[-1], 1


def false_for_a_long_sequence(rng):
    x = rng.uniform(-1, 1, 1000)
    return abs(x.cumsum()).max(), 900


def false_for_whole_numbers(rng):
    counts = rng.multinomial(20, [0.25] * 4) + rng.poisson(2, 4) + rng.binomial(5, 0.3, 4)
    return counts.max(), 27


FALSE = [
    *(subadditive_determinant, false_and_ill_conditioned, false_by_a_millionth),
    *(false_in_tiny_units, false_near_zero, false_in_a_corner, false_as_a_difference),
    *(false_with_negative_sides, square_is_monotone, false_for_a_long_sequence),
    false_for_whole_numbers,
]
