"""Features and actions that have names, and are matched by them whatever their order."""

from collections.abc import Collection, KeysView, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from optmdp.arrays import Bools, Floats, first_true
from optmdp.errors import InputError
from optmdp.mdp.checks import MAX_MAGNITUDE, WITHIN_LIMIT, as_flags

Columns: TypeAlias = tuple[str, ...]
Choices: TypeAlias = tuple[str | int | float, ...]  # the actions' names


def is_list(given: Any) -> bool:
    """Whether names were given, where their number would also do."""
    return (
        isinstance(given, Collection)
        and not isinstance(given, str)
        and getattr(given, "ndim", 1) > 0
    )


def names_of(what: str, given: Any) -> Choices:
    """A list of distinct names, as plain text and numbers."""
    if isinstance(given, Set) and not isinstance(given, KeysView):
        raise InputError(f"{what} is a set, whose order may change: give a list")
    names = tuple(name.item() if isinstance(name, np.generic) else name for name in given)
    for name in names:
        if not isinstance(name, str | int | float) or name != name:
            raise InputError(f"{what} holds {name!r:.40}: give names that are text or numbers")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{what} has the name {twice!r} twice: give each its own")
    return names


def columns_of(features: Any) -> Columns | None:
    """The labels of a dict, Series, named tuple or data frame, or of a list's first item."""
    if isinstance(features, tuple) and hasattr(features, "_fields"):
        return tuple(features._fields)
    if isinstance(features, list | tuple):
        return columns_of(features[0]) if features else None
    if hasattr(features, "columns"):
        return tuple(map(str, features.columns))
    if isinstance(features, Mapping):
        return tuple(map(str, features))
    return tuple(map(str, features.index.tolist())) if hasattr(features, "keys") else None


def numbers(features: Any, columns: Columns | None, choices: Choices | None = None) -> Floats:
    """The features as an array whose last axis has the `columns`. It may hold NaN.

    What has no labels is taken as it stands. With `choices`, a data frame has a row for each.
    """
    if (labels := columns_of(features)) is None:
        return _as_floats(features, columns)
    if isinstance(features, tuple) and hasattr(features, "_fields"):
        features = dict(zip(labels, features, strict=True))
    if isinstance(features, list | tuple):
        return _as_floats([numbers(item, columns or labels, choices) for item in features], columns)
    if isinstance(features, Mapping):
        values = _as_floats(list(features.values()), labels, axis=0).T
    else:
        values = _as_floats(features.to_numpy(), labels)
    if columns and labels != columns:
        values = values[..., places("column", labels, columns)]
    if choices and values.ndim == 2 and hasattr(features, "index"):
        values = values[_order(features.index.tolist(), choices)]
    return values


def by_action(given: Any, names: Sequence[Any]) -> Any:
    """A dict, Series or data frame, as an array whose last axis has the actions in that order.

    Anything else is left as it is.
    """
    if not hasattr(given, "keys"):
        return given
    if isinstance(given, Mapping):
        return np.transpose(list(given.values()))[..., places("action", list(given), names)]
    return given.to_numpy()[..., _order(given.keys().tolist(), names)]


def _order(labels: list[Any], names: Sequence[Any]) -> list[int]:
    """Where each action stands among pandas' labels. Its own numbering 0, 1, ... names none."""
    if set(labels) != set(names) and labels == list(range(len(labels))):
        return labels
    return places("action", labels, names)


def flags(available: Any, shape: tuple[int, ...], choices: Choices | None) -> Bools:
    """`as_flags`, where the actions' names may fill a set, or label the flags."""
    if choices and isinstance(available, Set):
        if unknown := available - set(choices):
            found = f"available holds the action {next(iter(unknown))!r}"
            raise InputError(f"{found}: choose from {_listed(choices)}")
        available = {choices.index(name) for name in available}
    elif hasattr(available, "keys"):
        # Without names of ours, a Series' labels mean something only if they are the actions' ids.
        ids = range(shape[-1])
        named = choices or isinstance(available, Mapping) or set(available.keys()) == set(ids)
        available = np.asarray(by_action(available, choices or ids) if named else available)
        if available.size == shape[-1]:  # one state's flags serve all
            available = np.broadcast_to(available.ravel(), shape)
    elif isinstance(available, list | tuple | str) and any(type(a) is str for a in available):
        remedy = "give a flag for each action, or a set of their names; a key goes in episode="
        raise InputError(f"available is {available!r:.40}: {remedy}")
    return as_flags(available, shape)


def tame(values: Floats, available: Bools | None, columns: Columns | None) -> Floats:
    """A checked copy. A wild feature of an action that is not `available` becomes 0."""
    wild = ~(abs(values) <= MAX_MAGNITUDE)
    if (wrong := wild if available is None else wild & available[..., None]).any():
        place = first_true(wrong)
        where = f"the column {columns[place[-1]]!r}" if columns else f"features{list(place)}"
        if np.isfinite(values[place]):
            raise InputError(f"{where} is too large, at {values[place]:g}: {WITHIN_LIMIT}")
        raise InputError(f"{where} is {values[place]}: give finite numbers")
    return np.where(wild, 0, values)


def places(what: str, labels: Sequence[Any], wanted: Sequence[Any]) -> list[int]:
    """Where each of the `wanted` names stands among the labels, which must be just those."""
    place = {label: i for i, label in enumerate(labels)}
    if len(place) < len(labels):
        names_of(f"the list of {what}s", labels)
    if place.keys() != (known := set(wanted)):
        faults = {
            "missing": [name for name in wanted if name not in place],
            "new": [label for label in labels if label not in known],
        }
        found = (f"{fault} {what} {_listed(names)}" for fault, names in faults.items() if names)
        raise InputError(f"{', and '.join(found)}: give the same {what}s each time")
    return [place[name] for name in wanted]


def _as_floats(given: Any, labels: Columns | None, axis: int = -1) -> Floats:
    """Text is refused even if it spells a number, as it is likely to be a category's code."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError("features must be a rectangular array of real numbers") from None
    if values.dtype.kind not in "biuf":
        cells = np.asarray(given, object) if values.dtype.kind in "OUS" else values
        for place, cell in np.ndenumerate(cells):
            if not isinstance(cell, int | float | Decimal | np.integer | np.floating | np.bool_):
                named = labels and place and place[axis] < len(labels)
                where = f"the column {labels[place[axis]]!r}" if labels and named else "features"
                remedy = "give real numbers, and encode a category as columns of 0 and 1"
                raise InputError(f"{where} holds {cell!r:.40}: {remedy}")
            if isinstance(cell, int) and abs(cell) > MAX_MAGNITUDE:
                raise InputError(f"features holds an integer that is too large: {WITHIN_LIMIT}")
    if np.ma.is_masked(given):
        return np.where(given.mask, np.nan, values.astype(float))
    return values.astype(float, copy=False)


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" * (len(names) > 5))
