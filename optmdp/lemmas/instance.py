"""The truth that checks compare with: a small finite MDP, written out."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from optmdp.adversaries import make_adversary
from optmdp.arrays import Bools, Floats, Ints
from optmdp.episodes import Arena
from optmdp.errors import InputError
from optmdp.linalg.argmin_margins import least_actions
from optmdp.mdp import MDP, LinearMDP, describe
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.factored import constant_vector
from optmdp.mdp.normal_form import normal_form

MAX_NUMBERS = 2**22  # H S A max(S, d)
MAX_DIMENSION = 256


@dataclass(eq=False)
class Instance:
    """An MDP under test, in the paper's normal form.

    `zeta` is its misspecification: as measured, or as the user declared it, which also vouches for
    the norms. `data` says where EstOM's transitions come from, as in `optmdp.lemmas.data`.
    """

    mdp: LinearMDP
    zeta: float
    norms: dict[str, float] = field(default_factory=dict)  # of psi and theta, over sqrt(d)
    shrink: float = 1.0  # of a fitted psi
    data: Any = None
    shared: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, mdp: MDP, zeta: float | None = None) -> "Instance":
        if not isinstance(mdp, LinearMDP):
            raise InputError(f"{mdp.name} is not finite, and checks need exact values: use another")
        numbers = mdp.horizon * mdp.states * mdp.actions * max(mdp.states, mdp.dimension)
        if numbers > MAX_NUMBERS or mdp.dimension > MAX_DIMENSION:
            limits = f"d <= {MAX_DIMENSION} and H S A max(S, d) <= {MAX_NUMBERS:,}"
            raise InputError(f"{mdp!r} is too large to verify on: use one with {limits}")
        if zeta is not None and not 0 <= zeta < math.inf:
            raise InputError(f"zeta is {zeta}: give a finite number, at least 0")
        given, mdp = mdp, normal_form(mdp)
        vouched = mdp is given  # nobody can vouch for norms in coordinates that they have not seen
        if mdp.theta is None or mdp.decoy is None:
            nothing = np.zeros((mdp.horizon, mdp.factors.dimension))
            theta = nothing if mdp.theta is None else mdp.theta
            mdp = replace(mdp, theta=theta, decoy=nothing)
        if zeta is not None and vouched:
            return cls(mdp, zeta)
        facts = describe(mdp)
        norms = {name: facts[f"{name}_norm"] / facts["norm_bound"] for name in ("psi", "theta")}
        if zeta is not None or facts["zeta"] <= TOLERANCE:
            return cls(mdp, facts["zeta"] if zeta is None else zeta, norms)
        # Definition 3 may use any psi and theta: shrink the fitted ones into their ball.
        shrink = 1 / max(1, *norms.values())
        return cls(mdp, facts["zeta"] + (1 - shrink) * (1 + facts["zeta"]), shrink=shrink)

    def departures(self, zeta: float) -> Iterator[str]:
        """How the MDP falls short of Definition 3 with this zeta."""
        if self.zeta > zeta + TOLERANCE:
            yield f"the MDP is misspecified by {self.zeta:.3g}, and the lemma allows {zeta:.3g}"
        for name, norm in self.norms.items():
            if norm > 1 + TOLERANCE:
                yield f"the norm of {name} is {norm:.4g} sqrt(d)"

    @cached_property
    def features(self) -> Floats:
        """phi as learners see it, (H, S, A, d)."""
        return self.mdp.features.dense()

    @cached_property
    def transitions(self) -> Floats:
        """P, (H - 1, S, A, S)."""
        mdp = self.mdp
        layers = [mdp.transition_matrix(h) for h in range(mdp.horizon - 1)]
        return np.reshape(layers, (-1, mdp.states, mdp.actions, mdp.states))

    @cached_property
    def psi(self) -> Floats:
        """psi, (H - 1, d, S): the MDP's own, or the least-squares one if it is misspecified."""
        mdp, d, size = self.mdp, self.mdp.dimension, self.mdp.states
        if mdp.features is mdp.factors:
            layers = [mdp.psi.dense(h, d, size) for h in range(mdp.horizon - 1)]
            return np.reshape(layers, (-1, d, size))
        rows = mdp.horizon - 1, size * mdp.actions
        solve = np.linalg.pinv(self.features[:-1].reshape(*rows, d))
        return np.asarray(self.shrink * solve @ self.transitions.reshape(*rows, size))

    @cached_property
    def losses(self) -> Floats:
        """The own loss, the decoy and the constant, (3, H, S, A): all that adversaries mix."""
        mdp = self.mdp
        vectors = mdp.theta, mdp.decoy, constant_vector(mdp.factors)
        return np.stack([mdp.factors.dot(vector) for vector in vectors if vector is not None])

    def expected_next(self, values: Floats) -> Floats:
        """E values(s') after each pair, (H, S, A), for values (H, S). It is 0 in the last layer."""
        expected = np.zeros(self.mdp.features.shape)
        expected[:-1] = np.einsum("hsan,hn->hsa", self.transitions, values[1:])
        return expected

    def occupancy_within(self, policy: Floats, states: Bools) -> Floats:
        """The chance of being in each state without ever having left `states`, (H, S)."""
        chances = [self.mdp.start * states[0]]
        for h, transitions in enumerate(self.transitions):
            visits = chances[-1][:, None] * policy[h]
            chances.append(np.tensordot(visits, transitions) * states[h + 1])
        return np.array(chances)

    def argmin_policies(self, thetas: Floats) -> Floats:
        """The policies of (5) as tables (N, H, S, A), for thetas (N, H, d)."""
        return np.eye(self.mdp.actions)[least_actions(self.mdp.features, thetas)]

    def arena(self, episodes: int, seed: int) -> Arena:
        return Arena(self.mdp, make_adversary("drifting"), episodes, seed)

    def draw_counts(self, policy: Floats, episodes: int, rng: np.random.Generator) -> Ints:
        """How often episodes of a policy table take each (s, a, s'), as (H, S, A, S).

        The counts have their exact distribution, at a cost free of the number of episodes. The last
        layer leads to state 0.
        """
        counts = np.zeros((*policy.shape, self.mdp.states), np.int64)
        visits = _multinomial(rng, np.array(episodes), self.mdp.start)
        for h, transitions in enumerate(self.transitions):
            counts[h] = _multinomial(rng, _multinomial(rng, visits, policy[h]), transitions)
            visits = counts[h].sum(axis=(0, 1))
        counts[-1, ..., 0] = _multinomial(rng, visits, policy[-1])
        return counts


def _multinomial(rng: np.random.Generator, draws: Ints, chances: Floats) -> Ints:
    chances = np.maximum(chances, 0)
    return rng.multinomial(draws, chances / np.maximum(chances.sum(-1, keepdims=True), 1e-300))
