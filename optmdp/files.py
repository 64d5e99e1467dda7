"""Writing files: no crash leaves half of one, and text in a spreadsheet stays text."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from optmdp.errors import OptmdpError


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """After any crash, `path` holds all of `content` or what it held before."""
    partial = path.parent / f".{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from None


def spreadsheet_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if value != value else value


def cannot_write(path: Path | str, error: OSError) -> OptmdpError:
    remedy = "mend that and try again; what was saved before is kept"
    return OptmdpError(f"cannot write {path} ({error.strerror}): {remedy}")
