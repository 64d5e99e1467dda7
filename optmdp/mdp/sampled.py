"""A finite MDP with very many states, run at a cost that does not grow with their number.

Exact regret needs every policy at every state, which would dwarf the learning. So episodes are
simulated on the whole MDP, and regret is measured on a weighted sample of its states.
"""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from optmdp.algebra.features import Features
from optmdp.algebra.transitions import Transitions, backup
from optmdp.arrays import Floats, Ints
from optmdp.mdp.base import MDP, Paths
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.policies import Policy, uniform_policy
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
        psi = [whole.psi.dense(h, d, whole.states).T for h in range(whole.horizon - 1)]
        arrivals = [whole.start[:, None], *psi]
        self._factors: WeakKeyDictionary[Features, Features] = WeakKeyDictionary()
        rng, moments = np.random.default_rng(0), _moments(whole)
        self._samples = [_sample(whole, arrivals, moments, n * max(4, d), rng) for n in SAMPLES]

    @property
    def finest(self) -> LinearMDP:
        return self._whole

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


def _moments(mdp: LinearMDP) -> Floats:
    """Functions of the state (H, S, m) that a sample must integrate exactly against psi.

    The constant makes it an MDP. With the optimal and the uniform policy's values under the own
    loss, the uniform policy's regret is then exact against `stationary`.
    """
    moments = [np.ones(mdp.features.shape[:2])]
    if mdp.theta is not None:
        for policy in None, uniform_policy().table(mdp.features):
            moments.append(backup(mdp.factors, mdp.psi, mdp.losses, policy=policy).values)
    return np.stack(moments, axis=-1)


def _sample(
    mdp: LinearMDP, arrivals: list[Floats], moments: Floats, size: int, rng: np.random.Generator
) -> LinearMDP:
    """Importance sampling of each layer, with weights calibrated (Deville and Sarndal, 1992)."""
    chosen, masses = [], []
    for mass, functions in zip(arrivals, moments, strict=True):
        share = np.abs(mass) @ (1 / np.abs(mass).sum(axis=0).clip(1e-300))
        levels = (np.arange(size) + rng.random(size)) / size * share.sum()
        states = share.cumsum().searchsorted(levels).clip(max=len(share) - 1)
        weighted = mass[states] * (share.sum() / size / share[states])[:, None]
        terms = (weighted[:, :, None] * functions[states, None]).reshape(size, -1)
        weights = _rake(terms, (mass.T @ functions).ravel())
        chosen.append(states)
        masses.append(weighted * weights[:, None])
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
