"""Add a backend: the multiplicative algorithm for D-optimal design."""

import numpy as np

from optmdp.models import OptimalDesign
from optmdp.solvers import Attempt, Backend, solve
from optmdp.solvers.conformance import check_backend


class Multiplicative(Backend):
    name = "multiplicative"

    def solves(self, model):
        return model.name == "optimal-design"

    def attempt(self, model, request):
        designs = [self.design(model.span.coordinates(i), request) for i in range(model.problems)]
        return Attempt(np.reshape(designs, model.shape))

    def design(self, points, request):
        rank, size = points.shape  # columns, in an orthonormal basis of their span
        weights = np.full(size, 1 / size)
        for _ in range(100_000):
            leverages = (points * np.linalg.solve((points * weights) @ points.T, points)).sum(0)
            if leverages.max() - rank <= request.accuracy / 2:
                break
            weights = weights * leverages / rank
        return weights


if __name__ == "__main__":
    print("conforms on", check_backend(Multiplicative()))
    points = np.vander(np.linspace(-1, 1, 5), 3)
    design = solve(OptimalDesign(points), solver=Multiplicative())
    print(design.x.round(3), design.status, f"gap {design.gap:.1e}")
