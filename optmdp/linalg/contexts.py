"""The features of a context x (p,): each action has its own coefficients and intercept.

phi(x, a) = (x, 1) in block a of k = p + 1 coordinates, and 0 in the other blocks.
"""

from dataclasses import dataclass, replace

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.compiled import inner_kernel
from optmdp.errors import InputError
from optmdp.linalg.features import Features

REACH = 3.0  # the most scales that a standardised value lies from 0


def in_blocks(contexts: Floats, available: Bools) -> Features:
    """The features (..., A) of contexts (..., p)."""
    width, actions = contexts.shape[-1] + 1, available.shape[-1]
    values = np.ones((*available.shape, width))
    values[..., :-1] = contexts[..., None, :]
    values[~available] = 0
    offsets = np.empty(available.shape, np.int64)
    offsets[:] = width * np.arange(actions)
    return Features(values, offsets, available.copy(), actions * width)


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Column i becomes clip((x_i - centre_i) / scale_i, -REACH, REACH) / sqrt(p).

    So a context has about the length 1, as the intercept has. An infinite scale hides its column.
    """

    centre: Floats  # (p,)
    scale: Floats
    dimension: int  # of the image, which may have one block more, for an absorbing state

    def __call__(self, states: Features, _layers: slice = slice(None)) -> Features:
        if states.width != len(self.centre) + 1 or states.dimension > self.dimension:
            raise InputError(f"this policy is for contexts: give ones of p = {len(self.centre)}")
        rows = np.empty((states.offsets.size, states.width))
        _standardise(states.values.reshape(rows.shape), self.centre, self.scale, rows)
        return replace(states, values=rows.reshape(states.values.shape), dimension=self.dimension)

    def at_context(self, rows: Floats) -> Floats:
        """The image of one state's rows (A, k), whose size is not checked."""
        _standardise(rows, self.centre, self.scale, images := np.empty(rows.shape))
        return images

    def arrays(self) -> dict[str, Floats | int]:
        return {"centre": self.centre, "scale": self.scale, "dimension": self.dimension}


@inner_kernel
def _standardise(rows: Floats, centre: Floats, scale: Floats, images: Floats) -> None:
    """Rows (x, 1) are mapped, and rows of 0, which stand for missing actions, stay so."""
    shrink = 1 / np.sqrt(len(centre))
    for n in range(len(rows)):
        images[n, len(centre)] = real = rows[n, len(centre)]
        for i in range(len(centre)):
            score = min(max((rows[n, i] - centre[i]) / scale[i], -REACH), REACH)
            images[n, i] = real * shrink * score
