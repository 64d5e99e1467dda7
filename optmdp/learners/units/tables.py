"""Whitening for features that are all listed before the first episode."""

from dataclasses import replace

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.units.fence import Extremes, witnesses
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.whitening import as_one_layer, whitening
from optmdp.mdp import Features
from optmdp.mdp.factored import constant_vector


def table_map(states: Features, by_layer: bool) -> tuple[FeatureMap | None, bool]:
    """The map into John's position, or None if they are in it, and whether the image spans 1.

    One-hot features stay one-hot. Dense ones gain the constant if they lack it, and a wild value,
    which would squash the rest of its column, gets a column of its own.
    """
    layers = states if by_layer or states.shape[0] == 1 else as_one_layer(states)
    spanned = spans_constant(layers)
    if states.width < states.dimension:
        change = whitening(layers, by_layer=True)
        return None if (change.matrices == 1).all() else change, spanned
    limits = _limits_of_wild_columns(states)
    added = (not spanned) + (0 if limits is None else int(np.isfinite(limits[0]).sum()))
    lift = FeatureMap(np.ones((1, states.dimension + added, 1)), float(not spanned), limits)
    lifted = lift(layers) if added else layers
    return replace(lift, matrices=whitening(lifted, by_layer=True).matrices), True


def spans_constant(states: Features) -> bool:
    return bool(constant_vector(states).any(axis=1).all())


def _limits_of_wild_columns(states: Features) -> Floats | None:
    """The fence (2, d) of the columns that cross it, with each state as a witness."""
    if states.shape[1] < 3:  # too few to tell by, so each pair is a witness
        pairs = states.shape[0], -1, 1
        states = Features.of(
            states.values.reshape(*pairs, states.width), states.available.reshape(pairs)
        )
    extremes = Extremes(states.dimension)
    extremes.meet_states(states)
    m = witnesses(states.shape[1])
    whole, fence = extremes.fence(1, 1), extremes.fence(m, m)
    if whole is None or fence is None:
        return None
    low, high = fence.limits(fence.widths, fence.widths)
    # A column that is constant but for one state has nothing else that could be squashed.
    wild = ((whole.low < low) | (high < whole.high)) & (fence.widths > 0)
    return np.where(wild, [low, high], [[-np.inf], [np.inf]]) if wild.any() else None
