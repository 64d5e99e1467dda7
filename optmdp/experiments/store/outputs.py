"""Files whose names optmdp chooses, such as runs.csv. They never replace a file of the user's.

Each one written leaves an empty receipt in the folder .optmdp, named by the digest of its name and
content. A file with a receipt may be replaced; once edited, it is the user's. Receipts are only
ever added, so commands may share a folder, and folders merge by copying.
"""

import csv
import hashlib
import io
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from optmdp.errors import InputError
from optmdp.files import spreadsheet_cell, write_whole


class Outputs:
    """A folder to write such files in."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.written: list[Path] = []

    def write(self, name: str, content: bytes) -> Path:
        """Returns the path, which is one like runs.optmdp.csv if `name` is a file of the user's."""
        path = wanted = self.folder / name
        while os.path.lexists(path) and not self._is_ours(path):
            path = path.with_suffix(f".optmdp{path.suffix}")
        if path != wanted:
            found = f"{wanted} is not as optmdp wrote it, and is left alone"
            warnings.warn(f"{found}: the new one is {path.name}", stacklevel=2)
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
        for path in filter(self._is_ours, set(self.folder.glob(pattern)) - set(self.written)):
            path.unlink(missing_ok=True)

    def _receipt(self, path: Path, content: bytes) -> Path:
        digest = hashlib.sha256(os.fsencode(path.name) + b"\0" + content)
        return self.folder / ".optmdp" / digest.hexdigest()[:24]

    def _is_ours(self, path: Path) -> bool:
        try:
            return self._receipt(path, path.read_bytes()).exists()
        except OSError:
            return False


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """A file that the user names as the output is replaced, unless the command reads it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file")
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"{path} is an input of this command: choose another name for the output")
