"""Least squares in a ball: the minimum in equation (9)."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from math import inf, nan
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, Ints, finite_array
from optmdp.errors import InputError
from optmdp.models.contract import (
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    Outcome,
    Program,
    SolveProgram,
    candidate,
)
from optmdp.models.least_squares.certificate import ExactProblem, RoundedProblem
from optmdp.models.least_squares.spectrum import Spectrum, graded_svd, nearly_singular, root_of
from optmdp.models.scene import Scene

if TYPE_CHECKING:
    import cvxpy as cp


class BallLeastSquares(Model[Floats]):
    """minimise  xi' G xi - 2 b' xi  subject to  |xi| <= radius.

    With G = sum phi phi' and b = sum phi y, that is sum (y - phi' xi)^2 less the constant sum y^2.

    gram:    G, (d, d).
    moments: b, (d,), or (n, d) for n problems that share G. The answer xi has the same shape.
    radius:  by default sqrt(d), as in the paper.

    The gap bounds the excess in squared error, for the very numbers given. It is in the targets'
    own units, or relative to the most that any xi gains if that is under 1. It leaves out what
    rounding xi to double precision must cost, which `details` gives as `rounding`.
    """

    name: ClassVar[str] = "least-squares"
    kernel = "optmdp.solvers.native.least_squares:attempt"
    batched: tuple[str, ...] = ("moments",)  # type: ignore[misc]
    forms = (Form("conic", Language.CVXPY, frozenset({Capability.SECOND_ORDER})),)

    def __init__(self, gram: ArrayLike, moments: ArrayLike, radius: float | None = None) -> None:
        self.gram = finite_array("gram", gram, "(d, d)")
        self.moments = finite_array("moments", moments, "(d,)", "(n, d)")
        dimension = self.moments.shape[-1]
        if self.gram.shape != (dimension, dimension):
            raise InputError(f"gram has shape {self.gram.shape}: give {(dimension, dimension)}")
        self._data = {"gram": self.gram, "moments": self.moments}
        self._settle(*root_of(self.gram, np.atleast_2d(self.moments)), radius)

    def _settle(self, root: Floats, targets: Floats, radius: float | None) -> None:
        """Solvers take the problem as |root xi - targets|^2, with root (k, d), targets (n, k)."""
        self.radius = float(np.sqrt(root.shape[1]) if radius is None else radius)
        if not 0 < self.radius <= 1e100:
            raise InputError(f"radius is {radius}: give a positive number, at most 1e100")
        if not len(root):
            root, targets = np.zeros((1, root.shape[1])), np.zeros((len(targets), 1))
        left, singular, self.basis = graded_svd(root)
        self.spectrum = Spectrum(singular**2, None)
        self.rotated = singular * (targets @ left)  # b in the eigenbasis, (n, d)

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
        model._data, model.batched = {"features": phi, "targets": y}, ("targets",)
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
        found = np.empty(self.rotated.shape)
        for n in range(self.problems):
            program, read = partial(self._program, n), partial(self._read, n)
            if (xi := solve.refine(program, read, partial(self._gap, n))) is None:
                return None
            found[n] = xi
        return found.reshape(self.moments.shape)

    def _program(self, n: int, around: Floats | None) -> Program:
        """Scaled so that the optimum's u, and what it gains on the centre, are at most about 1.

        A centre on the sphere suggests the ball's multiplier, whose term cancels the steep slope
        into the sphere. That term then stands in for the ball, whose curve a solver cannot see over
        so short a step. The program about 0 has no such term.
        """
        values, square = self.spectrum.values, self.radius**2
        x = np.zeros(len(values)) if around is None else around @ self.basis
        excess = self.spectrum.excess(x[None, :, None], self.rotated[n, None, :, None], self.radius)
        unit = max(abs(excess.item()), 1e-300)
        downhill = self.rotated[n] - values * x
        multiplier = 0.0
        for _ in range(3 if np.isclose(x @ x / square, 1) else 0):
            trust = x / (values + multiplier + unit / square)
            # At this multiplier, Newton's step from x ends on the sphere.
            multiplier = max((trust @ downhill - (square - x @ x) / 2) / (trust @ x), 0)
        curvatures = values + multiplier
        steps = np.sqrt(unit / np.maximum(curvatures, unit / square))
        parameters = {
            "curvature": curvatures * steps**2 / unit,
            "moments": (downhill - multiplier * x) * steps / unit,
            "centre": 0 * x if multiplier else x / self.radius,
            "scale": steps / self.radius,
        }
        return Program(self.formulate, x.shape, parameters, unit=unit)

    def _read(self, n: int, outcome: Outcome, around: Floats | None) -> Floats:
        scale = self._program(n, around).parameters["scale"]
        xi = self.radius * self.basis @ (scale * outcome.values["u"])
        xi += 0 if around is None else around
        # Solvers stop short of the sphere, or just past it.
        on_sphere = xi * self.radius / (np.linalg.norm(xi) or 1)
        return np.asarray(min(xi, on_sphere, key=partial(self._gap, n)))

    def certify(self, answer: Floats) -> Certificate:
        xi = candidate(answer, self.moments.shape)
        if xi is None or not np.isfinite(xi).all():
            return Certificate(inf, nan)
        gaps, objectives, rounding = self._judge(np.arange(self.problems), np.atleast_2d(xi))
        details: dict[str, Any] = {"gaps": gaps, "rounding": rounding}
        if "gram" in self._data and nearly_singular(self.gram):
            details["cause"] = "gram has lost digits to nearly dependent columns: use `of`"
        return Certificate(
            float(gaps.max()), objectives.reshape(xi.shape[:-1])[()], details=details
        )

    def _gap(self, n: int, xi: Floats) -> float:
        return float(self._judge(np.array([n]), xi[None])[0][0])

    def _judge(self, problems: Ints, xi: Floats) -> tuple[Floats, Floats, Floats]:
        """The gaps, the objectives and the allowances for rounding, of answers (n, d)."""
        objectives, excess = self._rounded.judge(problems, xi)
        rounding = np.zeros(len(xi))
        for k in np.flatnonzero(~(excess <= 1e-10 * np.minimum(-objectives, 1))):
            objectives[k], excess[k], rounding[k] = self._exact.judge(problems[k], xi[k])
        valid = (excess < inf) & (np.linalg.norm(xi, axis=1) <= self.radius * (1 + 1e-9))
        gains = np.where(valid, excess, 0) - objectives
        gaps = (excess - rounding).clip(0) / np.where(gains > 0, gains.clip(max=1), 1)
        return np.where(valid, gaps, inf), objectives, rounding

    @cached_property
    def _rounded(self) -> RoundedProblem:
        moments, targets = np.atleast_2d(self.moments), self._data.get("targets")
        return RoundedProblem(self.gram, moments, self.radius, targets)

    @cached_property
    def _exact(self) -> ExactProblem:
        matrix, vectors = self._data.values()
        build = ExactProblem if "gram" in self._data else ExactProblem.of
        return build(matrix, np.atleast_2d(vectors), self.radius)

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
        return self._data | {"radius": np.array(self.radius)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(**arrays) if "gram" in arrays else cls.of(**arrays)

    @property
    def problems(self) -> int:
        return len(self.rotated)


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
