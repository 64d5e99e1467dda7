"""The finite policy classes that Algorithm 2 competes with: equation (5), or a user's list."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, overload
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.learners.exp_weights.listing import list_policies
from optmdp.learners.units.basis import Basis, Change
from optmdp.linalg.argmin_margins import least_actions
from optmdp.mdp import Features, Policy
from optmdp.mdp.limits import policies_kept
from optmdp.mdp.policies.mapped import MappedPolicy
from optmdp.models import PolicyArgmin
from optmdp.solvers import Solvers

CHUNK = 2**20  # numbers in the arrays of the policies that are handled together


class PolicyClass(Sequence[Policy]):
    """Policies that can be tabulated many at a time."""

    @abstractmethod
    def member(self, index: int) -> Policy: ...

    @abstractmethod
    def tables(self, states: Features, members: slice) -> Floats:
        """pi(a | s) of some members, (n, H, S, A)."""

    @abstractmethod
    def convert(self, change: Change) -> None:
        """Restate the members in a new basis. Those that were handed out stay as they are."""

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
    """A user's policies, deterministic or not, which act on the problem's own features."""

    def __init__(self, policies: Sequence[Policy], basis: Basis) -> None:
        self._given, self._basis = policies, basis
        self.convert()

    def convert(self, change: Change | None = None) -> None:
        mapping = self._basis.linear_map
        self._policies = [MappedPolicy(p, mapping.undo) if mapping else p for p in self._given]

    def __len__(self) -> int:
        return len(self._policies)

    def member(self, index: int) -> Policy:
        return self._policies[index]

    def tables(self, states: Features, members: slice) -> Floats:
        return np.array([policy.table(states) for policy in self._policies[members]])


class LinearClass(PolicyClass):
    """pi(s) = argmin_a phi(s, a)' theta_h for `thetas` (N, H, d). The lowest index wins ties.

    `states` is the table on which the members will be played, if that is known. The tables that a
    learner computes on are solved as `PolicyArgmin`, by `solvers`, and kept.
    """

    def __init__(
        self,
        thetas: NDArray[np.floating[Any]],
        states: Features | None = None,
        solvers: Solvers | None = None,
    ) -> None:
        self.thetas, self._solvers = thetas, solvers or Solvers()
        self._actions: WeakKeyDictionary[Features, NDArray[Any]] = WeakKeyDictionary()
        kept = policies_kept(states)
        self._member = lru_cache(kept)(lambda i: Policy(partial(self._table, i, self.thetas[i])))

    def __len__(self) -> int:
        return len(self.thetas)

    def member(self, index: int) -> Policy:
        return self._member(index)

    def tables(self, states: Features, members: slice) -> Floats:
        return _one_hot(states, self._solved(states)[members])

    def convert(self, change: Change) -> None:
        self.thetas = change.weights(self.thetas.astype(float))
        self._member.cache_clear()

    def grow(self, thetas: Floats, states: Features) -> list[int]:
        """Add those of `thetas` that act on `states` as no member does. Returns all the indices."""
        known, indices = self._solved(states), []
        for theta, table in zip(thetas, self._solve(states, thetas), strict=True):
            equal = (known == table).reshape(len(known), -1).all(axis=1)
            indices.append(int(equal.argmax()) if equal.any() else len(known))
            if not equal.any():
                self.thetas = np.concatenate([self.thetas, theta[None]])
                self._actions[states] = known = np.concatenate([known, table[None]])
        return indices

    def _solved(self, states: Features) -> NDArray[Any]:
        """Every member's actions, (N, H, S)."""
        if len(self._actions.get(states, ())) < len(self):
            chunks = self.chunks(states.offsets.size)
            tables = [self._solve(states, self.thetas[members]) for members in chunks]
            self._actions[states] = np.concatenate(tables)
        return self._actions[states]

    def _solve(self, states: Features, thetas: NDArray[np.floating[Any]]) -> NDArray[Any]:
        actions = self._solvers.solve(PolicyArgmin(states, thetas)).x.actions
        return actions.astype(np.min_scalar_type(states.shape[2]))

    def _table(self, index: int, own: NDArray[Any], states: Features, layers: slice) -> Floats:
        """A member acts as was solved, and on any other states by the same rule directly."""
        if index < len(solved := self._actions.get(states, ())):
            return _one_hot(states, solved[index])
        theta = own[None, layers]
        if theta.shape[1:] != (states.shape[0], states.dimension):
            found = f"features of d = {states.dimension} met a policy for d = {theta.shape[2]}"
            raise InputError(f"{found}: give both the same d, and layers below the horizon")
        return _one_hot(states, least_actions(states, theta)[0])


class GivenThetas(LinearClass):
    """A user's thetas, which act on the problem's own features, even in directions not yet seen."""

    def __init__(
        self, thetas: Floats, basis: Basis, states: Features | None, solvers: Solvers
    ) -> None:
        self._given, self._basis = thetas, basis
        super().__init__(thetas, states, solvers)
        self.convert()

    def convert(self, change: Change | None = None) -> None:
        mapping = self._basis.linear_map
        self.thetas = mapping.carry(self._given) if mapping else self._given
        self._member.cache_clear()


def linear_thetas(
    states: Features | None, horizon: int, dimension: int, budget: int, rng: np.random.Generator
) -> NDArray[np.floating[Any]]:
    """At most `budget` thetas (N, H, d) for the class (5), distinct on `states` if known.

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
        return thetas
    # Draws ran dry. The net stays too, as it may hold policies of less than the listing's margin.
    listed = list_policies(states, budget)
    both = thetas[:count] if listed is None else np.concatenate([listed, thetas[:count]])
    return _unseen(states, both, set(), budget)


def _one_hot(states: Features, actions: NDArray[Any]) -> Floats:
    return np.eye(states.shape[2]).take(actions, axis=0)


def _unseen(states: Features, thetas: NDArray[Any], seen: set[bytes], most: int) -> NDArray[Any]:
    """Those of `thetas` whose tables are new. Adds them to `seen`, until it holds `most`."""
    new, compact = [], np.min_scalar_type(states.shape[2])
    for index, table in enumerate(least_actions(states, thetas).astype(compact)):
        if len(seen) < most and (key := table.tobytes()) not in seen:
            seen.add(key)
            new.append(index)
    return thetas[new]
