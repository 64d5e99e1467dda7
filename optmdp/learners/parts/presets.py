"""Learners whose constants follow a rule: the printed one, or one that learns."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, Self, TypeAlias

from pydantic import Field, PrivateAttr, model_serializer, model_validator
from pydantic.fields import FieldInfo

from optmdp.errors import InputError
from optmdp.learners.base import Learner, Task, Units
from optmdp.learners.parts.step_size import StepSize
from optmdp.mdp.limits import Footprint
from optmdp.specs import Ranges, multiple

Constants: TypeAlias = dict[str, Any]  # a value for each option that is `by_rule`

WIDE = "0.1x", "10x"  # the range in which `optmdp tune` looks for a constant
STEP_RANGES: Ranges = {"eta": WIDE, "damping": (0.02, 2.0)}
EPOCH_RANGES: Ranges = {**STEP_RANGES, "tau": ("0.33x", "3x")}


def by_rule(**limits: Any) -> Any:
    """An option that is None until the user sets it, or `settle` takes it from the preset."""
    return Field(None, **limits)


def _allowed(value: float, option: FieldInfo) -> float:
    """The nearest value that an option may take."""
    for limit in option.metadata:
        value = min(max(value, getattr(limit, "ge", -math.inf)), getattr(limit, "le", math.inf))
    return round(value) if option.annotation is int else value


class PresetLearner(Learner):
    """A learner whose options, unless they are set, follow one of two rules.

    A number may also be given as a multiple of the rule's, as in alpha=3x. It then counts as unset,
    and stops at the option's limits.
    """

    footprint: ClassVar[Footprint] = Footprint(pairs=4, features=2, matrices=12)

    preset: Literal["practical", "paper"] = "practical"
    scale: bool = by_rule()  # whiten the features, and take the losses' unit from those met
    pool: bool = by_rule()  # layers that are alike share their data
    _multiples: dict[str, str] = PrivateAttr()

    def __init__(self, /, **options: Any) -> None:
        fields = type(self).model_fields.items()
        numbers = [key for key, f in fields if f.default is None and f.annotation in (int, float)]
        multiples = {key: options.pop(key) for key in numbers if multiple(options.get(key))}
        super().__init__(**options)
        self._multiples = multiples

    @abstractmethod
    def paper_rule(self, task: Task) -> Constants: ...

    @abstractmethod
    def practical_rule(self, task: Task) -> Constants: ...

    @property
    def units(self) -> Units:  # type: ignore[override]
        return "natural" if self.with_options(scale=self.preset == "practical").scale else "paper"

    @property
    def learns_from(self) -> tuple[str, ...]:  # type: ignore[override]
        """Natural units share each total among its steps."""
        return ("bandit", "total") if self.units == "natural" else ("bandit",)

    def settle(self, task: Task) -> Self:
        """This learner with every option set for `task`, which is told what they are."""
        practical = self.preset == "practical"
        rule = self.practical_rule(task) if practical else self.paper_rule(task)
        rule = self._switches(practical) | rule
        for key, text in self._multiples.items():
            rule[key] = _allowed(rule[key] * multiple(text), type(self).model_fields[key])
        settled = self.with_options(**rule)
        task.parameters |= {key: getattr(settled, key) for key in rule}
        if not settled.pool:
            task.shared_transitions = task.shared_losses = False
        return settled

    def settled(self, task: Task) -> Iterator[Self]:
        """`settle`, for each turn of a learner's loop. It changes when an agent raises its K."""
        while True:
            constants, episodes = self.settle(task), task.episodes
            while task.episodes == episodes:
                yield constants

    def with_options(self, **rule: Any) -> Self:
        """A copy that takes these values for the options that are not set."""
        unset = {key: value for key, value in rule.items() if getattr(self, key) is None}
        return self.model_copy(update=unset)

    def refuse_idle(self, option: str, reason: str) -> None:
        """Raise an error if the user set an option that would do nothing."""
        if getattr(self, option) != type(self).model_fields[option].default:
            raise InputError(f"{self.name}: {option} does nothing {reason}: leave it out")

    def _switches(self, practical: bool) -> Constants:
        return {"scale": practical, "pool": practical}

    @model_serializer(mode="wrap")
    def _with_multiples(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return dump(self) | self._multiples

    @model_validator(mode="before")
    @classmethod
    def _none_is_unset(cls, options: Any) -> Any:
        known = cls.model_fields
        unset = {key for key, field in known.items() if field.default is None}
        return {key: v for key, v in dict(options).items() if v is not None or key not in unset}


class SteppingLearner(PresetLearner):
    """A learner that takes regularised steps, of a size that adapts unless `eta` is set."""

    footprint: ClassVar[Footprint] = Footprint(pairs=10, features=2, matrices=20)

    eta: float = by_rule(gt=0)  # the step size; with `adapt`, the first one
    adapt: bool = by_rule()
    damping: float = Field(0.2, gt=0)  # how fast a step that adapts falls: see `StepSize`

    def settle(self, task: Task) -> Self:
        if not (settled := super().settle(task)).adapt:
            self.refuse_idle("damping", "unless the step size adapts")
        return settled

    def step_size(self, task: Task) -> StepSize:
        """For a settled learner."""
        return StepSize(task, self.damping * self.adapt)

    def _switches(self, practical: bool) -> Constants:
        return super()._switches(practical) | {"adapt": practical and self.eta is None}
