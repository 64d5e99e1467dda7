"""How large a problem may be. What would not fit in memory is refused before it is allocated."""

import os
from typing import NamedTuple

from optmdp.errors import InputError
from optmdp.linalg.features import Features

MAX_HORIZON = 10_000
MAX_DENSE_DIMENSION = 2048
MEMORY_VARIABLE, DEFAULT_GIGABYTES = "OPTMDP_MEMORY_GB", 4  # for the arrays of one process
TABULATED = 2**26  # numbers in the tables of a class's policies that stay tabulated


class Sizes(NamedTuple):
    horizon: int
    states: int  # in a layer
    actions: int
    dimension: int
    width: int  # k: d for dense features, and 1 for one-hot ones
    shared_losses: bool = True  # whether all layers have one loss vector

    @classmethod
    def of(cls, table: Features) -> "Sizes":
        horizon, states, actions = table.shape
        return cls(horizon, states, actions, table.dimension, table.width)

    def __str__(self) -> str:
        return f"H={self.horizon:,}, S={self.states:,}, A={self.actions:,}, d={self.dimension:,}"


class Footprint(NamedTuple):
    """How many arrays of each shape a job holds at its peak, as measured."""

    states: float = 0  # (H, S)
    pairs: float = 0  # (H, S, A)
    features: float = 0  # (H, S, A, k)
    matrices: float = 0  # (H, d, k)
    by_loss: float = 0  # the same, but (1, d, k) if the layers share their losses
    spans: float = 0  # (H, S, A, min(A k, d)): each state's features, written out

    def numbers(self, sizes: Sizes) -> float:
        horizon, states, actions, dimension, width, shared_losses = sizes
        a_pair = self.pairs + self.features * width + self.spans * min(actions * width, dimension)
        matrices = self.matrices * horizon + self.by_loss * (1 if shared_losses else horizon)
        return horizon * states * (self.states + actions * a_pair) + matrices * dimension * width


PLANNING = Footprint(states=3, pairs=3)
ARENA = Footprint(states=3, pairs=9)  # the adversary's losses, and the accounts of regret
LOGDET_STEP = Footprint(spans=2)
TABLE_ROW = 20  # numbers for each row of a table, while it becomes an MDP


def policies_kept(states: Features | None) -> int:
    """How many of a class's policies may stay tabulated on these states."""
    return 4096 if states is None else min(max(64, TABULATED // states.offsets.size), 2**14)


def check_size(horizon: int, states: int, actions: int, width: int = 1, more: float = 0) -> None:
    """Refuse an MDP that could not be built and planned on. `more` numbers are needed besides.

    `width` is d for dense features that differ between layers, and otherwise 1.
    """
    if horizon > MAX_HORIZON:
        raise InputError(f"horizon {horizon:,} is past the limit: use at most {MAX_HORIZON:,}")
    if width > MAX_DENSE_DIMENSION:
        limit = f"use at most {MAX_DENSE_DIMENSION:,}, or one-hot features"
        raise InputError(f"dense dimension {width:,} is past the limit: {limit}")
    numbers = more + PLANNING.numbers(Sizes(horizon, states, actions, width, width))
    if width > 1:  # phi and psi, each as given, as checked and as stored
        numbers += 3 * horizon * states * (actions + 1) * width
    sizes = f"H={horizon:,}, S={states:,}, A={actions:,}" + f", d={width:,}" * (width > 1)
    check_memory(f"an MDP with {sizes}", numbers)


def check_memory(job: str, numbers: float) -> None:
    if numbers > (room := room_for_numbers()):
        raise InputError(
            f"{job} needs about {8e-9 * numbers:,.1f} GB, past the limit of {8e-9 * room:g} GB: "
            f"make it smaller, or set {MEMORY_VARIABLE} if this machine has more"
        )


def room_for_numbers() -> float:
    given = os.environ.get(MEMORY_VARIABLE) or DEFAULT_GIGABYTES
    try:
        gigabytes = float(given)
    except ValueError:
        gigabytes = 0
    if not 0 < gigabytes < 1e6:
        raise InputError(f"{MEMORY_VARIABLE} is {given!r}: give a number of gigabytes, such as 16")
    return gigabytes / 8e-9
