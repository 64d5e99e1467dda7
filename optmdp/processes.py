"""Worker processes. The one use of joblib beyond its documented interface is here."""

from typing import Any


def one_worker(**options: Any) -> Any:
    """An executor with one spawned process. It can be killed, and is sent classes by value."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, **options)
