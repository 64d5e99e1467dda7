"""BLAS sums in an order that depends on its threads, and a run's numbers must not."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_SETTING = "OPENBLAS_NUM_THREADS"
_held = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread.

    The limit is the process's, and only the thread that set it can lift it. So a run that finds it
    set by another leaves it alone.
    """
    with ExitStack() as stack:
        if _held.acquire(blocking=False):
            stack.callback(_held.release)
            stack.enter_context(_limited())
        yield


@contextmanager
def _limited() -> Iterator[None]:
    """SciPy and some solvers have a BLAS of their own, which a learner may load late.

    One that loads meanwhile reads the environment, and afterwards gets the others' threads.
    """
    loaded, given = _libraries(len(sys.modules)), os.environ.get(_SETTING)
    threads = {library["filepath"]: library["num_threads"] for library in loaded.info()}
    os.environ[_SETTING] = "1"
    try:
        with loaded.limit(limits=1):
            yield
    finally:
        os.environ.pop(_SETTING, None)
        os.environ.update({} if given is None else {_SETTING: given})
        for library in _libraries(len(sys.modules)).lib_controllers:
            if library.filepath not in threads:
                library.set_num_threads(max(threads.values(), default=1))


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """The search takes as long as a small run, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas")
