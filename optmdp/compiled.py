"""How kernels are compiled: by Numba, on first use, and cached on disk.

Numba checks a cached kernel against its own source file alone, so after editing a kernel that
another file calls, touch that file too.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums. Full fast-math would let NaN slip through comparisons.
_VECTORISE = {"reassoc", "contract"}


def kernel(function: Function) -> Function:
    """Compile `function`. It releases the GIL, so plain threads can share a batch."""
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_VECTORISE)
    return cast("Function", compiler(function))


class _FirstCompile(event.Listener):  # type: ignore[misc]
    """Explains the pause, once a process. Loading from the cache fires no event."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("optmdp.") and not self.announced:
            self.announced = True
            print("optmdp: compiling native kernels; later runs reuse them", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompile())
