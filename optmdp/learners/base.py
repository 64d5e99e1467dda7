"""What a learner is: a generator that yields what to play and is sent what happened."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.errors import InputError
from optmdp.learners.units.basis import Basis
from optmdp.learners.units.losses import LossScale
from optmdp.linalg.matrices import product, ridge_inverse
from optmdp.mdp import Features, Mixture, Policy
from optmdp.mdp.limits import LOGDET_STEP, Footprint, Sizes
from optmdp.solvers import Solvers
from optmdp.specs import Options

Units: TypeAlias = Literal["natural", "paper", "valid", "raw"]  # see optmdp.learners.units

ANY_FEEDBACK = "bandit", "total", "delayed", "full"
ROUNDING_RIDGE = 1e-10  # on a mean of phi phi', where every pair is seen: only enough to invert

MAX_BATCH_STEPS = 2**17  # a learner that is free to choose asks for no more at once
MAX_BATCH_NUMBERS = 2**23  # nor for more features, where a batch brings its own states: 64 MiB


@dataclass
class Task:
    """All that a learner is told, and where it leaves its remarks."""

    dimension: int  # d
    horizon: int  # H
    actions: int  # A
    episodes: int  # K. An agent doubles it whenever it is reached
    states: Features | None  # every state's features (H, S, A), if the MDP is finite
    rng: np.random.Generator
    solvers: Solvers
    observer: Callable[[Any], None] | None = None  # is shown the learner's inner state
    shared_transitions: bool = False  # every layer has the same features and psi
    shared_losses: bool = False  # within an episode, every layer has the same loss vector
    sample: Features | None = None  # some states' features (H, n, A), if they cannot all be listed
    loss_range: Callable[[], tuple[float, float]] | None = None  # finds the least and the greatest
    logged: int = 0  # of the coming episodes, how many an agent will take from a log
    feedback: str = "bandit"  # or "total", "delayed" or "full": see `Batch`
    longest_delay: int = 0  # losses that are later than this many episodes will never come
    context: int = 0  # p, if the features are those of `optmdp.linalg.contexts`

    # Its units, which are brought up to date before each batch.
    scale: LossScale = field(default_factory=lambda: LossScale(np.zeros((1, 1))))
    basis: Basis = field(default_factory=Basis)
    unconfirmed_gains: Floats | None = None  # (H, d), to take off the sum of phi times the loss

    # What the learner writes, for the run's result.
    parameters: dict[str, Any] = field(default_factory=dict)  # the constants that it settled on
    notes: list[str] = field(default_factory=list)  # anything that the user should be told
    policy_class: Sequence[Policy] | None = None  # if it competes with these policies only

    @property
    def width(self) -> int:
        """k, the coordinates in the one block where a feature is not 0."""
        if self.states:
            return self.states.width
        return self.context + 1 if self.context else self.dimension

    @property
    def largest_batch(self) -> int:
        steps = MAX_BATCH_STEPS
        if self.states is None:
            steps = min(steps, MAX_BATCH_NUMBERS // (self.actions * self.width))
        return max(1, steps // self.horizon)


class Play(NamedTuple):
    """Follow `policy` for this many episodes."""

    policy: Policy | Mixture
    episodes: int


@dataclass(frozen=True, eq=False)
class Batch:
    """What n episodes showed the learner. That depends on the feedback:

    bandit   `losses` are those of the steps.
    total    `losses` are shares of each episode's total, and only their sum is a fact.
    delayed  `losses` are NaN. Those that have arrived meanwhile are in `observed`.
    full     `losses` are those of the steps, and `observed` has every pair's.
    """

    table: Features  # (H, S, A): every state of a finite MDP, or else those just visited
    states: Ints  # (H, n): rows of the table
    actions: Ints  # (H, n)
    losses: Floats  # (H, n)
    _confirmed: "Batch | None" = None
    _observed: "Batch | None" = None
    _ages: Ints | None = None
    _totals: Bools | None = None

    def __len__(self) -> int:
        return int(self.states.shape[1])

    def __getitem__(self, episodes: slice | Ints) -> "Batch":
        states, actions = self.states[:, episodes].copy(), self.actions[:, episodes].copy()
        return Batch(self.table, states, actions, self.losses[:, episodes].copy())

    @property
    def confirmed(self) -> "Batch":
        """The episodes to fit least squares to, which may be none. Each comes once, unclipped.

        They are this batch's own, less any with a wild loss or feature, plus earlier ones that no
        longer look wild. Only a learner with natural units ever sees a difference. Take this
        before any slice, which does not keep the record.
        """
        return self if self._confirmed is None else self._confirmed

    @property
    def observed(self) -> "Batch":
        """The pairs whose losses are now known, with those losses. Take this before any slice.

        Under `bandit` and `total` it is this batch. Under `delayed` it is the episodes whose losses
        arrived during this play, oldest first, which may be none. Under `full` its columns are not
        episodes: between them they have every listed pair, with its mean loss in this play.
        """
        return self if self._observed is None else self._observed

    @property
    def ages(self) -> Ints:
        """For each episode that `observed` reports on, how many have been played after it."""
        return np.arange(len(self))[::-1] if self._ages is None else self._ages

    @property
    def totals(self) -> Bools | None:
        """Which episodes' losses are equal shares of a total, if any. Natural units refit those."""
        return self._totals

    @cached_property
    def loss_vectors(self) -> Floats:
        """theta (H, d), fitted to `observed`. Under `full` it is the mean of the episodes' own."""
        seen = self.observed
        inverse = ridge_inverse(seen.gram / max(len(seen), 1), ROUNDING_RIDGE)
        return product(inverse, seen.features.sum(seen.losses)) / max(len(seen), 1)

    def followed_by(self, other: "Batch") -> "Batch":
        actions, losses = np.c_[self.actions, other.actions], np.c_[self.losses, other.losses]
        if self.table is other.table:
            return Batch(self.table, np.c_[self.states, other.states], actions, losses)
        table = self.action_features.followed_by(other.action_features)
        return Batch(table, np.indices(actions.shape)[1], actions, losses)

    def singly(self) -> Iterator["Batch"]:
        return (self[k : k + 1] for k in range(len(self)))

    @cached_property
    def features(self) -> Features:
        """phi(s_h, a_h), shaped (H, n)."""
        return self.table.at(self.states, self.actions)

    @cached_property
    def action_features(self) -> Features:
        """phi(s_h, a) for every action a, shaped (H, n, A)."""
        return self.table[np.arange(len(self.states))[:, None], self.states]

    @cached_property
    def gram(self) -> Floats:
        """The sum of phi phi' over the episodes, for each layer."""
        return self.features.gram()

    @cached_property
    def losses_to_go(self) -> Floats:
        """The sum of the losses from each layer on, (H, n)."""
        return np.ascontiguousarray(self.losses[::-1].cumsum(axis=0)[::-1])


Plays: TypeAlias = Generator[Play, Batch, None]


class Learner(Options):
    """A learner's options. It holds no state: that lives in the generator of one run."""

    units: ClassVar[Units] = "valid"  # "natural" asks for what the built-in learners get
    models: ClassVar[tuple[str | type[Any], ...]] = ()  # those that it solves, by name or class
    learns_from: ClassVar[tuple[str, ...]] = ("bandit",)  # any other feedback is refused
    reads_contexts: ClassVar[bool] = False  # in blocks, if in natural units; else they come dense
    footprint: ClassVar[Footprint] = Footprint()  # its arrays; a run that cannot fit is refused

    @property
    def learns_from_logs(self) -> bool:
        """Whether it stays sound on batches that other policies played than it asked for."""
        return False

    def check_feedback(self, name: str) -> None:
        if isinstance(self.learns_from, str):
            raise InputError(f"{self}: learns_from is a string: give a tuple of names")
        if name not in self.learns_from:
            found = f"{self} does not learn from {name} feedback"
            raise InputError(f"{found}: it takes {' or '.join(self.learns_from)}")

    def numbers_held(self, sizes: Sizes) -> float:
        """About how many numbers it holds at its peak, on a problem of these sizes."""
        step = LOGDET_STEP if "logdet-step" in self.models else Footprint()
        return self.footprint.numbers(sizes) + step.numbers(sizes)

    @abstractmethod
    def learn(self, task: Task) -> Plays:
        """Yield a `Play`, receive its `Batch`, and so on. The run stops after episode K."""
