"""What is solved: one optimisation problem a file, with its data, formulation and certificate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from optmdp.errors import unknown
from optmdp.models.contract import Certificate, Model, Status

if TYPE_CHECKING:
    from optmdp.models.best_policy.model import BestPolicy as BestPolicy
    from optmdp.models.design.model import OptimalDesign as OptimalDesign
    from optmdp.models.estom import EstOM as EstOM
    from optmdp.models.least_squares.model import BallLeastSquares as BallLeastSquares
    from optmdp.models.logdet.step import LogdetStep as LogdetStep
    from optmdp.models.policy_argmin.model import PolicyArgmin as PolicyArgmin
    from optmdp.models.projection.model import OccupancyProjection as OccupancyProjection

__all__ = ["MODELS", "Certificate", "Model", "Status", "model_class"]

# Each is imported on first use, and exported under its class's name.
MODELS = {
    "logdet-step": "optmdp.models.logdet.step:LogdetStep",
    "optimal-design": "optmdp.models.design.model:OptimalDesign",
    "least-squares": "optmdp.models.least_squares.model:BallLeastSquares",
    "estom": "optmdp.models.estom.model:EstOM",
    "policy-argmin": "optmdp.models.policy_argmin.model:PolicyArgmin",
    "best-policy": "optmdp.models.best_policy.model:BestPolicy",
    "occupancy-projection": "optmdp.models.projection.model:OccupancyProjection",
}


def model_class(name: str) -> type[Model[Any]]:
    """The built-in model of this name."""
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    module, _, attribute = MODELS[name].partition(":")
    found: type[Model[Any]] = getattr(import_module(module), attribute)
    return found


def is_built_in(model: type[Model[Any]]) -> bool:
    """False for a user's subclass, whose problem may be another than its name says."""
    return MODELS.get(model.name) == f"{model.__module__}:{model.__qualname__}"


def __getattr__(attribute: str) -> Any:
    for name, path in MODELS.items():
        if path.endswith(f":{attribute}"):
            return model_class(name)
    raise AttributeError(f"module 'optmdp.models' has no attribute {attribute!r}")
