"""What is solved: one optimisation problem a folder, with its data, formulation and certificate."""

from typing import TYPE_CHECKING, Any

from optmdp.errors import InputError, unknown
from optmdp.models.contract import (
    DEFINED,
    Capability,
    Certificate,
    Form,
    Language,
    Model,
    Outcome,
    Program,
    Status,
)
from optmdp.specs import load_object

if TYPE_CHECKING:
    from optmdp.models.best_policy.model import BestPolicy as BestPolicy
    from optmdp.models.design.model import OptimalDesign as OptimalDesign
    from optmdp.models.estom import EstOM as EstOM
    from optmdp.models.least_squares.model import BallLeastSquares as BallLeastSquares
    from optmdp.models.logdet.step import LogdetStep as LogdetStep
    from optmdp.models.policy_argmin.model import PolicyArgmin as PolicyArgmin
    from optmdp.models.projection.model import OccupancyProjection as OccupancyProjection

__all__ = [
    "MODELS",
    "Capability",
    "Certificate",
    "Form",
    "Language",
    "Model",
    "Outcome",
    "Program",
    "Status",
    "model_class",
    "model_names",
]

# The one list of built-in models. Each is imported on first use, and exported under its class name.
MODELS = {
    "logdet-step": "optmdp.models.logdet.step:LogdetStep",
    "optimal-design": "optmdp.models.design.model:OptimalDesign",
    "least-squares": "optmdp.models.least_squares.model:BallLeastSquares",
    "estom": "optmdp.models.estom.model:EstOM",
    "policy-argmin": "optmdp.models.policy_argmin.model:PolicyArgmin",
    "best-policy": "optmdp.models.best_policy.model:BestPolicy",
    "occupancy-projection": "optmdp.models.projection.model:OccupancyProjection",
}


def model_names() -> list[str]:
    """The built-in models, and those that have been defined elsewhere under a name of their own."""
    return list(MODELS | _named())


def model_class(model: str | type[Model[Any]]) -> type[Model[Any]]:
    """The model of this name, or at `package.module:Class`. A class is returned as it is."""
    found: Any = model
    if isinstance(model, str):
        path = MODELS.get(model, model)
        found = load_object(path) if ":" in path else _named().get(model)
        if found is None:
            raise unknown("model", model, model_names())
    if not (isinstance(found, type) and issubclass(found, Model) and hasattr(found, "name")):
        raise InputError(f"{model} is not a model: subclass optmdp.models.Model, with a name")
    return found


def is_built_in(model: type[Model[Any]]) -> bool:
    return MODELS.get(model.name) == model.path


def _named() -> dict[str, type[Model[Any]]]:
    return {model.name: model for model in DEFINED.values() if "name" in vars(model)}


def __getattr__(attribute: str) -> Any:
    for name, path in MODELS.items():
        if path.endswith(f":{attribute}"):
            return model_class(name)
    raise AttributeError(f"module 'optmdp.models' has no attribute {attribute!r}")
