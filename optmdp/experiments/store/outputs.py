"""Files whose names optmdp chooses, such as runs.csv. They never replace a file of the user's.

Each one written leaves an empty receipt in the folder .optmdp, named by the digest of its name and
content. A file with a receipt may be replaced; once edited, it is the user's. Receipts are only
ever added, so commands may share a folder, and folders merge by copying.
"""

import csv
import hashlib
import io
import os
import struct
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from optmdp.errors import InputError
from optmdp.files import spreadsheet_cell, write_whole

# Version 0.1.0 left no receipts, so its files are told by how they start.
_RUN = b"mdp,adversary,learner,solver,episodes,seed,"
_OLD_HEADERS = (
    _RUN + b"regret,uniform_regret,ratio,class_gap,regret_error,seconds,notes,error,"
    b"mdp_spec,adversary_spec,learner_spec,solver_spec,key\r\n",
    _RUN + b"episode,regret,uniform_regret\r\n",
    b"mdp,adversary,learner,episodes,regret,deviation,uniform_regret,ratio,seeds\r\n",
    b"mdp,adversary,learner,slope,margin,first,last\r\n",
    b"model,solver,accuracy,start,solve,size,problems,solved,status,solver_status,gap,"
    b"distance,build_seconds,solve_seconds\r\n",
    b'{\n  "version": 1,\n  "settings": {',
)
_OLD_PAGE_TITLE = " · optmdp report</title>".encode()
_OLD_FIGURES = ("regret.", "regret-k", "growth", "time.", "profiles.", "sizes.")
_OLD_WIDTHS = (650, 910, 1143, 1144, 1170, 1300, 1495, 1637, 1638)  # in pixels
_OLD_RESOLUTION = b"pHYs" + struct.pack(">II", 5118, 5118)  # 130 dots an inch, in dots a metre


class Outputs:
    """A folder to write such files in."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.written: list[Path] = []

    def place(self, name: str) -> Path:
        """The path for `name`, or one like runs.optmdp.csv if that is a file of the user's."""
        path = wanted = self.folder / name
        while os.path.lexists(path) and not self._is_ours(path, _looks_ours):
            path = path.with_suffix(f".optmdp{path.suffix}")
        if path != wanted:
            found = f"{wanted} is not as optmdp wrote it, and is left alone"
            warnings.warn(f"{found}: the new one is {path.name}", stacklevel=2)
        return path

    def write(self, name: str, content: bytes) -> Path:
        path = self.place(name)
        if not (receipt := self._receipt(path, content)).exists():
            write_whole(receipt, b"")
        write_whole(path, content)
        self.written.append(path)
        return path

    def write_csv(self, name: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> Path:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows(map(spreadsheet_cell, row) for row in rows)
        return self.write(name, text.getvalue().encode())

    def sweep(self, pattern: str) -> None:
        """Delete the earlier files of ours that match, as they show runs that are not current."""
        earlier = set(self.folder.glob(pattern)) - set(self.written)
        # A table or a page that only looks ours is a copy that the user has put there.
        for path in [path for path in earlier if self._is_ours(path, _is_old_figure)]:
            path.unlink(missing_ok=True)

    def _receipt(self, path: Path, content: bytes) -> Path:
        digest = hashlib.sha256(os.fsencode(path.name) + b"\0" + content)
        return self.folder / ".optmdp" / digest.hexdigest()[:24]

    def _is_ours(self, path: Path, by_content: Callable[[Path, bytes], bool]) -> bool:
        try:
            content = path.read_bytes()
            return self._receipt(path, content).exists() or by_content(path, content)
        except OSError:
            return False


def _looks_ours(path: Path, content: bytes) -> bool:
    if path.suffix == ".npz":
        return _is_recording(content)
    head = content[:1024]
    return _is_old_figure(path, content) or head.startswith(_OLD_HEADERS) or _OLD_PAGE_TITLE in head


def _is_old_figure(path: Path, content: bytes) -> bool:
    if path.suffix == ".pdf":  # each came with a PNG, which tells more
        twin = path.with_suffix(".png")
        return b"(Matplotlib" in content and _is_old_figure(twin, twin.read_bytes())
    head, named = content[:1024], path.suffix == ".png" and path.name.startswith(_OLD_FIGURES)
    fits = int.from_bytes(head[16:20]) in _OLD_WIDTHS and _OLD_RESOLUTION in head
    return named and fits and b"Matplotlib" in head


def _is_recording(content: bytes) -> bool:
    """Every release names the format at the start of the archive's index."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)).open("index.npy") as index:
            return b'"optmdp-recording"' in index.read(1024)
    except (zipfile.BadZipFile, zlib.error, KeyError):
        return False


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """A file that the user names as the output is replaced, unless the command reads it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file")
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"{path} is an input of this command: choose another name for the output")
