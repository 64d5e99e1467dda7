"""John's exploration in Algorithm 2: a D-optimal design."""

from collections.abc import Iterator
from math import log
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.models.logdet.kernels.span import find_span
from optmdp.models.logdet.program import LogdetProgram
from optmdp.models.scene import Scene


class OptimalDesign(LogdetProgram):
    """The weights w on the points x_i that minimise -log det sum_i w_i x_i x_i'.

    The determinant is taken on the points' span, of rank r. By the Kiefer-Wolfowitz theorem the
    largest leverage is then r, and the gap is its excess over r. A design of lower rank than the
    points has an infinite gap.

    Args:
        points: (N, d), not lifted, or (n, N, d) for n designs. An answer is (N,) or (n, N).
        resolution, A_ub, b_ub, A_eq, b_eq: As for `LogdetStep`. The constraints are on w.

    >>> from optmdp.solvers import solve
    >>> solve(OptimalDesign([[1, -1], [1, 0], [1, 1]])).x.round(3)
    array([0.5, 0. , 0.5])
    """

    name: ClassVar[str] = "optimal-design"
    batched = ("points",)

    def __init__(
        self,
        points: ArrayLike,
        resolution: float | None = None,
        *,
        A_ub: ArrayLike | None = None,
        b_ub: ArrayLike | None = None,
        A_eq: ArrayLike | None = None,
        b_eq: ArrayLike | None = None,
    ) -> None:
        self.points = self._set_points("points", points, "N", resolution)
        self.costs = np.zeros(self._stated.shape[:2])
        self.span = find_span(self._stated, self.costs == 0, False, self.resolution)
        self._set_statement(A_ub, b_ub, A_eq, b_eq)

    @classmethod
    def examples(cls, t: float) -> Iterator[tuple[Self, float | None]]:
        yield cls(np.vander(t * np.linspace(-1, 1, 5), 3)), log(27 / 4) - 6 * log(t)

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """The design on the last layer's features."""
        return cls(scene.dense_features()[-1][scene.mdp.features.available[-1]])

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self._stated_arrays("points")
