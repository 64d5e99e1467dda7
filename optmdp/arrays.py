"""Array types, and the gate through which a user's numbers enter."""

from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from optmdp.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def finite_array(name: str, values: ArrayLike, *shapes: str) -> Floats:
    """A private float64 copy of `values`, finite and non-empty, with as many axes as some shape.

    Shapes are written as in the docs, such as "(A, d)".
    """
    try:
        given = np.asarray(values)
        # A data frame with both flags and numbers, such as dummies, arrives as objects.
        mixed = given.dtype == object and all(isinstance(x, Real | np.bool_) for x in given.flat)
        array = given.astype(np.float64, order="C", casting="unsafe" if mixed else "same_kind")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a rectangular array of real numbers") from None
    axes = [len(shape.strip("(,)").split(",")) for shape in shapes]
    if array.size == 0 or (shapes and array.ndim not in axes):
        wanted = " or ".join(shapes) or "a shape with no empty axis"
        raise InputError(f"{name} has shape {array.shape}: give {wanted}")
    if not np.isfinite(array).all():
        place = first_true(~np.isfinite(array))
        raise InputError(f"{name}{list(place)} is {array[place]}: give finite numbers")
    return array


def flag_array(name: str, values: ArrayLike) -> Bools:
    """Booleans, from booleans or from 0 and 1. Other numbers are likely to be ids."""
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return values
    numbers = finite_array(name, values)
    if not np.isin(numbers, (0, 1)).all():
        raise InputError(f"{name} holds numbers other than 0 and 1: give a flag for each action")
    return numbers > 0


def first_true(flags: Bools) -> tuple[int, ...]:
    """The index of the first true entry, for an error message."""
    return tuple(int(i) for i in np.unravel_index(flags.argmax(), flags.shape))


def in_single_precision(values: Floats) -> bool:
    """Whether these numbers may have been rounded to float32."""
    with np.errstate(over="ignore"):
        return np.array_equal(values, values.astype(np.float32))
