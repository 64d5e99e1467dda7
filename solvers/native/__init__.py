"""The native backend: each model's own kernel, judged by that model's certificate."""

from collections.abc import Callable
from functools import cache
from typing import Any

from optmdp.models.contract import Answer, Model
from optmdp.solvers.backend import Attempt, Backend, Request
from optmdp.specs import load_object


class NativeBackend(Backend):
    """Calls the function that a model names as its `kernel`."""

    name = "native"
    default_accuracy = "high"
    may_crash = False

    def solves(self, model: type[Model[Any]] | Model[Any]) -> bool:
        return model.has_kernel and model.kernel is not None

    def obstacle(self, model: type[Model[Any]] | Model[Any]) -> str:
        return model.not_compiled and f"it cannot compile {model.not_compiled}"

    def attempt(self, model: Model[Answer], request: Request[Answer]) -> Attempt[Answer]:
        return _load(type(model).kernel)(model, request)


@cache
def _load(kernel: Any) -> Callable[..., Attempt[Any]]:
    function: Callable[..., Attempt[Any]] = kernel if callable(kernel) else load_object(kernel)
    return function
