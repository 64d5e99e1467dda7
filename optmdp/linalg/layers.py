"""Arrays whose first axis is the layer, and whose layers may be one and the same in memory."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from optmdp.compiled import kernel

Array = TypeVar("Array", bound=NDArray[Any])

# Up to this many bytes, copies of a layer are written out: NumPy and the kernels of learners are
# fastest on contiguous arrays, and need no second compilation.
WRITTEN_OUT = 2**22


def shared(layer: Array, count: int) -> Array:
    """`count` layers that all are this one, stored once. Never write to them.

    Unlike `numpy.broadcast_to`'s, the view is not flagged read-only, which Numba would compile for.
    """
    own = layer if layer.flags.c_contiguous and layer.flags.writeable else layer.copy()
    return cast("Array", np.ndarray((count, *own.shape), own.dtype, own, 0, (0, *own.strides)))


def repeated(layer: Array, count: int) -> Array:
    """`count` layers that equal this one, stored once unless they are small."""
    layers = shared(layer, count)
    return layers.copy() if layers.nbytes <= WRITTEN_OUT else layers


def stored(layers: Array) -> Array:
    """The layers that are held in memory. Kernels read them with `layer_of`."""
    return layers if layers.strides[0] else cast("Array", layers[:1])


def layers_equal(layers: NDArray[Any]) -> bool:
    return all(np.array_equal(layers[0], layer) for layer in stored(layers)[1:])


@kernel
def layer_of(layers: Array, h: int) -> Array:
    """Layer h, of all the layers or of the one that is stored for all."""
    return layers[min(h, len(layers) - 1)]  # type: ignore[no-any-return]
