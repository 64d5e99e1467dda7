"""NumPy's files: an MDP in a .npz, and a .npy mapped into memory. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from tokenize import TokenError
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveInt

from optmdp.errors import InputError, unknown
from optmdp.mdp.factored import from_arrays
from optmdp.mdp.importers.toolbox import from_table
from optmdp.mdp.limits import check_memory
from optmdp.mdp.linear import LinearMDP
from optmdp.specs import Options, whole_number

FACTORED = ["features", "psi", "theta", "decoy", "start", "available"]
TABLE = ["transitions", "rewards", "losses", "horizon", "start", "available", "discount"]
BY_STATE = "tx_mat"  # ICU-Sepsis's name for transitions that are (S, A, S), as its rewards are
SYNONYMS = {
    "phi": "features",
    "p": "transitions",
    **dict.fromkeys(["r", "reward", "r_mat"], "rewards"),
    **dict.fromkeys(["loss", "cost", "costs"], "losses"),
    **dict.fromkeys(["d_0", "isd", "initial_state_distrib"], "start"),
    "gamma": "discount",
}

# What zipfile and NumPy raise on a damaged file. RuntimeError means encryption.
_DAMAGE = (
    *(ValueError, TypeError, SyntaxError, TokenError, EOFError, OverflowError, MemoryError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error),
)


class NpzFile(Options):
    """Arrays: features with psi and theta, or a table's transitions with rewards or losses."""

    name: ClassVar[str] = "a .npz file"

    horizon: PositiveInt | None = None
    features: Literal["one-hot", "low-rank"] | None = None
    start: NonNegativeInt | None = None
    discount: float | None = None
    exact: bool = False  # measure regret on every state, however many

    def read(self, path: Path, name: str) -> LinearMDP:
        arrays, ignored = _arrays(path)
        arrays |= self.model_dump(include={"start", "discount"}, exclude_none=True)
        try:
            if "transitions" in arrays or BY_STATE in arrays:
                mdp = self._table(arrays, name)
            elif "features" in arrays:
                mdp = self._factored(arrays, name)
            else:
                raise InputError(
                    f"it holds {', '.join([*arrays, *ignored][:8]) or 'no arrays'}: with "
                    "numpy.savez, save features=, psi= and theta=, or transitions= and rewards="
                )
        except InputError as error:
            raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        note = f"{path.name}: ignored the arrays {', '.join(ignored)}"
        return replace(mdp, notes=(*mdp.notes, note)) if ignored else mdp

    def _table(self, arrays: dict[str, Any], name: str) -> LinearMDP:
        if "transitions" not in arrays:
            arrays["transitions"] = arrays.pop(BY_STATE)
            for key in "transitions", "rewards", "losses":
                if np.ndim(arrays.get(key, 0)) == 3:
                    arrays[key] = arrays[key].swapaxes(0, 1)
        _only(arrays, TABLE)
        saved = arrays.pop("horizon", None)
        if (horizon := self.horizon or saved) is None:
            raise InputError("a table needs a horizon: add :horizon=20 to the spec")
        horizon = whole_number("horizon", horizon, 1, 10**9)
        return from_table(**arrays, horizon=horizon, features=self.features or "one-hot", name=name)

    def _factored(self, arrays: dict[str, Any], name: str) -> LinearMDP:
        _only(arrays, FACTORED)
        mdp = from_arrays(**arrays, name=name, exact=self.exact)
        if self.features or self.horizon not in (None, mdp.horizon):
            raise InputError(f"it has its own features and {mdp.horizon} layers: drop that option")
        return mdp


def map_npy(path: Path) -> NDArray[Any]:
    """The array in a .npy file, read from the disk only as it is used."""
    with _reading(path, "numpy.save"):
        array: NDArray[Any] = npy.open_memmap(path, mode="r")
    return array


def _arrays(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The arrays that we know, and the names of the others."""
    arrays: dict[str, Any] = {}
    known, ignored, unpacked = list(dict.fromkeys([*FACTORED, *TABLE, BY_STATE])), [], 0
    with _reading(path, "numpy.savez"), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            key = member.filename.removesuffix(".npy").lower()
            if (key := SYNONYMS.get(key, key)) in arrays:
                raise InputError(f"{path} holds {key} under two names: keep one")
            if b"PK\1\2" in member.extra + member.comment:  # zipfile would skip that array
                raise zipfile.BadZipFile("its directory is corrupt")
            if key not in known:
                if get_close_matches(key, known, cutoff=0.8):  # a slip would lose it in silence
                    raise InputError(f"{path}: {unknown('array', key, known)}")
                archive.open(member).close()  # which checks that its name is not damaged
                ignored.append(key)
                continue
            unpacked += member.file_size
            check_memory(f"{path}, unpacked,", 2 * unpacked / 8)  # importing makes a copy
            with archive.open(member) as file:
                array = npy.read_array(file, allow_pickle=False)
                if file.read(1):  # which also makes sure that the checksum was read
                    raise EOFError(f"{key} is longer than its header says")
            arrays[key] = array if array.ndim else array.item()
    return arrays, ignored


def _only(arrays: dict[str, Any], names: list[str]) -> None:
    """Refuse an array of the other form, whose meaning would be lost."""
    for key in arrays:
        if key not in names:
            raise unknown("array", key, names)


@contextmanager
def _reading(path: Path, writer: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot read {path} ({cause}): check the path and the file") from None
    except _DAMAGE as error:
        if "object" in str(error).lower():
            remedy = "save rectangular arrays of numbers, and sparse tables as CSV"
            raise InputError(
                f"{path} holds pickled objects, which are not read: {remedy}"
            ) from None
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{path} is damaged or of another kind ({cause}): use {writer}") from None
