"""What every model is: frozen data, a declarative formulation, and a certificate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import Any, ClassVar, Generic, NoReturn, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats, Ints
from optmdp.errors import InputError, unknown
from optmdp.models.scene import Scene

Answer = TypeVar("Answer")
Point = TypeVar("Point")  # an answer to one program

DEFINED: dict[str, type["Model[Any]"]] = {}  # every model class by its path, the newest last


class Status(StrEnum):
    """The verdict on an answer. The certificate decides it, never the solver's word alone."""

    OPTIMAL = "optimal"  # certified to the accuracy asked for
    INACCURATE = "inaccurate"  # there is an answer, and its certified gap is too large
    INFEASIBLE = "infeasible"  # proved to have no solution
    UNDECIDED = "undecided"  # no feasible point was found, and no proof that there is none
    TIME_LIMIT = "time-limit"
    FAILED = "failed"  # the backend crashed or gave no answer


class Language(StrEnum):
    CVXPY = "cvxpy"
    PYOMO = "pyomo"


class Capability(StrEnum):
    """What a formulation asks of a solver, beyond linear constraints."""

    INTEGERS = "integer variables"
    QUADRATIC = "a convex quadratic objective"
    SECOND_ORDER = "second-order cones"
    EXPONENTIAL = "exponential cones"
    POWER = "power cones"
    SEMIDEFINITE = "semidefinite cones"
    NONCONVEX = "nonconvex constraints"


@dataclass(frozen=True)
class Form:
    """One way to state a model to a solver."""

    name: str
    language: Language
    needs: frozenset[Capability] = frozenset()


@dataclass(frozen=True)
class Program:
    """A formulation with its numbers.

    `formulate(*shape)` builds a `cvxpy.Problem` or a Pyomo `ConcreteModel`. A backend does that
    once per shape, and then sets the parameters of these names before each solve. Pyomo's must be
    mutable. They and its variables are indexed like NumPy arrays: from 0, over whole ranges.
    """

    formulate: Callable[..., Any]
    shape: tuple[Hashable, ...]
    parameters: Mapping[str, NDArray[Any] | float]
    key: Hashable = None  # its place among a model's programs, where a warm start may carry over
    balanced: bool = False  # whether its numbers and its answer are all of order 1
    unit: float = 1.0  # what its objective was divided by
    start: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # a guess at integer variables
    iterations: int | None = None  # after which SCS pauses. The refinement driver sets it
    accuracy: float = 0.0  # from which tolerances are set, 0 for the tightest. The driver sets it

    def build(self) -> Any:
        """A new problem or model with these numbers, and the objective in its true unit."""
        built = self.formulate(*self.shape)
        self.assign(built)
        if hasattr(built, "param_dict"):
            return type(built)(self.unit * built.objective, built.constraints)
        objective = pyomo_objective(built)
        objective.expr = self.unit * objective.expr
        return built

    def assign(self, built: Any) -> None:
        """Put the numbers into a problem or model that `formulate` built."""
        if hasattr(built, "param_dict"):
            for name, parameter in built.param_dict.items():
                parameter.value = np.reshape(self.parameters[name], parameter.shape) * 1.0
            return
        for name, values in self.parameters.items():
            parameter, numbers = built.component(name), np.ravel(values).astype(float).tolist()
            entries = dict(zip(parameter.index_set(), numbers, strict=True))
            parameter.store_values(entries, check=False)


def pyomo_objective(model: Any) -> Any:
    """The active objective of a Pyomo model, whatever its name."""
    from pyomo.environ import Objective

    objectives = list(model.component_data_objects(Objective, active=True))
    if len(objectives) != 1:
        raise InputError(f"a Pyomo model has {len(objectives)} active objectives: give it one")
    return objectives[0]


@dataclass(frozen=True)
class Outcome:
    """What a solver says about a program. None of it is trusted until it is certified."""

    values: Mapping[str, Floats]  # by variable name; empty when the solver has no point
    solver_status: str
    infeasible: bool = False
    out_of_time: bool = False
    bound: float | None = None  # from branch and bound: below a minimum, or above a maximum
    paused: bool = False  # whether it used up `Program.iterations`, and can go on from there


class SolveProgram(Protocol):
    """A backend's solver, as a model sees it. `optmdp.solvers.refinement` provides it."""

    def __call__(self, program: Program) -> Outcome:
        """Solve a program once."""

    def refine(
        self,
        program: Callable[[Point | None], Program],
        read: Callable[[Outcome, Point | None], Point],
        gap: Callable[[Point], float],
    ) -> Point | None:
        """The point of least `gap` from some rounds of solving, or None if no round gives one.

        Each round solves `program(around)`, and takes `read(outcome, around)` as its point.
        `around` is the last round's point, and None at first.
        """


@dataclass(frozen=True)
class Certificate:
    """An answer's quality, recomputed from the model's data and the answer alone.

    Two `details` are shown to the user: `cause`, why no backend could do better, and `trusted`,
    any part of the gap that rests on the solver's word.
    """

    gap: float  # the worst over a batch: 0 for an exact answer, infinite for an invalid one
    objective: float | Floats
    shortfall: Status = Status.INACCURATE  # the verdict if the gap is too large
    details: Mapping[str, Any] = field(default_factory=dict)


class Model(ABC, Generic[Answer]):
    """An optimisation problem, or a batch of them. Defining a subclass registers it."""

    name: ClassVar[str]
    forms: ClassVar[tuple[Form, ...]]  # a backend takes the first that it can solve
    batched: ClassVar[tuple[str, ...]] = ()  # the `arrays` with one entry for each problem
    # What `native` calls: a function (model, request) -> Attempt, or its `package.module:name`.
    kernel: ClassVar[Any] = None
    has_kernel = True  # false for an instance that the kernel does not cover
    not_compiled = ""  # the part of a user's statement that is the cause, if one is
    path: ClassVar[str]  # `package.module:Class`

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.kernel = vars(cls).get("kernel")  # a parent's kernel cannot see what a subclass changes
        cls.path = f"{cls.__module__}:{cls.__qualname__}"
        DEFINED.pop(cls.path, None)
        DEFINED[cls.path] = cls

    def program(self, form: Form, around: Answer | None) -> Program:
        """The problem in `form`, with its numbers.

        `around` is None at first, and then an answer that fell short. A model may restate itself
        in the units that suit answers near that one, so that the solver gains digits.
        """
        raise InputError(f"{self.name} has `forms` but no program: give it `program` and `read`")

    def read(self, outcome: Outcome, around: Answer | None) -> Answer:
        """The answer that the solver's values for `program(form, around)` stand for."""
        raise InputError(f"{self.name} cannot read a solver's values: give it `read`")

    def solve_with(self, form: Form, solve: SolveProgram, accuracy: float) -> Answer | None:
        """A model of several programs, such as a batch, overrides this and refines each."""
        return solve.refine(partial(self.program, form), self.read, lambda x: self.certify(x).gap)

    @abstractmethod
    def certify(self, answer: Answer) -> Certificate:
        """Judge any candidate, however malformed."""

    def certify_no_answer(self) -> Certificate:
        """Judge a backend's giving none: a failure, unless the model proves that there is none."""
        return Certificate(np.inf, np.nan, Status.FAILED)

    @abstractmethod
    def arrays(self) -> dict[str, NDArray[Any]]:
        """The model's data as plain arrays, from which `from_arrays` rebuilds it."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(**arrays)

    @classmethod
    def examples(cls, t: float) -> Iterable[tuple[Self, float | None]]:
        """Small problems for `check_backend`, each with its optimal value where that is known.

        Their numbers depend on t, in (0, 1], and their shapes do not.
        """
        return []

    @classmethod
    def pose(cls, scene: Scene) -> Self:
        """A typical problem on an MDP, for `compare` and `export`. By default, an example."""
        for model, _ in cls.examples(1.0):
            return model
        raise InputError(f"{cls.name} has no instance to offer: give it `pose` or `examples`")

    @property
    def problems(self) -> int:
        """How many independent problems the model holds."""
        return 1

    def take(self, problems: Ints) -> Self:
        """The batch of some of these problems."""
        if self.problems == 1 or not self.batched:
            return self
        arrays = self.arrays()
        return self.from_arrays(arrays | {name: arrays[name][problems] for name in self.batched})

    def unique_part(self, answer: Answer) -> Floats:
        """What all exact answers share, by which backends' answers are compared."""
        return np.asarray(self.certify(answer).objective)

    def knowing(self, mdp: Any) -> Self:
        """This problem, told the finite MDP that its data came from, for the sake of `error`."""
        return self

    def error(self, answer: Answer) -> float:
        """For an estimator, how far an answer is from the truth. NaN if that is not known."""
        return float("nan")

    def formulation(self, form: str | None = None) -> Any:
        """A new `cvxpy.Problem` or Pyomo `ConcreteModel` with this model's numbers, to keep.

        `form` names one of `forms`. A batch, or a form that is solved in steps, gives its first.
        """
        forms = {known.name: known for known in self.forms}
        if form is not None and form not in forms:
            raise unknown(f"form of {self.name}", form, forms)

        try:
            self.solve_with(forms[form] if form else self.forms[0], _Intercept(), 1e-9)
        except _Stated as stated:
            return stated.args[0].build()
        raise InputError(f"this {self.name} leaves nothing to solve: give it a larger instance")


def candidate(answer: object, shape: tuple[int, ...]) -> Floats | None:
    """An answer as an array that a certificate can read, or None if it is no such array."""
    try:
        array = np.asarray(answer)
    except ValueError:  # ragged
        return None
    if array.shape != shape or array.dtype.kind not in "fiu":
        return None
    return array.astype(float, order="C", copy=not array.flags.writeable)


class _Stated(Exception):
    """Carries a model's first program out of `solve_with`."""


class _Intercept:
    """Stands in for a solver, to catch the first program that it is given."""

    def __call__(self, program: Program) -> NoReturn:
        raise _Stated(program)

    def refine(self, program: Callable[[None], Program], read: object, gap: object) -> NoReturn:
        raise _Stated(program(None))
