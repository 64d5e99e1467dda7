"""How kernels are compiled: by Numba, on first use, and cached on disk.

Hot loops index by `np.uint64`, which spares Numba its test for a negative index. All that
we use of Numba's private cache classes and options is in this file.
"""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums. Full fast-math would let NaN slip through comparisons.
_VECTORISE = {"reassoc", "contract"}


def kernel(function: Function, counts_references: bool = True) -> Function:
    """Compile `function`. It releases the GIL, so plain threads can share a batch."""
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # as compiled code is silent
    # Numba renews a cached kernel only when its own file changes, though it holds the code of those
    # that it calls. The name chooses the cache file, so the name is made to depend on theirs.
    if sources := _borrowed_sources(function.__globals__):
        stamp = zlib.crc32(b"".join(Path(source).read_bytes() for source in sorted(sources)))
        function.__qualname__ += f"_{stamp:08x}"
    options = {"error_model": "numpy", "fastmath": _VECTORISE, "_nrt": counts_references}
    compiled = numba.njit(function, nogil=True, **options)
    with suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
        compiled._cache = _QuickCache(function)  # as `cache=True` does with the parent class
    return cast("Function", compiled)


def inner_kernel(function: Function) -> Function:
    """Compile a `function` that neither makes nor returns an array, without reference counts.

    Counting is atomic, and takes half the time of a kernel that passes small arrays to others.
    """
    return kernel(function, counts_references=False)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first importing all that Numba needs only to compile one.

    That, SciPy's linear algebra included, would take a quarter of a small run.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file can raise nearly anything: compile again and replace it
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            super().save_overload(signature, compiled)


def _borrowed_sources(namespace: dict[str, Any]) -> set[str]:
    """The other files whose kernels a module imports, directly or through them."""
    sources: set[str] = set()
    for value in namespace.values():
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            home = value.__wrapped__.__globals__
            if home is not namespace and home["__file__"] not in sources:
                sources |= {home["__file__"], *_borrowed_sources(home)}
    return sources


class _FirstCompile(event.Listener):  # type: ignore[misc]
    """Explains the pause, once a process. Loading from the cache fires no event."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("optmdp.") and not self.announced:
            self.announced = True
            later = "later runs reuse them"
            if compilation.data["dispatcher"].stats.cache_path is None:
                later = "set NUMBA_CACHE_DIR to a writable folder to keep them"
            print(f"optmdp: compiling native kernels; {later}", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompile())
