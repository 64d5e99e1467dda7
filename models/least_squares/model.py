"""Least squares in a ball: the minimum in equation (9)."""

from collections.abc import Iterator
from math import inf, nan
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, finite_array
from optmdp.compiled import kernel
from optmdp.errors import InputError
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    Program,
    SolveProgram,
    candidate,
)
from optmdp.models.scene import Scene

if TYPE_CHECKING:
    import cvxpy as cp


class BallLeastSquares(Model[Floats]):
    """minimise  xi' G xi - 2 b' xi  subject to  |xi| <= radius.

    With G = sum phi phi' and b = sum phi y, that is sum (y - phi' xi)^2 less the constant sum y^2.

    gram:    G, (d, d).
    moments: b, (d,), or (n, d) for n problems that share G. The answer xi has the same shape.
    radius:  by default sqrt(d), as in the paper.

    The certificate is the optimality residual g' xi + radius |g| for the gradient g, which bounds
    the distance to the minimum. It is relative to the objective's range over the ball.
    """

    name: ClassVar[str] = "least-squares"
    kernel = "optmdp.solvers.native.least_squares:attempt"
    batched = ("moments",)
    forms = (Form("conic", Language.CVXPY, frozenset({Capability.SECOND_ORDER})),)

    def __init__(self, gram: ArrayLike, moments: ArrayLike, radius: float | None = None) -> None:
        self.gram = finite_array("gram", gram, "(d, d)")
        self.moments = finite_array("moments", moments, "(d,)", "(n, d)")
        dimension = self.moments.shape[-1]
        if self.gram.shape != (dimension, dimension):
            raise InputError(f"gram has shape {self.gram.shape}: give {(dimension, dimension)}")
        self.radius = float(np.sqrt(dimension) if radius is None else radius)
        if not 0 < self.radius < inf:
            raise InputError(f"radius is {radius}: give a positive number")
        self.spectrum = Spectrum(self.gram)
        self.columns = np.atleast_2d(self.moments).T[None].copy()  # as `Spectrum` takes them
        rotated = self.spectrum.rotate(self.columns)[0]
        if abs(rotated[self.spectrum.values == 0]).max(initial=0) > 1e-6 * abs(rotated).max():
            raise InputError("the moments leave the span of gram: take both from the same data")
        spread = self.spectrum.values.max() * self.radius + 2 * np.linalg.norm(rotated, axis=0)
        self._ranges = np.where(spread > 0, spread * self.radius, 1.0)

    @classmethod
    def of(cls, features: ArrayLike, targets: ArrayLike, radius: float | None = None) -> Self:
        """From m samples: features (m, d), and targets (m,) or (n, m)."""
        phi = finite_array("features", features, "(m, d)")
        y = finite_array("targets", targets, "(m,)", "(n, m)")
        if y.shape[-1] != len(phi):
            raise InputError(f"{y.shape[-1]} targets for {len(phi)} features: give one for each")
        return cls(phi.T @ phi, y @ phi, radius)

    @staticmethod
    def formulate(dimension: int) -> "cp.Problem":
        """In the eigenbasis of G, with the ball and the objective's range scaled to 1."""
        import cvxpy as cp

        curvature = cp.Parameter(dimension, nonneg=True, name="curvature")
        moments = cp.Parameter(dimension, name="moments")
        xi = cp.Variable(dimension, name="xi")
        error = curvature @ cp.square(xi) - 2 * moments @ xi
        return cp.Problem(cp.Minimize(error), [cp.norm(xi) <= 1])

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Floats | None:
        found = []
        for b, size in zip(self.spectrum.rotate(self.columns)[0].T, self._ranges, strict=True):
            curvature = self.spectrum.values * self.radius**2 / size
            parameters = {"curvature": curvature, "moments": b * self.radius / size}
            xi = solve(Program(self.formulate, (len(b),), parameters, unit=float(size))).values.get(
                "xi"
            )
            if xi is None:
                return None
            found.append(xi * self.radius / max(1.0, float(np.linalg.norm(xi))))
        return self.spectrum.restore(np.transpose(found)).T.reshape(self.moments.shape)

    def certify(self, answer: Floats) -> Certificate:
        xi = candidate(answer, self.moments.shape)
        if xi is None or not np.isfinite(xi).all():
            return Certificate(inf, nan)
        gradient = 2 * (xi @ self.gram - self.moments)
        residual = np.vecdot(gradient, xi) + self.radius * np.linalg.norm(gradient, axis=-1)
        outside = np.linalg.norm(xi, axis=-1).max() / self.radius - 1
        gap = max(0.0, outside, (residual / self._ranges).max())
        objective = np.vecdot(xi @ self.gram - 2 * self.moments, xi)
        return Certificate(float(gap), objective, details={"residual": residual})

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        yield cls(np.eye(2), [3, 4], t), t * t - 10 * t

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The regression of the next state's optimal value, over H, on the first layer."""
        states, actions = scene.uniform_play()
        targets = scene.optimal_q().min(axis=-1)[1, states[1]] / scene.mdp.horizon
        return cls.of(scene.dense_features()[0, states[0], actions[0]], targets)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"gram": self.gram, "moments": self.moments, "radius": np.array(self.radius)}

    @property
    def problems(self) -> int:
        return int(self.columns.shape[-1])


class Spectrum:
    """A Gram matrix G, (d, d) or its diagonal (d, 1), in its eigenbasis.

    Vectors come in batches of columns, (n, d, F).
    """

    def __init__(self, gram: Floats) -> None:
        self._basis: Floats | None = None
        values, noise = gram[:, 0], 0.0
        if gram.shape[1] > 1:
            values, self._basis = np.linalg.eigh(gram)
            noise = 1e-15 * len(gram) * values.max()
        size = 1e-9 * abs(gram).max()
        if values.min() < -size or (gram.shape[1] > 1 and abs(gram - gram.T).max() > size):
            raise InputError("gram must be symmetric and positive semidefinite: give sum phi phi'")
        self.values = np.where(values > noise, values, 0.0)

    def rotate(self, vectors: Floats) -> Floats:
        return vectors if self._basis is None else self._basis.T @ vectors

    def restore(self, vectors: Floats) -> Floats:
        return vectors if self._basis is None else self._basis @ vectors

    def ridge_solve(self, rows: Floats, ridge: float) -> Floats:
        """(G + ridge I)^-1 v for each row v of (n, d)."""
        return self.restore(self.rotate(rows.T) / (self.values[:, None] + ridge)).T

    def minimise(self, moments: Floats, radius: float, ridge: float = 0.0) -> Floats:
        """The shortest xi of the ball that minimises xi' (G + ridge I) xi - 2 b' xi."""
        return self.restore(_minimise(self.values + ridge, self.rotate(moments), radius))

    def excess(self, xi: Floats, moments: Floats, radius: float) -> Floats:
        """How far xi' G xi - 2 b' xi lies above its minimum over the ball, (n, F)."""
        b = self.rotate(moments)
        return _rise(self.values, b, _minimise(self.values, b, radius), self.rotate(xi))


@kernel
def _minimise(values: Floats, b: Floats, radius: float) -> Floats:
    """xi = b / (values + shift), for the least shift >= 0 that puts it in the ball.

    Newton's method on 1 / |xi| - 1 / radius, which is concave in the shift, rises to its root.
    """
    count, dimension, functions = b.shape
    xi, squares = np.empty(b.shape), np.empty(functions)
    for n in range(count):
        squares[:] = 0.0
        for i in range(dimension):
            inverse = 1 / values[i] if values[i] > 0 else 0.0
            for f in range(functions):
                xi[n, i, f] = entry = b[n, i, f] * inverse
                squares[f] += entry * entry
        for f in range(functions):
            shift, square = 0.0, squares[f]
            for _ in range(200):
                if square <= radius * radius * (1 + 1e-13):
                    break
                slope = 0.0
                for i in range(dimension):
                    if values[i] > 0:
                        slope += xi[n, i, f] ** 2 / (values[i] + shift)
                shift += (np.sqrt(square) / radius - 1) * square / slope
                square = 0.0
                for i in range(dimension):
                    if values[i] > 0:
                        xi[n, i, f] = b[n, i, f] / (values[i] + shift)
                        square += xi[n, i, f] ** 2
    return xi


@kernel
def _rise(values: Floats, b: Floats, least: Floats, xi: Floats) -> Floats:
    """The objective at xi less that at `least`, factored so that no large terms cancel."""
    count, dimension, functions = b.shape
    rise = np.zeros((count, functions))
    for n in range(count):
        for i in range(dimension):
            value = values[i]
            if value > 0:
                for f in range(functions):
                    x, y = xi[n, i, f], least[n, i, f]
                    rise[n, f] += (x - y) * (value * (x + y) - 2 * b[n, i, f])
    return rise
