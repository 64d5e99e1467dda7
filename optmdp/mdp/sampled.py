"""A finite MDP with very many states, run at a cost that does not grow with their number.

Exact regret needs every policy at every state, which would dwarf the learning. So episodes are
simulated on the whole MDP, and regret is measured on a weighted sample of its states.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions, backup
from optmdp.mdp.linear import MDP, LinearMDP, Paths
from optmdp.mdp.policies.policy import Policy, uniform_policy
from optmdp.mdp.simulator import Simulator

MANY_STATES = 4096  # for each dimension
SAMPLES = (512, 128, 128, 128)  # states for each dimension: the fine quadrature, then coarse ones


def as_played(mdp: MDP) -> MDP:
    """`mdp`, sampled if it has dense features and very many states, and is not marked `exact`."""
    if not isinstance(mdp, LinearMDP) or mdp.exact or mdp.factors.width < mdp.factors.dimension:
        return mdp
    if mdp.states <= MANY_STATES * max(4, mdp.factors.dimension, mdp.dimension):
        return mdp
    try:
        return Sampled(mdp)
    except _UnrepresentativeError:
        return mdp


class _UnrepresentativeError(Exception):
    """No positive weights make a sample's transitions sum to 1."""


class Sampled(Simulator):
    """The same process as `whole`, of which learners see only the states that they visit."""

    def __init__(self, whole: LinearMDP) -> None:
        self.name, self.horizon, self._whole = whole.name, whole.horizon, whole
        d = whole.factors.dimension
        self._factors: WeakKeyDictionary[Features, Features] = WeakKeyDictionary()
        rng, layers = np.random.default_rng(0), list(_layers(whole))
        self._samples = [_sample(whole, layers, n * max(4, d), rng) for n in SAMPLES]

    @property
    def finest(self) -> LinearMDP:
        return self._whole

    @property
    def shared_transitions(self) -> bool:
        return self._whole.shared_transitions

    def quadratures(self) -> Sequence[LinearMDP]:
        return self._samples

    def begin(self, uniforms: Floats) -> Ints:
        return self._whole.sampler.begin(uniforms)

    def features(self, layer: int, states: Ints) -> Floats:
        return np.asarray(self.show(layer, states).dense()[0])

    def show(self, layer: int, states: Ints) -> Features:
        shown = self._whole.features[np.array([[layer]]), states]
        return Features.of(shown.dense(), shown.available)

    def move(self, layer: int, states: Ints, actions: Ints, uniforms: Floats) -> Ints:
        return self._whole.sampler.move(layer, states, actions, uniforms)

    def rollout(self, policies: Sequence[Policy], choices: Ints, rng: np.random.Generator) -> Paths:
        paths, states = self._walk(policies, choices, rng)
        if self._whole.factors is not self._whole.features:
            layers = np.arange(self.horizon)[:, None]
            self._factors[paths.table] = self._whole.factors[layers, np.array(states)]
        return paths

    def true_features(self, table: Features) -> Features:
        return self._factors.get(table, table)


class _Layer(NamedTuple):
    """How one layer's states are entered, and what a sample of them must get right."""

    mass: Floats  # (S, d): psi, or for the first layer the start distribution, (S, 1)
    flows: Floats  # the same in an orthonormal basis of the pairs before, so free of units
    moments: Floats  # (S, m): functions of the state, to be integrated exactly against psi


def _layers(mdp: LinearMDP) -> Iterator[_Layer]:
    """The constant moment makes a sample an MDP.

    With the optimal and the uniform policy's values under the own loss, the uniform policy's
    regret is then exact against `stationary`.
    """
    d, values = mdp.factors.dimension, []
    if mdp.theta is not None:
        for policy in None, uniform_policy().table(mdp.features):
            values.append(backup(mdp.factors, mdp.psi, mdp.losses, policy=policy).values)
    mass = flows = mdp.start[:, None]
    for h in range(mdp.horizon):
        if h:
            mass = mdp.psi.dense(h - 1, d, mdp.states).T
            triangle = np.linalg.qr(mdp.factors.values[h - 1].reshape(-1, d), mode="r")
            flows = mass @ np.transpose(triangle)
        standard = [(value[h] - value[h].mean()) / (np.ptp(value[h]) or 1.0) for value in values]
        yield _Layer(mass, flows, np.column_stack([np.ones(mdp.states), *standard]))


def _sample(mdp: LinearMDP, layers: list[_Layer], size: int, rng: np.random.Generator) -> LinearMDP:
    """Importance sampling of each layer, with weights calibrated (Deville and Sarndal, 1992)."""
    chosen, masses = [], []
    for mass, flows, moments in layers:
        share = np.linalg.norm(flows, axis=1)  # the root sum of squares of P(s' | pair)
        levels = (np.arange(size) + rng.random(size)) / size * share.sum()
        states = share.cumsum().searchsorted(levels).clip(max=len(share) - 1)
        importance = (share.sum() / size / share[states])[:, None]
        terms = ((flows[states] * importance)[:, :, None] * moments[states, None]).reshape(size, -1)
        weights = _rake(terms, (flows.T @ moments).ravel())
        chosen.append(states)
        masses.append(mass[states] * importance * weights[:, None])
    rows = np.arange(mdp.horizon)[:, None], np.array(chosen)
    factors = mdp.factors[rows]
    features = factors if mdp.features is mdp.factors else mdp.features[rows]
    psi = Transitions.of(np.array(masses[1:]).reshape(-1, size, factors.dimension).mT)
    return replace(mdp, features=features, factors=factors, psi=psi, start=masses[0][:, 0].copy())


def _rake(terms: Floats, totals: Floats) -> Floats:
    """The weights nearest to 1, in relative entropy, under which the terms sum to `totals`."""
    weights = np.ones(len(terms))
    for _ in range(30):  # Newton's method
        missing, root = totals - weights @ terms, np.sqrt(weights)
        if np.abs(missing).max() <= 1e-11 * np.abs(totals).max():
            return weights
        weights *= np.exp((np.linalg.lstsq(terms.T * root, missing)[0] / root).clip(-1, 1))
    raise _UnrepresentativeError
