"""The duality gap of least squares in a ball, from the data as they were given.

For any multiplier m >= 0 with G + m positive definite, and r = (G + m) xi - b,

    objective(xi) - minimum <= r' (G + m)^-1 r + m (radius^2 - |xi|^2).

A Gram matrix can hide a direction in its last digits, where double precision cannot tell it from
none. So where doubles, with a bound on their rounding, do not show that an answer is exact, the
sums are taken again in decimal arithmetic of 400 digits.
"""

from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats, Ints

_Decimals = NDArray[Any]
_DIGITS = Context(prec=400)
_ROUNDING = Decimal("2e-15")  # the relative error of a sum of products in double precision
_decimals: Callable[[NDArray[Any]], _Decimals] = np.frompyfunc(Decimal, 1, 1)


class RoundedProblem:
    """G (d, d) and b (n, d) in doubles: as given, or summed over samples with these `targets`."""

    def __init__(
        self, gram: Floats, moments: Floats, radius: float, targets: Floats | None
    ) -> None:
        self.gram, self.moments, self.radius = (gram + gram.T) / 2, moments, radius
        self.lengths = np.sqrt(abs(gram.diagonal())).clip(1e-150)  # of the columns
        self.sizes, terms = abs(moments / self.lengths).max(axis=1), len(gram) + 2
        if targets is not None:
            self.sizes = np.linalg.norm(np.atleast_2d(targets), axis=1)
            terms += targets.shape[-1]
        self.error = terms * np.finfo(float).eps  # of a sum, relative to its terms' sizes
        scaled = self.gram / np.outer(self.lengths, self.lengths)
        self.least = np.linalg.eigvalsh(scaled)[0] - self.error * len(gram)

    @np.errstate(all="ignore")
    def judge(self, problems: Ints, xi: Floats) -> tuple[Floats, Floats]:
        """The objectives of answers (n, d), and bounds on their excess.

        With columns of length 1, G + m has no eigenvalue below `least`, and each entry of r is off
        by at most `noise`.
        """
        b, square = self.moments[problems], self.radius**2
        slopes = xi @ self.gram - b
        m = (-np.vecdot(xi, slopes) / square).clip(0)
        noise = self.error * (abs(xi) @ self.lengths + self.sizes[problems])
        r = abs(slopes + m[:, None] * xi) * (1 + self.error) / self.lengths + 2 * noise[:, None]
        room = abs(square - np.vecdot(xi, xi)) + len(self.gram) * np.finfo(float).eps * square
        excess = np.vecdot(r, r) / max(self.least, 0) + m * room
        return np.vecdot(xi, slopes - b), excess


class ExactProblem:
    """G (d, d) and b (n, d) without rounding."""

    def __init__(self, gram: _Decimals, moments: _Decimals, radius: float) -> None:
        with localcontext(_DIGITS):
            gram = _decimals(gram)
            self.gram, self.moments = (gram + gram.T) / 2, _decimals(moments)
        self.radius, self.lengths = Decimal(radius), np.sqrt(abs(self.gram.diagonal()))

    @classmethod
    def of(cls, features: Floats, targets: Floats, radius: float) -> "ExactProblem":
        """From features (m, d) and targets (n, m)."""
        with localcontext(_DIGITS):
            sums = _product(np.vstack([features.T, targets]), features.T)
        return cls(sums[: features.shape[1]], sums[features.shape[1] :], radius)

    def judge(self, n: int, answer: Floats) -> tuple[float, float, float]:
        """In problem n: the objective, its excess, and the part of that which rounding explains.

        The excess is the least bound above, over a few m. Each is the one that would be best if
        (G + m)^-1 stayed as it is, which at the optimum is the optimum's own multiplier.
        """
        with localcontext(_DIGITS):
            xi, b, square = _decimals(answer), self.moments[n], self.radius**2
            slope, room = self.gram @ xi - b, abs(square - xi @ xi)
            used = self.lengths > 0
            fit = (abs(b[used]) / self.lengths[used]).max(initial=0)  # of the best single column
            least = max((_ROUNDING * fit) ** 2, Decimal("1e-300")) / square  # G may be singular
            m, bounds = max(least, -(xi @ slope) / square), []
            for _ in range(12):
                m, (step, along) = self._solve(m, slope, xi)
                excess = (slope + m * xi) @ step + m * room
                # A long answer must not earn an allowance that the optimum does not need.
                terms = np.minimum(abs(xi), abs(xi - step)) @ self.lengths + fit
                rounding = (_ROUNDING * terms) ** 2 + (_ROUNDING * m + least) * square
                bounds.append((excess - rounding, excess, rounding))
                derivative, curvature = 2 * xi @ step + room, 2 * xi @ along  # of the bound in m
                change = max(least - m, -derivative / (curvature or 1))
                if excess <= rounding or -change * derivative < excess / 1000:
                    break
                m = max(least, m + change)
            return float(xi @ (slope - b)), float(min(bounds)[1]), float(min(bounds)[2])

    def _solve(self, m: Decimal, slope: _Decimals, xi: _Decimals) -> tuple[Decimal, _Decimals]:
        """m, and (G + m)^-1 times r and xi. If G + m is not positive definite, m is raised."""
        matrix = self.gram + np.diag([m] * len(xi))
        sides, units = np.c_[slope + m * xi, xi], np.sqrt(abs(matrix.diagonal()))[:, None]
        scaled = (matrix / units / units.T).astype(float)
        if np.linalg.eigvalsh(scaled)[0] > 1e-6:  # double precision then keeps nine digits
            return m, (_decimals(np.linalg.inv(scaled)) @ (sides / units) / units).T

        order = np.argsort(-matrix.diagonal())  # then a short column's pivot is the one to fail
        table = np.c_[matrix[order][:, order], sides[order]]
        for i in range(len(xi)):  # Gauss-Jordan elimination
            if table[i, i] <= 0:
                return self._solve(2 * (m - table[i, i]), slope, xi)
            row = table[i, i:] / table[i, i]
            table[:, i:] -= np.outer(table[:, i], row)
            table[i, i:] = row
        return m, table[np.argsort(order), len(xi) :].T


def _product(left: Floats, right: Floats) -> _Decimals:
    """left right', by Ozaki's method: in slices of so few bits that their products are exact.

    Eight slices hold each row to 2^-128 of its largest entry, for up to two million columns.
    """
    bits = (53 - left.shape[1].bit_length()) // 2

    def slices(rest: Floats) -> tuple[list[Floats], _Decimals]:
        exponents, parts = np.frexp(abs(rest).max(axis=1, keepdims=True))[1], list[Floats]()
        rest = np.ldexp(rest, -exponents)
        while len(parts) < 8 and (rest.any() or not parts):
            rest, whole = np.modf(rest * 2.0**bits)
            parts.append(whole)
        return parts, Decimal(2) ** (exponents - bits * len(parts)).astype(object)

    (firsts, units), (seconds, others) = slices(left), slices(right)
    whole = sum(
        (first @ second.T).astype(np.int64).astype(object) << bits * (i + j)
        for i, first in enumerate(reversed(firsts))
        for j, second in enumerate(reversed(seconds))
    )
    return np.asarray(whole * units * others.T)
