"""A linear MDP from its factors, phi and psi."""

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Floats, finite_array
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions
from optmdp.mdp import checks
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.loss_range import UNIT, LossRange
from optmdp.mdp.reach import reachable_pairs


def from_arrays(
    features: ArrayLike,
    psi: ArrayLike | None = None,
    theta: ArrayLike | None = None,
    *,
    decoy: ArrayLike | None = None,
    start: int | ArrayLike = 0,
    available: ArrayLike | None = None,
    name: str = "custom",
    exact: bool = False,
) -> LinearMDP:
    """The MDP whose transitions out of layer h are `features[h] @ psi[h]`.

    features:  (H, S, A, d), of any size.
    psi:       (H - 1, d, S). An H-th layer is ignored, and H = 1 needs none.
    theta:     (H, d), its own loss vector. Losses may have any range.
    decoy:     (H, d). By default the loss 1 - loss, or where that is not linear, no loss at all.
               Outside [0, 1], that 1 is the sum of the least and the greatest loss within reach.
    start:     a state of the first layer, or a distribution (S,).
    available: (H, S, A), false for the actions that a state lacks.
    exact:     whether a run measures regret on every state even where there are very many.
    """
    phi = checks.as_features(features, available)
    checks.check_features(phi)
    (horizon, states, _), dimension = phi.shape, phi.dimension
    wanted = (horizon - 1, dimension, states)
    measures = np.zeros(wanted)
    if horizon > 1:
        if psi is None:
            raise InputError(f"{horizon} layers need transitions: give psi, shaped {wanted}")
        measures = finite_array("psi", psi, "(H - 1, d, S)")
        measures = checks.shaped("psi", measures[:-1] if len(measures) == horizon else psi, wanted)
    own, second = (
        None if vectors is None else checks.shaped(label, vectors, (horizon, dimension))
        for label, vectors in [("theta", theta), ("decoy", decoy)]
    )
    transitions = Transitions.of(measures, phi.width)
    first, reachable = start_distribution(start, states), None
    if own is not None and second is None:
        second, reachable = _mirrored(phi, transitions, first, own)
    return LinearMDP(
        phi, phi, transitions, first, own, second, name=name, exact=exact, reachable_range=reachable
    )


def _mirrored(
    phi: Features, psi: Transitions, start: Floats, theta: Floats
) -> tuple[Floats, LossRange | None]:
    """The default decoy, and the losses' range within reach if that is narrower than in all."""
    constant, whole, narrower = constant_vector(phi), LossRange.of(phi, theta), None
    is_linear = constant.any(axis=1, keepdims=True)
    if whole != UNIT and is_linear.all() and len(theta) > 1:
        # As in a table, a state counts in every layer if it is reached in any.
        states = np.asarray(reachable_pairs(phi, psi, start).any(axis=(0, 2)))
        losses, reached = phi.dot(theta), phi.available & states[:, None]
        if reached.any() and np.ptp(met := losses[reached]) < np.ptp(losses[phi.available]):
            narrower = LossRange.holding(met.min(), met.max())
    return (sum(narrower or whole) * constant - theta) * is_linear, narrower


def start_distribution(start: int | ArrayLike, states: int) -> Floats:
    if not isinstance(start, int | float | np.number):
        return checks.shaped("start", start, (states,))
    if start not in range(states):
        raise InputError(f"there is no state {start} to start from: give 0 to {states - 1}")
    return np.eye(1, states, int(start)).ravel()


def constant_vector(features: Features) -> Floats:
    """The least w_h with phi' w_h = 1 on all of layer h, or 0 where there is none. (H, d)."""
    ones = features.available.astype(float)
    vectors = features.fit(ones)
    linear = np.abs(features.dot(vectors) - ones).max(axis=(1, 2)) <= checks.TOLERANCE / 2
    return np.asarray(vectors * linear[:, None])
