"""An MDP's features, transitions and distributions as models take them: checked, and as arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.arrays import Bools, Floats, finite_array, flag_array
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions

_MISMATCH = "the features and the transitions do not fit: check their shapes"


def table_of(features: ArrayLike | Features, available: ArrayLike | None = None) -> Features:
    """`features`, or those of an array (H, S, A, d). `available` takes further actions away."""
    if not isinstance(features, Features):
        features = Features.of(finite_array("features", features, "(H, S, A, d)"))
    if available is None:
        return features
    mask = availability(available, features.shape) & features.available
    values = features.values * availability(mask, features.shape)[..., None]
    return Features(values, features.offsets, mask, features.dimension)


def transitions_of(psi: ArrayLike | Transitions, features: Features) -> Transitions:
    """`psi`, or that of an array (H - 1, d, S), checked because the kernels check no bounds."""
    (horizon, states, _), width = features.shape, features.width
    if not isinstance(psi, Transitions):
        if np.shape(psi) != (wanted := (horizon - 1, features.dimension, states)):
            raise InputError(f"psi has shape {np.shape(psi)}: give {wanted}")
        psi = Transitions.of(np.asarray(psi, float), width)
    entries = horizon - 1, *psi.mass.shape[1:2]
    if not psi.mass.shape == (*entries, width) == (*psi.offsets.shape, width):
        raise InputError(_MISMATCH)
    mass, offsets, successors, _ = psi.stored
    inside = _within(offsets, features.dimension - width) and _within(successors, states - 1)
    if not (inside and psi.successors.shape == entries and np.isfinite(mass).all()):
        raise InputError(_MISMATCH)
    return psi


def availability(available: ArrayLike | None, shape: tuple[int, ...]) -> Bools:
    """Which actions each state has, as a checked mask. None stands for all."""
    mask = np.ones(shape, bool) if available is None else flag_array("available", available).copy()
    if mask.shape != shape:
        raise InputError(f"available has shape {mask.shape}: give {shape}")
    if not mask.any(axis=-1).all():
        raise InputError("a state has no available action: give each at least one")
    return mask


def distribution(
    name: str, values: ArrayLike, shape: tuple[int, ...], batch: bool = False
) -> Floats:
    """`values`, checked to be probabilities along the last axis of `shape`, or a batch of such."""
    array = finite_array(name, values)
    if shape not in (array.shape, array.shape[batch:]):
        raise InputError(f"{name} has shape {array.shape}: give {shape}")
    sums = (array.reshape(-1, shape[-1]) @ np.ones(shape[-1])).reshape(*array.shape[:-1], 1)
    if array.min() < 0 or (error := abs(sums - 1).max()) > 1e-6:
        raise InputError(f"{name} must hold probabilities that sum to 1")
    return np.divide(array, sums, out=array) if error else array


def as_arrays(features: Features, psi: Transitions | None = None) -> dict[str, NDArray[Any]]:
    """The members under which a recording holds these."""
    arrays = {name: np.asarray(getattr(features, name)) for name in _FEATURE_PARTS}
    if psi is not None:
        parts = (part[:, : psi.sizes.max(initial=0)] for part in psi.arrays[:3])
        arrays |= zip(_TRANSITION_PARTS, parts, strict=True)
    return arrays


def take_features(arrays: dict[str, Any]) -> Features:
    """Rebuild features from `as_arrays`, and remove from `arrays` what was used."""
    values = finite_array("features", arrays.pop("values"), "(H, S, A, k)")
    offsets, dimension = np.array(arrays.pop("offsets"), np.int64), int(arrays.pop("dimension"))
    shape, width = values.shape[:-1], values.shape[-1]
    if offsets.shape != shape or width not in (1, dimension):
        raise InputError(_MISMATCH)
    if not _within(offsets, dimension - width):
        raise InputError(_MISMATCH)
    return Features(values, offsets, availability(arrays.pop("available", None), shape), dimension)


def take_transitions(arrays: dict[str, Any]) -> Transitions:
    """The same for transitions, which `transitions_of` must then check."""
    mass, offsets, successors = (
        np.array(arrays.pop(name), kind, order="C")
        for name, kind in zip(_TRANSITION_PARTS, (float, np.int64, np.int64), strict=True)
    )
    return Transitions(mass, offsets, successors, np.full(len(mass), mass.shape[1]))


_FEATURE_PARTS = "values", "offsets", "available", "dimension"
_TRANSITION_PARTS = "mass", "entry_offsets", "successors"


def _within(indices: NDArray[Any], most: int) -> bool:
    return bool(indices.min(initial=0) >= 0 and indices.max(initial=0) <= most)
