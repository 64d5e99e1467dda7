"""The shape of a check: premises, a seeded trial that yields bounds, and a failure probability."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from optmdp.lemmas.instance import Instance
from optmdp.solvers import Solvers
from optmdp.specs import Options

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Bound:
    """left <= right, entry by entry. An identity is its relative residual on the left, and 0.

    Attributes:
        claim: Bounds of one name are judged together, over all trials.
        least, most: Where the true left side is certified to lie, if `left` is not exact.
        trivial: What bounds the left side without the lemma.
        unmet: A premise that fails here, so that this bound is measured but proves nothing.
        erratum: Why the printed claim is false. The lemma then yields its correction as well.
        witness: The arrays that a counterexample should hold.
        auxiliary: It checks a hypothesis or the bookkeeping: it can violate the lemma, but is no
            evidence for it.
        rate: The right side lacks its constant, so the bound is measured and never judged.
    """

    claim: str
    left: ArrayLike
    right: ArrayLike
    least: ArrayLike | None = None
    most: ArrayLike | None = None
    trivial: ArrayLike = np.inf
    unmet: str = ""
    erratum: str = ""
    witness: Mapping[str, ArrayLike] = field(default_factory=dict)
    auxiliary: bool = False
    rate: bool = False


@dataclass
class Trial:
    """One independent draw. A check adds to `policies` and `functions` those that it tried.

    The search steers `design`, never `chance`, and `rng` unless the lemma may fail.
    """

    instance: Instance
    seed: int
    solvers: Solvers
    scale: float = 1.0  # by which right sides will be multiplied
    policies: int = 0
    functions: int = 0
    wanted: str = ""  # if set, only this claim is read, and a check may skip the others
    steering: Callable[[str, Generator], Generator] | None = None  # set by the search

    @cached_property
    def rng(self) -> Generator:
        return self._generator("rng", 1)

    @cached_property
    def design(self) -> Generator:
        """For what a claim says "for all" of: sizes, vectors, an MDP, a policy."""
        return self._generator("design", 4)

    @cached_property
    def chance(self) -> Generator:
        """For what a claim takes a probability or an expectation over."""
        return self._generator("chance", 5)

    def wants(self, words: str) -> bool:
        """Whether a claim with these words in its name will be read."""
        return words in self.wanted or not self.wanted

    def _generator(self, name: str, stream: int) -> Generator:
        plain = np.random.default_rng([self.seed, stream])  # apart from an arena's of this seed
        return self.steering(name, plain) if self.steering else plain

    def shared(self, make: Callable[..., T], *settings: Hashable) -> T:
        """`make(self, *settings)`, once for all lemmas. It must draw from `seed`, not `rng`."""
        made, key = self.instance.shared, (make, self.seed, *settings)
        if key not in made:
            made[key] = make(self, *settings)
        result: T = made[key]
        return result


class Lemma(Options):
    """A statement to test. Its fields are its parameters, and its docstring states it."""

    models: ClassVar[tuple[str, ...]] = ()  # the models that it solves
    trials: ClassVar[int] = 20  # unless the user asks for another number
    effort: ClassVar[int | None] = None  # the cases searched for each claim; None fits its cost
    caveat: ClassVar[str] = ""  # how what is checked departs from the paper

    @property
    def label(self) -> Any:
        """The lemma's number, or its name if that is no number."""
        name = self.name or type(self).__name__
        if name.isdecimal():
            return int(name)
        return float(name) if name.replace(".", "", 1).isdecimal() else name

    def premises(self, instance: Instance) -> Iterator[str]:
        """The premises that `instance` does not meet."""
        return iter(())

    def failure_probability(self, instance: Instance) -> float:
        """How often a trial may fail."""
        return 0.0

    def most_trials(self, instance: Instance) -> float:
        """How many independent trials there can be."""
        return np.inf

    @abstractmethod
    def trial(self, trial: Trial) -> Iterator[Bound]:
        """Draw one case, and yield both sides of each claim."""


class LinearLemma(Lemma):
    """A statement about linear MDPs."""

    def premises(self, instance: Instance) -> Iterator[str]:
        return instance.departures(zeta=0.0)
