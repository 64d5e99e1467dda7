"""What the learners that compete with a finite class share: the class and its models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import PositiveInt, field_serializer, field_validator

from optmdp.arrays import Floats, finite_array
from optmdp.errors import InputError
from optmdp.learners.base import Task
from optmdp.learners.exp_weights.policy_class import (
    GivenClass,
    GivenThetas,
    LinearClass,
    PolicyClass,
    linear_thetas,
)
from optmdp.learners.parts.presets import SteppingLearner
from optmdp.mdp import Policy
from optmdp.mdp.importers.numpy_files import map_npy
from optmdp.specs import NAMES_A_FILE, whole_number

MAX_POLICIES = 10**6
MAX_NUMBERS = 2**26  # in the policies' mean features, N x H x d


@dataclass(frozen=True, eq=False)
class Thetas:
    """A user's array, wrapped so that learners' options can still be compared and hashed."""

    thetas: Floats

    def __len__(self) -> int:
        return len(self.thetas)


class ClassLearner(SteppingLearner):
    """`policies` is a budget for the class (5), or the user's own class.

    That is a list of `Policy` objects, or thetas (N, H, d) or (N, d) as an array or a .npy file.
    Both act on raw features.
    """

    models: ClassVar[tuple[str, ...]] = ("estom", "optimal-design", "policy-argmin")

    policies: Annotated[Any, NAMES_A_FILE] = 1024
    memory: PositiveInt = 1024  # the most states a layer on which the occupancies live

    @field_validator("policies")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if isinstance(given, Path) or (isinstance(given, str) and given.lower().endswith(".npy")):
            return str(given)
        if isinstance(given, str | int | float | np.number):
            return whole_number("the budget", given, 1, MAX_POLICIES)  # type: ignore[arg-type]
        if isinstance(given, list | tuple) and given and all(isinstance(p, Policy) for p in given):
            return tuple(given)
        return Thetas(finite_array("thetas", given, "(N, H, d)", "(N, d)"))

    @field_serializer("policies")
    def _describe(self, policies: Any) -> Any:
        return policies if isinstance(policies, int | str) else f"{len(policies)}-given"

    def policy_class(self, task: Task) -> PolicyClass:
        """Build the class, and announce it so that the run reports its gap."""
        given, horizon, change = self.policies, task.horizon, task.basis.linear_map
        dimension = change.raw_dimension if change else task.dimension
        if isinstance(given, str):
            given = Thetas(finite_array(given, map_npy(Path(given)), "(N, H, d)", "(N, d)"))
        count = given if isinstance(given, int) else len(given)
        if count > (most := min(MAX_POLICIES, MAX_NUMBERS // (horizon * dimension))):
            raise InputError(
                f"{count:,} policies are past the limit for H = {horizon} and d = {dimension}: "
                f"use at most {most:,}"
            )
        policies: PolicyClass
        if isinstance(given, int):
            net = linear_thetas(task.states, horizon, task.dimension, given, task.rng)
            policies = LinearClass(net, task.states, task.solvers)
        elif isinstance(given, tuple):
            policies = GivenClass(given, task.basis)
        elif given.thetas.shape[1:] in [(horizon, dimension), (dimension,)]:
            thetas = given.thetas.reshape(count, -1, dimension)
            thetas = np.broadcast_to(thetas, (count, horizon, dimension))
            policies = GivenThetas(thetas, task.basis, task.states, task.solvers)
        else:
            wanted = f"(N, {horizon}, {dimension}) or (N, {dimension})"
            raise InputError(f"the policies' thetas have shape {given.thetas.shape}: give {wanted}")
        task.basis.watch(policies)
        task.policy_class, task.parameters["policies"] = policies, len(policies)
        return policies
