"""Least squares in a ball: the minimum in equation (9)."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import inf, nan
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, finite_array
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
from optmdp.models.least_squares.spectrum import graded_svd, in_ball, root_of
from optmdp.models.scene import Scene

if TYPE_CHECKING:
    import cvxpy as cp

_ROUNDS = 8  # of solving, and centring the program on an answer that fell short
_ROUNDING = 2e-15  # the relative error of a sum of products in double precision


class BallLeastSquares(Model[Floats]):
    """minimise  xi' G xi - 2 b' xi  subject to  |xi| <= radius.

    With G = sum phi phi' and b = sum phi y, that is sum (y - phi' xi)^2 less the constant sum y^2.

    gram:    G, (d, d).
    moments: b, (d,), or (n, d) for n problems that share G. The answer xi has the same shape.
    radius:  by default sqrt(d), as in the paper.

    The gap bounds the excess in squared error, by duality. It is in the targets' own units, or
    relative to the most that any xi gains if that is under 1. It leaves out what rounding xi to
    double precision must cost, which `details` gives as `rounding`.
    """

    name: ClassVar[str] = "least-squares"
    kernel = "optmdp.solvers.native.least_squares:attempt"
    batched = ("targets",)
    forms = (Form("conic", Language.CVXPY, frozenset({Capability.SECOND_ORDER})),)

    def __init__(self, gram: ArrayLike, moments: ArrayLike, radius: float | None = None) -> None:
        self.gram = finite_array("gram", gram, "(d, d)")
        self.moments = finite_array("moments", moments, "(d,)", "(n, d)")
        dimension = self.moments.shape[-1]
        if self.gram.shape != (dimension, dimension):
            raise InputError(f"gram has shape {self.gram.shape}: give {(dimension, dimension)}")
        self._settle(*root_of(self.gram, np.atleast_2d(self.moments)), radius)

    def _settle(self, root: Floats, targets: Floats, radius: float | None) -> None:
        """Take the problem as |root xi - targets|^2, with root (k, d) and targets (n, k)."""
        self.radius = float(np.sqrt(root.shape[1]) if radius is None else radius)
        if not 0 < self.radius <= 1e100:
            raise InputError(f"radius is {radius}: give a positive number, at most 1e100")
        if not len(root):
            root, targets = np.zeros((1, root.shape[1])), np.zeros((len(targets), 1))
        self.root, self.targets = root, targets
        self._left, self.singular, self.basis = graded_svd(root)
        self.rotated = targets @ self._left  # (n, d)

    @classmethod
    def of(cls, features: ArrayLike, targets: ArrayLike, radius: float | None = None) -> Self:
        """From m samples: features (m, d), and targets (m,) or (n, m).

        This keeps the digits that forming G loses where columns are nearly dependent.
        """
        phi = finite_array("features", features, "(m, d)")
        y = finite_array("targets", targets, "(m,)", "(n, m)")
        if y.shape[-1] != len(phi):
            raise InputError(f"{y.shape[-1]} targets for {len(phi)} features: give one for each")
        model = cls.__new__(cls)
        model.gram, model.moments = phi.T @ phi, y @ phi
        model._settle(*_triangular(phi, np.atleast_2d(y)), radius)
        return model

    @staticmethod
    def formulate(dimension: int) -> "cp.Problem":
        """In the eigenbasis of G, for the variable u in xi / radius = centre + scale u."""
        import cvxpy as cp

        curvature = cp.Parameter(dimension, nonneg=True, name="curvature")
        moments, centre, scale = (
            cp.Parameter(dimension, name=name) for name in ("moments", "centre", "scale")
        )
        u = cp.Variable(dimension, name="u")
        error = curvature @ cp.square(u) - 2 * moments @ u
        return cp.Problem(cp.Minimize(error), [cp.norm(centre + cp.multiply(scale, u)) <= 1])

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Floats | None:
        found = np.zeros(self.rotated.shape)
        for n in range(self.problems):
            for turn in range(_ROUNDS):
                program = self._program(n, found[n])
                if (u := solve(program).values.get("u")) is None or not np.isfinite(u).all():
                    if turn:
                        break
                    return None
                xi = found[n] + self.radius * self.basis @ (program.parameters["scale"] * u)
                # Solvers stop short of the sphere, or just past it.
                on_sphere = xi * self.radius / (np.linalg.norm(xi) or 1)
                trials = np.array([found[n], xi, on_sphere])
                gaps = self._gaps(trials, [n] * 3)[0]
                found[n] = trials[gaps.argmin()]
                if gaps.min() <= accuracy:
                    break
        return found.reshape(self.moments.shape)

    def _program(self, n: int, centre: Floats) -> Program:
        """Scaled so that the optimum's u, and what it gains on the centre, are at most about 1.

        A centre on the sphere suggests the ball's multiplier, whose term cancels the steep slope
        into the sphere. That term then stands in for the ball, whose curve a solver cannot see over
        so short a step. The program about 0 has no such term.
        """
        unit = max(float(self._excess(centre[None], [n])[0][0]), 1e-300)
        downhill = self.singular * (self.rotated[n] - self.root @ centre @ self._left)
        x = centre @ self.basis
        multiplier = 0.0
        for _ in range(3 if np.isclose(x @ x / self.radius**2, 1) else 0):
            trust = x / (self.singular**2 + multiplier + unit / self.radius**2)
            # At this multiplier, Newton's step from x ends on the sphere.
            multiplier = max((trust @ downhill - (self.radius**2 - x @ x) / 2) / (trust @ x), 0)
        curvatures = self.singular**2 + multiplier
        steps = np.sqrt(unit / np.maximum(curvatures, unit / self.radius**2))
        parameters = {
            "curvature": curvatures * steps**2 / unit,
            "moments": (downhill - multiplier * x) * steps / unit,
            "centre": 0 * x if multiplier else x / self.radius,
            "scale": steps / self.radius,
        }
        return Program(self.formulate, centre.shape, parameters, unit=unit)

    def certify(self, answer: Floats) -> Certificate:
        xi = candidate(answer, self.moments.shape)
        if xi is None or not np.isfinite(xi).all():
            return Certificate(inf, nan)
        gaps, rounding = self._gaps(np.atleast_2d(xi))
        fitted = xi @ self.root.T
        objective = np.vecdot(fitted, fitted - 2 * self.targets.reshape(fitted.shape))
        return Certificate(
            float(gaps.max()), objective, details={"gaps": gaps, "rounding": rounding}
        )

    def _gaps(self, xi: Floats, which: Any = slice(None)) -> tuple[Floats, Floats]:
        excess, rounding = self._excess(xi, which)
        gain = self._excess(0 * xi, which)[0]
        gaps = (excess - rounding).clip(0) / np.where(gain > 0, gain.clip(max=1), 1)
        outside = np.linalg.norm(xi, axis=-1) / self.radius - 1
        return np.where(outside > 1e-9, inf, gaps), rounding

    def _excess(self, xi: Floats, which: Any = slice(None)) -> tuple[Floats, Floats]:
        """The objective less the dual bound, and the part of that which rounding explains.

        For any multiplier m >= 0, that is |(G + m) xi - b|^2 under (G + m)^-1, plus m times the
        room left in the ball. An xi outside the ball is charged for what it gains there.
        """
        m, singular, targets = self.multipliers[which, None], self.singular, self.targets[which]
        slopes = singular * ((xi @ self.root.T - targets) @ self._left) + m * (xi @ self.basis)
        curvatures = np.where(singular**2 + m > 0, singular**2 + m, inf)
        room = abs(self.radius**2 - np.vecdot(xi, xi))
        excess = np.vecdot(slopes, slopes / curvatures) + m[:, 0] * room
        terms = abs(xi) @ np.linalg.norm(self.root, axis=0) + np.linalg.norm(targets, axis=1)
        return excess, (_ROUNDING * terms) ** 2 + _ROUNDING * m[:, 0] * self.radius**2

    @cached_property
    def multipliers(self) -> Floats:
        """The ball's multiplier in each problem, (n,): 0 where the fit lies inside it."""
        moments = (self.singular * self.rotated).T[None].copy()
        return np.asarray(in_ball(self.singular**2, moments, self.radius)[1][0])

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
        targets = self.targets.reshape(*self.moments.shape[:-1], -1)
        return {"features": self.root, "targets": targets, "radius": np.array(self.radius)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """A recording of version 1 holds the Gram matrix and the moments."""
        return cls(**arrays) if "gram" in arrays else cls.of(**arrays)

    @property
    def problems(self) -> int:
        return len(self.targets)


def _triangular(features: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """R and targets Q, for features = Q R.

    It goes by halves: one pass over many rows leaves enough rounding to pass for a direction.
    """
    if len(features) > max(256, 8 * features.shape[1]):
        halves = map(_triangular, np.array_split(features, 2), np.array_split(targets, 2, axis=1))
        roots, parts = zip(*halves, strict=True)
        features, targets = np.vstack(roots), np.hstack(parts)
    orthogonal, root = np.linalg.qr(features)
    return root, targets @ orthogonal
