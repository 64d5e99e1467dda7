"""Whitening for features that are all listed before the first episode."""

from dataclasses import replace

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.units.fence import Extremes, witnesses
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.whitening import as_one_layer, whitening
from optmdp.mdp import Features
from optmdp.mdp.factored import constant_vector


def table_map(states: Features, by_layer: bool) -> FeatureMap | None:
    """John's position, with the constant. None where that changes nothing, as on one-hot features.

    One wild value would squash the rest of its column, so it gets a column of its own.
    """
    layers = states if by_layer or states.shape[0] == 1 else as_one_layer(states)
    constant = float(not spans_constant(layers))
    limits = _limits_of_wild_columns(states) if constant or states.width > 1 else None
    if limits is None and not constant:
        change = whitening(layers, by_layer=True)
        return None if (change.matrices == 1).all() else change
    added = int(constant) + (0 if limits is None else int(np.isfinite(limits[0]).sum()))
    lift = FeatureMap(np.ones((1, states.dimension + added, 1)), constant, limits)
    return replace(lift, matrices=whitening(lift(layers), by_layer=True).matrices)


def spans_constant(states: Features) -> bool:
    return bool(constant_vector(states).any(axis=1).all())


def _limits_of_wild_columns(states: Features) -> Floats | None:
    """The fence (2, d) of the columns that cross it, with each state as a witness."""
    extremes = Extremes(states.dimension)
    extremes.meet_states(states)
    whole, fence = extremes.fence(1), extremes.fence(witnesses(states.shape[1]))
    if whole is None or fence is None:
        return None
    low, high = fence.limits(fence.widths, fence.widths)
    # A column that only one state uses is that state's own already.
    wild = ((whole.low < low) | (high < whole.high)) & (fence.widths > 0)
    return np.where(wild, [low, high], [[-np.inf], [np.inf]]) if wild.any() else None
