"""Sharing a batch of independent problems among threads, and among the lanes of a vector."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from numpy.typing import NDArray

_WORTH_A_THREAD = 5e5  # in nanoseconds, roughly
_PIECES_A_THREAD = 8  # so that a thread that is held up leaves its share to the others


def worth_batching(problems: int, points: int, dimension: int) -> bool:
    """Whether a batch is faster eight problems at a time: many small ones, of dependent points.

    The dimension is 0 for a regulariser without the log-determinant.
    """
    return problems >= 32 and dimension < points <= min(64, 6 * dimension or 16)


def over_batch(function: Callable[..., None], nanoseconds: float, *arrays: NDArray[Any]) -> None:
    """Call a kernel on slices of `arrays`, given a guess at the time that one problem takes.

    At most NUMBA_NUM_THREADS threads run. None outlives the call, so forking stays safe.
    """
    size = len(arrays[0])
    threads = size > 1 and min(numba.config.NUMBA_NUM_THREADS, size * nanoseconds / _WORTH_A_THREAD)
    if (threads := min(int(threads), size)) < 2:
        function(*arrays)
        return
    length = -(-size // (threads * _PIECES_A_THREAD))
    starts = iter(list(range(0, size, length)))

    def work() -> None:
        for start in starts:
            function(*(array[start : start + length] for array in arrays))

    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
