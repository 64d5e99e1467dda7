"""Pickles of objects that are made of closures, and have caches."""

import io
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

_Memoised: Any = type(lru_cache(len))


def pickled(root: Any) -> bytes:
    """`root` with the code of its functions, and with its caches empty.

    Objects that reduce themselves as `root` does are taken by their attributes instead.
    """
    from cloudpickle import Pickler  # only here, as it is slow to import

    class WithoutCaches(Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, WeakKeyDictionary):
                return WeakKeyDictionary, ()
            if isinstance(part, _Memoised) and not _has_global_name(part):
                return lru_cache, (part.__wrapped__,)
            if type(part).__reduce__ is type(root).__reduce__:
                return object.__new__, (type(part),), vars(part)
            return super().reducer_override(part)

    WithoutCaches(content := io.BytesIO()).dump(root)
    return content.getvalue()


def _has_global_name(function: Any) -> bool:
    return "<locals>" not in getattr(function, "__qualname__", "<locals>")
