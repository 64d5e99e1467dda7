"""The paper's normal form (Definition 2): features of norm at most 1, and losses in [0, 1]."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions
from optmdp.linalg.whitening import as_one_layer, whitening
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.diagnostics import describe
from optmdp.mdp.factored import constant_vector
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.loss_range import LossRange

# Features that whitening would stretch by more than this need a theta far past the paper's sqrt(d).
MAX_STRETCH = 100.0


class NormalMap(NamedTuple):
    """Features go through `features`, unless that is None. A loss becomes (loss - low) / width."""

    features: FeatureMap | None = None
    low: float = 0.0
    width: float = 1.0


def normal_map(
    states: Features, by_layer: bool, low: float, high: float, stretch: float = MAX_STRETCH
) -> NormalMap:
    """The map into the normal form, for these features and losses from `low` to `high`.

    What is in that form already stays as it is, and other features are whitened.
    """
    features = None if in_unit_ball(states) and stretch == np.inf else whitening(states, by_layer)
    if features and in_unit_ball(states) and abs(features.matrices).max() <= stretch:
        features = None
    return _with_losses(features, states, by_layer, low, high)


def _rescaling(states: Features, by_layer: bool, low: float, high: float) -> NormalMap:
    """Like `normal_map`, but the features are only divided by their largest norm."""
    largest = np.linalg.norm(states.values, axis=-1).max() or 1.0
    features = FeatureMap(np.full((1, states.dimension, 1), 1 / largest))
    return _with_losses(features, states, by_layer, low, high)


def _with_losses(
    features: FeatureMap | None, states: Features, by_layer: bool, low: float, high: float
) -> NormalMap:
    """Shifted losses are linear only if the constant is. Where it is not, it becomes a feature."""
    low, high = LossRange.holding(low, high)
    if low and not constant_vector(states if by_layer else as_one_layer(states)).any(axis=1).all():
        features = (features or FeatureMap(np.ones((1, states.dimension, 1)))).with_constant()
    return NormalMap(features, low, high - low or 1.0)


def in_unit_ball(states: Features) -> bool:
    return bool(np.vecdot(states.values, states.values).max() <= (1 + TOLERANCE) ** 2)


def normal_form(mdp: LinearMDP) -> LinearMDP:
    """The same process in the normal form, in which its own loss and its decoy lie in [0, 1].

    Whitening bounds theta but may lengthen psi, so a plain rescaling is preferred if it will do.
    """
    usual = _restated(mdp, normal_map)
    if usual.features is mdp.features and _has_short_vectors(usual):
        return usual
    rescaled = _restated(mdp, _rescaling)
    return rescaled if _has_short_vectors(rescaled) else usual


def _has_short_vectors(mdp: LinearMDP) -> bool:
    """Whether psi and theta are within Definition 2's sqrt(d)."""
    facts = describe(mdp)
    return bool(
        max(facts["psi_norm"], facts["theta_norm"]) <= (1 + TOLERANCE) * facts["norm_bound"]
    )


def _restated(
    mdp: LinearMDP, map_for: Callable[[Features, bool, float, float], NormalMap]
) -> LinearMDP:
    vectors = {"theta": mdp.theta, "decoy": mdp.decoy}
    given = {name: vector for name, vector in vectors.items() if vector is not None}
    losses = np.ravel([mdp.factors.dot(v)[mdp.factors.available] for v in given.values()])
    extremes = (losses.min(), losses.max()) if given else (0.0, 1.0)
    change, low, width = map_for(mdp.factors, True, *extremes)
    factors, psi = mdp.factors, mdp.psi
    if change:
        factors, psi = change(factors), _carried_psi(mdp, change)
        given = {name: change.carry(vector) for name, vector in given.items()}
    features = factors
    if mdp.features is not mdp.factors:
        shown = map_for(mdp.features, True, *extremes).features
        features = shown(mdp.features) if shown else mdp.features
    if (features, factors, low, width) == (mdp.features, mdp.factors, 0, 1):
        return mdp
    theta, decoy = (
        (given[name] - low * constant_vector(factors)) / width if name in given else None
        for name in vectors
    )
    return replace(
        mdp,
        features=features,
        factors=factors,
        psi=psi,
        theta=theta,
        decoy=decoy,
        reachable_range=None,
    )


def _carried_psi(mdp: LinearMDP, change: FeatureMap) -> Transitions:
    measures = np.zeros((mdp.states, mdp.horizon, mdp.factors.dimension))
    for h in range(mdp.horizon - 1):
        measures[:, h] = mdp.psi.dense(h, mdp.factors.dimension, mdp.states).T
    return Transitions.of(change.carry(measures).transpose(1, 2, 0)[:-1], change(mdp.factors).width)
