"""The finite policy classes that Algorithm 2 competes with: equation (5), or a user's list."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from optmdp.algebra.leads import least_actions
from optmdp.arrays import Floats
from optmdp.learners.exp_weights.listing import list_policies
from optmdp.mdp import Features, Policy

CHUNK = 2**20  # numbers in the arrays of the policies that are handled together
KEPT = 2**26  # numbers in the tables of the policies that stay tabulated


class PolicyClass(Sequence[Policy]):
    """Policies that can be tabulated many at a time."""

    @abstractmethod
    def member(self, index: int) -> Policy: ...

    @abstractmethod
    def tables(self, states: Features, members: slice) -> Floats:
        """pi(a | s) of some members, (n, H, S, A)."""

    @overload
    def __getitem__(self, index: int) -> Policy: ...
    @overload
    def __getitem__(self, index: slice) -> list[Policy]: ...
    def __getitem__(self, index: int | slice) -> Policy | list[Policy]:
        chosen = range(len(self))[index]
        return self.member(chosen) if isinstance(chosen, int) else list(map(self.member, chosen))

    def chunks(self, numbers_each: int) -> Iterator[slice]:
        """The members in groups that are small enough to work on at once."""
        size = max(1, CHUNK // numbers_each)
        return (slice(first, first + size) for first in range(0, len(self), size))


class GivenClass(PolicyClass):
    """Any policies, deterministic or not."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = list(policies)

    def __len__(self) -> int:
        return len(self._policies)

    def member(self, index: int) -> Policy:
        return self._policies[index]

    def tables(self, states: Features, members: slice) -> Floats:
        return np.array([policy.table(states) for policy in self._policies[members]])


class LinearClass(PolicyClass):
    """pi(s) = argmin_a phi(s, a)' theta_h for `thetas` (N, H, d). The lowest index wins ties.

    `states` is the table on which the members will be played, if that is known.
    """

    def __init__(self, thetas: NDArray[np.floating[Any]], states: Features | None = None) -> None:
        self.thetas = thetas
        kept = 4096 if states is None else min(max(64, KEPT // states.offsets.size), 2**14)
        self._member = lru_cache(maxsize=kept)(lambda index: _linear_policy(thetas[index]))

    def __reduce__(self) -> tuple[Any, ...]:
        return LinearClass, (self.thetas,)  # tabulated members stay behind

    def __len__(self) -> int:
        return len(self.thetas)

    def member(self, index: int) -> Policy:
        return self._member(index)

    def tables(self, states: Features, members: slice) -> Floats:
        return _tables(states, self.thetas[members])


def linear_class(
    states: Features | None, horizon: int, dimension: int, budget: int, rng: np.random.Generator
) -> LinearClass:
    """At most `budget` policies of the class (5), distinct on `states` if those are known.

    If the whole class fits, it is listed. Otherwise this is a net of uniformly random directions,
    up to an eighth of them with one theta for all layers, as long horizons need.
    """
    thetas = np.empty((budget, horizon, dimension), np.float32)
    seen: set[bytes] = set()
    size = horizon * dimension if states is None else max(states.offsets.size, horizon * dimension)
    batch, count = max(1, min(CHUNK // size, budget)), 0
    for layers, quota in [(1, -(-budget // 8)), (horizon, budget)]:
        for _ in range(0, 8 * quota + 256, batch):
            drawn = rng.standard_normal((batch, layers, dimension), np.float32)
            drawn = np.broadcast_to(drawn, (batch, horizon, dimension))
            new = drawn[: quota - count] if states is None else _unseen(states, drawn, seen, quota)
            thetas[count : count + len(new)], count = new, count + len(new)
            if count == quota:
                break
    if states is None or count == budget:
        return LinearClass(thetas, states)
    # Draws ran dry. The net stays too, as it may hold policies of less than the listing's margin.
    listed = list_policies(states, budget)
    both = thetas[:count] if listed is None else np.concatenate([listed, thetas[:count]])
    return LinearClass(_unseen(states, both, set(), budget), states)


def _tables(states: Features, thetas: NDArray[np.floating[Any]]) -> Floats:
    return np.eye(states.shape[2]).take(least_actions(states, thetas), axis=0)


def _linear_policy(theta: NDArray[np.floating[Any]]) -> Policy:
    return Policy(lambda states, layers: _tables(states, theta[None, layers])[0])


def _unseen(states: Features, thetas: NDArray[Any], seen: set[bytes], most: int) -> NDArray[Any]:
    """Those of `thetas` whose tables are new. Adds them to `seen`, until it holds `most`."""
    new, compact = [], np.min_scalar_type(states.shape[2])
    for index, table in enumerate(least_actions(states, thetas).astype(compact)):
        if len(seen) < most and (key := table.tobytes()) not in seen:
            seen.add(key)
            new.append(index)
    return thetas[new]
