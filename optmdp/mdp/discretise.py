"""Section 3.2's discretisation of the state space."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Ints
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions
from optmdp.mdp.diagnostics import misspecification
from optmdp.mdp.linear import MDP, LinearMDP


class Discretised(NamedTuple):
    mdp: LinearMDP  # learners see the rounded features
    zeta: float  # Definition 3 holds with it; at most epsilon d under Definition 2's norm bounds
    states: Ints  # (H, S): the merged state that each of the original ones became
    sizes: Ints  # (H,): each layer's number of merged states; any after them are padding


def discretise(mdp: MDP, epsilon: float) -> Discretised:
    """Move each feature by at most `epsilon` to a grid in the unit ball, and merge equal states.

    A merged state is entered with its members' summed psi, and then behaves like the first of
    them. An infinite MDP is taken at its finest quadrature.
    """
    if not 1e-15 <= epsilon <= 1:
        raise InputError(f"epsilon is {epsilon}: give a number from 1e-15 to 1")
    whole = mdp.finest
    rounded = _rounded(whole.features, epsilon)
    firsts, merged = zip(*(_merge(rounded[h]) for h in range(whole.horizon)), strict=True)
    sizes, states = np.array([len(first) for first in firsts]), np.array(merged)
    kept = np.array([np.resize(first, sizes.max()) for first in firsts])
    rows = np.arange(whole.horizon)[:, None], kept
    coarse = replace(
        whole,
        features=rounded[rows],
        factors=whole.factors[rows],
        psi=_summed(whole.psi, states, whole.states),
        start=np.bincount(states[0], whole.start, sizes.max()).astype(float),
        source_names=None,  # merged states have no names
        name=f"{whole.name}, discretised to {epsilon:g}",
    )
    zeta = _zeta(whole, rounded) if whole.features is whole.factors else misspecification(coarse)
    return Discretised(coarse, zeta, states, sizes)


def _rounded(features: Features, epsilon: float) -> Features:
    """The nearest grid point, or the next one towards 0 where that would leave the ball."""
    parts = np.ceil(np.sqrt(features.width) / epsilon)  # whole, so that one-hot features stay exact
    steps = features.values * parts
    inside = np.linalg.norm(steps.round() / parts, axis=-1, keepdims=True) <= 1 + 1e-12
    return replace(features, values=np.where(inside, steps.round(), np.trunc(steps)) / parts + 0.0)


def _merge(layer: Features) -> tuple[Ints, Ints]:
    """The first state of each kind, in order, and every state's kind."""
    offsets = layer.offsets * layer.values.any(axis=-1)
    keys = np.hstack([layer.values.reshape(len(offsets), -1), offsets, layer.available])
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[kinds]


def _summed(psi: Transitions, states: Ints, count: int) -> Transitions:
    offsets, successors = np.zeros((2, *psi.offsets.shape), np.int64)
    merged = Transitions(np.zeros(psi.mass.shape), offsets, successors, 0 * psi.sizes)
    for h, size in enumerate(psi.sizes):
        places = psi.offsets[h, :size] * count + states[h + 1, psi.successors[h, :size]]
        keys, entry = np.unique(places, return_inverse=True)
        np.add.at(merged.mass[h], entry, psi.mass[h, :size])
        merged.offsets[h, : len(keys)], merged.successors[h, : len(keys)] = np.divmod(keys, count)
        merged.sizes[h] = len(keys)
    return merged


def _zeta(mdp: LinearMDP, rounded: Features) -> float:
    """The section's bound at the actual rounding errors, for any loss vector in B(sqrt d)."""
    errors = replace(rounded, values=np.abs(rounded.values - mdp.features.values))
    totals = mdp.psi.absolute_sum(mdp.dimension)
    lengths = [np.linalg.norm(v, axis=1).max() for v in (mdp.theta, mdp.decoy) if v is not None]
    of_losses = np.linalg.norm(errors.values, axis=-1).max() * max([mdp.dimension**0.5, *lengths])
    return float(max(errors.dot(totals).max(), of_losses))
