"""What the episode loop needs of any MDP, and the finite linear MDP of Definition 2.

The two are defined together, since every MDP measures regret on finite ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Floats, Ints
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.layers import layers_equal
from optmdp.linalg.transitions import Transitions, backup, occupancy
from optmdp.mdp import checks
from optmdp.mdp.loss_range import LossRange, RewardScale
from optmdp.mdp.names import Names
from optmdp.mdp.policies.policy import Policy, greedy
from optmdp.mdp.sampling import Sampler


class Paths(NamedTuple):
    """Where n episodes went."""

    table: Features  # (H, S, A): every state of a finite MDP, or else those just visited
    states: Ints  # (H, n): rows of the table
    actions: Ints  # (H, n)


class MDP(ABC):
    """A layered MDP that can be simulated, and on which policies can be evaluated."""

    name: str

    @property
    def shared_transitions(self) -> bool:
        """Whether every layer has the same features and psi, so that learners may pool them."""
        return False

    @property
    def table(self) -> Features | None:
        """Every state's features, if there are finitely many."""
        return None

    @abstractmethod
    def rollout(self, policies: Sequence[Policy], choices: Ints, rng: np.random.Generator) -> Paths:
        """Simulate an episode for each entry of `choices`, following that one of `policies`."""

    @abstractmethod
    def quadratures(self) -> Sequence["LinearMDP"]:
        """The finite MDPs on which regret is measured.

        A finite MDP gives itself. Any other gives a fine quadrature of itself, then coarser ones,
        and their largest disagreement with it is reported as the regret's error.
        """

    @property
    def finest(self) -> "LinearMDP":
        """The MDP with all its states listed if that can be done, or else its fine quadrature."""
        return self.quadratures()[0]

    def true_features(self, table: Features) -> Features:
        """For the table of a `Paths`, the features in which this MDP is exactly linear."""
        return table


@dataclass(frozen=True, eq=False, repr=False)
class LinearMDP(MDP):
    """P(s' | s, a) = phi(s, a)' psi_h(s') and loss(s, a) = phi(s, a)' theta_h, with phi `factors`.

    Learners see `features`. Those are the factors themselves unless `with_features` replaced them,
    which makes a misspecified MDP (Definition 3). Every layer has S states and A actions, some of
    which may be unreachable or unavailable. Build one with `optmdp.mdp.from_arrays` or a spec.
    """

    features: Features  # (H, S, A)
    factors: Features  # (H, S, A)
    psi: Transitions
    start: Floats  # (S,): the distribution of the first state
    theta: Floats | None = None  # (H, d): its own loss vector
    decoy: Floats | None = None  # (H, d): a second one, for adversaries to mislead with
    rewards: RewardScale | None = None
    name: str = "custom"
    exact: bool = False  # measure regret on every state, however many: see `optmdp.mdp.sampled`
    source_names: Names | None = None
    discount: float = 1.0  # theta_h holds the factor discount^h already
    notes: tuple[str, ...] = ()  # what a user should know of how the source was read
    # If states out of reach widen the own loss's range: one that holds it and the decoy elsewhere.
    reachable_range: LossRange | None = None

    def __post_init__(self) -> None:
        checks.check_features(self.features)
        checks.check_distribution("start", self.start, self.states)
        checks.check_transitions(self.factors, self.psi)
        for name, vectors in [("theta", self.theta), ("decoy", self.decoy)]:
            if vectors is not None:
                checks.check_losses(name, self.factors, vectors)

    def __repr__(self) -> str:
        sizes = f"d={self.dimension}, H={self.horizon}, A={self.actions}, S={self.states}"
        return f"LinearMDP({self.name!r}, {sizes})"

    @property
    def dimension(self) -> int:
        return self.features.dimension

    @property
    def horizon(self) -> int:
        return self.features.shape[0]

    @property
    def states(self) -> int:
        """The number of states in a layer."""
        return self.features.shape[1]

    @property
    def actions(self) -> int:
        return self.features.shape[2]

    @property
    def table(self) -> Features:
        return self.features

    @cached_property
    def shared_transitions(self) -> bool:
        parts: list[NDArray[Any]] = [*self.psi.stored]
        for table in {self.features, self.factors}:
            parts += [table.values, table.offsets, table.available]
        return all(map(layers_equal, parts))

    @property
    def names(self) -> Names:
        """What its source calls the states and actions; by default, their indices."""
        return self.source_names or Names.numbered(self.states, self.actions)

    @property
    def losses(self) -> Floats:
        """Its own loss of every pair, (H, S, A)."""
        if self.theta is None:
            raise InputError(f"{self.name} has no losses: give theta, or an adversary of your own")
        return self.factors.dot(self.theta)

    def with_features(self, features: ArrayLike) -> "LinearMDP":
        """The same process, shown to learners through other features, (H, S, A, d)."""
        return replace(self, features=checks.as_features(features, self.factors.available))

    def transition_matrix(self, layer: int) -> Floats:
        """P(s' | s, a) out of one layer, written out as (S, A, S). For small MDPs."""
        psi = self.psi.dense(layer, self.factors.dimension, self.states)
        return self.factors[layer].dense() @ psi

    def occupancy(self, policy: Policy | ArrayLike) -> Floats:
        """mu(s, a) as (H, S, A), for a policy or a table of probabilities of that shape."""
        return occupancy(self.factors, self.psi, self.start, self._tabulate(policy))

    def q_values(self, losses: ArrayLike, policy: Policy | ArrayLike | None = None) -> Floats:
        """Q(s, a; losses) of equation (1), under `policy` or else the best one."""
        table = None if policy is None else self._tabulate(policy)
        return backup(self.factors, self.psi, self._per_pair(losses), policy=table).q

    def value(self, policy: Policy | ArrayLike, losses: ArrayLike | None = None) -> float:
        """A policy's expected loss in an episode, for losses (H, S, A) or else the MDP's own."""
        return float(np.vdot(self.occupancy(policy), self._per_pair(losses)))

    def plan(self, losses: ArrayLike | None = None) -> tuple[Floats, float]:
        """The best policy's table and expected loss, by dynamic programming."""
        _, q, values = backup(self.factors, self.psi, self._per_pair(losses))
        return greedy(q, self.factors.available), float(self.start @ values[0])

    def least_loss(self, losses: Floats) -> float:
        """The best policy's expected loss alone, for losses (H, S, A) that are not checked."""
        return float(self.start @ backup(self.factors, self.psi, losses).values[0])

    def optimal_return(self) -> float:
        """The best expected total reward, in the units of the MDP's source."""
        if self.rewards is None:
            raise InputError(f"{self.name} has losses, not rewards: use plan() for the least loss")
        return self.rewards.total_reward(self.plan()[1], self.horizon)

    def rollout(self, policies: Sequence[Policy], choices: Ints, rng: np.random.Generator) -> Paths:
        tables = [policy.table(self.features) for policy in policies]
        stacked = tables[0][None] if len(tables) == 1 else np.stack(tables)
        uniforms = rng.random((len(choices), self.horizon, 2))
        return Paths(self.features, *self.sampler(stacked, choices, uniforms))

    def quadratures(self) -> Sequence["LinearMDP"]:
        return [self]

    def true_features(self, table: Features) -> Features:
        return self.factors

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.factors, self.psi, self.start)

    def _tabulate(self, policy: Policy | ArrayLike) -> Floats:
        if isinstance(policy, Policy):
            return policy.table(self.features)
        return checks.as_policy_table(policy, self.features)

    def _per_pair(self, losses: ArrayLike | None) -> Floats:
        return self.losses if losses is None else checks.shaped("losses", losses, self.table.shape)
