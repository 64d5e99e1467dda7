"""Definition 2's conditions, with errors that name the place."""

from collections.abc import Set

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Bools, Floats, finite_array, first_true
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.layers import stored
from optmdp.linalg.transitions import Transitions
from optmdp.mdp.limits import check_size

TOLERANCE = 1e-6  # admits numbers that were stored in single precision
MAX_MAGNITUDE = 1e100  # of a feature's entry or a loss, so that squares do not overflow
WITHIN_LIMIT = f"give finite numbers of size at most {MAX_MAGNITUDE:g}"

MAX_SIGN_CHECK = 10**12  # multiplications spent on showing that a signed phi' psi is not negative


def shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """`values` as a finite array of exactly this shape."""
    array = finite_array(name, values)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}: give {shape}")
    return array


def as_flags(available: ArrayLike | Set[int] | None, shape: tuple[int, ...]) -> Bools:
    """Which actions each state has: all, those that are flagged, or those in a set of ids."""
    if available is None:
        return np.ones(shape, bool)
    if isinstance(available, Set):
        if unknown := available - set(range(shape[-1])):
            found = f"available holds the action {next(iter(unknown))}"
            raise InputError(f"{found}: give ids from 0 to {shape[-1] - 1}")
        available = np.broadcast_to([a in available for a in range(shape[-1])], shape)
    boolean = isinstance(available, np.ndarray) and available.dtype == bool
    given = np.asarray(available) if boolean else finite_array("available", available)
    flags = np.array(given, bool, order="C")
    if given.shape != shape or not (boolean or (given == flags).all()):
        raise InputError(
            f"available is not {shape} flags: give true or false for each action, or a set of "
            "the actions' ids, such as {0, 2}"
        )
    if not (np.count_nonzero(flags) if flags.ndim == 1 else flags.any(axis=-1).all()):
        raise InputError("no action is available: give each state at least one")
    return flags


def as_features(values: ArrayLike, available: ArrayLike | None = None) -> Features:
    """A table from an array (H, S, A, d). One with a nonzero entry a pair is stored as one-hot."""
    array = finite_array("features", values, "(H, S, A, d)")
    pairs, dimension = array.shape[:-1], array.shape[-1]
    mask = np.ones(pairs, bool) if available is None else shaped("available", available, pairs) > 0
    if np.count_nonzero(array, axis=-1).max() > 1:
        check_size(*array.shape)
        return Features.of(array, mask)
    return Features((array.sum(-1) * mask)[..., None], (array != 0).argmax(-1), mask, dimension)


def as_policy_table(values: ArrayLike, states: Features) -> Floats:
    table = shaped("policy", values, states.shape)
    faulty = (table < 0).any(axis=-1) | (abs((table * states.available).sum(-1) - 1) > TOLERANCE)
    if faulty.any():
        raise InputError(f"the policy at {_place(faulty)} must be probabilities that sum to 1")
    return table


def check_features(features: Features) -> None:
    features = features.distinct_layers
    stuck = np.count_nonzero(features.available, axis=-1) == 0
    if stuck.any():
        raise InputError(f"{_place(stuck)} has no available action: give it at least one")
    if not -MAX_MAGNITUDE <= features.values.min() <= features.values.max() <= MAX_MAGNITUDE:
        wild = ~(abs(features.values) <= MAX_MAGNITUDE)
        raise InputError(
            f"the feature at {_place(wild)} holds {features.values[wild][0]:.6g}: {WITHIN_LIMIT}"
        )


def check_distribution(name: str, probabilities: Floats, size: int) -> None:
    probabilities = shaped(name, probabilities, (size,))
    if probabilities.min() < 0 or abs(probabilities.sum() - 1) > TOLERANCE:
        found = f"its least entry is {probabilities.min():.6g}, its sum {probabilities.sum():.9g}"
        raise InputError(f"{name} must be probabilities that sum to 1, but {found}")


def check_transitions(factors: Features, psi: Transitions) -> None:
    """Every phi(s, a)' psi_h is a distribution."""
    if (horizon := factors.shape[0]) == 1:
        return
    if len(psi.stored[0]) == 1 and factors.distinct_layers is not factors:
        horizon = 2  # one step stands for all
    factors, states = factors[: horizon - 1], factors.shape[1]
    sums = factors.dot(psi.total(factors.dimension)[: horizon - 1])
    if (faulty := ~(abs(sums - 1) <= TOLERANCE) & factors.available).any():
        raise InputError(
            f"the transitions from {_place(faulty)} sum to {sums[faulty][0]:.9g}: "
            "make them sum to 1"
        )
    if factors.values.min() >= 0 and psi.stored[0].min(initial=0) >= 0:
        return
    if factors.offsets.size * factors.dimension * states > MAX_SIGN_CHECK:
        raise InputError(
            f"signed features on {states:,} states are past the limit for checking that no "
            f"probability is negative (H S^2 A d <= {MAX_SIGN_CHECK:.0e}): use fewer states"
        )
    least = np.zeros(factors.shape)
    chunks = 1 + factors.offsets[0].size * states // 2**22
    for h in range(horizon - 1):
        phi = factors[h].dense().reshape(-1, factors.dimension)
        for columns in np.array_split(psi.dense(h, factors.dimension, states), chunks, axis=1):
            found = (phi @ columns).min(axis=1, initial=0)
            np.minimum(least[h], found.reshape(states, -1), out=least[h])
    if (negative := least < -TOLERANCE).any():
        raise InputError(
            f"a transition from {_place(negative)} has probability {least[negative][0]:.6g}: "
            "make every phi' psi at least 0"
        )


def check_losses(name: str, features: Features, vectors: Floats) -> None:
    """Every phi(s, a)' theta_h is a number that sums and squares will not overflow."""
    if vectors.shape != (shape := (features.shape[0], features.dimension)):
        raise InputError(f"{name} has shape {vectors.shape}: give {shape}")
    if len(stored(vectors)) == 1 and features.distinct_layers is not features:
        features, vectors = features[:1], vectors[:1]
    losses = features.dot(np.ascontiguousarray(vectors, float))
    if (wild := ~(abs(losses) <= MAX_MAGNITUDE)).any():
        raise InputError(
            f"{name} gives the loss {losses[wild][0]:.6g} at {_place(wild)}: {WITHIN_LIMIT}"
        )


def _place(flags: Bools) -> str:
    axes = zip(["layer", "state", "action"], first_true(flags), strict=False)
    return ", ".join(f"{axis} {index}" for axis, index in axes)
