"""Functions of a pair that are linear in its lifted covariance."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.linalg.matrices import full
from optmdp.mdp.costs import Costs


class Quadratic(Costs):
    """phi' M_h phi + phi' v_h: the paper's lifted matrix [[M, v/2], [v'/2, 0]], kept in parts."""

    matrix: Floats

    def __init__(self, matrix: Floats, vector: Floats) -> None:
        super().__init__(matrix=matrix, vector=vector)

    @classmethod
    def zero(cls, shape: tuple[int, ...]) -> "Quadratic":
        """For matrices of shape (H, d, k)."""
        return cls(np.zeros(shape), np.zeros(shape[:2]))

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.matrix - other.matrix, self.vector - other.vector)

    def __rmul__(self, factor: float) -> "Quadratic":
        return Quadratic(factor * self.matrix, factor * self.vector)

    def plus_linear(self, vector: Floats) -> "Quadratic":
        return Quadratic(self.matrix, self.vector + vector)

    def lifted(self) -> Floats:
        """The (H, d + 1, d + 1) matrices of equations (13) and (16)."""
        lifted = np.pad(full(self.matrix), [(0, 0), (0, 1), (0, 1)])
        lifted[:, -1, :-1] = lifted[:, :-1, -1] = self.vector / 2
        return lifted
