"""The native backend: a kernel for each built-in model, judged by that model's certificate."""

from collections.abc import Callable
from functools import cache
from typing import Any

from optmdp.models import is_built_in
from optmdp.models.contract import Answer, Model
from optmdp.solvers.backend import Attempt, Backend, Request
from optmdp.specs import load_object

# By model name, a function (model, request) -> Attempt.
KERNELS = {
    "logdet-step": "optmdp.solvers.native.logdet:attempt",
    "optimal-design": "optmdp.solvers.native.logdet:attempt",
    "least-squares": "optmdp.solvers.native.least_squares:attempt",
    "estom": "optmdp.solvers.native.estom:attempt",
    "policy-argmin": "optmdp.solvers.native.policies:argmin",
    "best-policy": "optmdp.solvers.native.policies:best",
    "occupancy-projection": "optmdp.solvers.native.projection:attempt",
}


class NativeBackend(Backend):
    """NumPy and Numba. It refuses a model's subclasses: a kernel cannot see what they change."""

    name = "native"
    default_accuracy = "high"

    def solves(self, model: type[Model[Any]] | Model[Any]) -> bool:
        kind = model if isinstance(model, type) else type(model)
        return model.has_kernel and model.name in KERNELS and is_built_in(kind)

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        return _kernel(model.name)(model, request)


@cache
def _kernel(name: str) -> Callable[..., Attempt[Any]]:
    function: Callable[..., Attempt[Any]] = load_object(KERNELS[name])
    return function
