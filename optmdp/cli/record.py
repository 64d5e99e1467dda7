"""`optmdp run --record`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optmdp.errors import InputError


@contextmanager
def recorded(path: Path | None, on_workers: bool) -> Iterator[None]:
    """Save the problems that are solved within, if there is a `path`."""
    if path is None:
        yield
        return
    from optmdp.comparison import Recorder, Recording
    from optmdp.experiments.store import check_writable

    if on_workers:
        raise InputError("--record sees only the runs of this process: drop --jobs and --cluster")
    check_writable(path.parent)
    if path.exists():
        try:
            Recording.load(path)
        except InputError:
            raise InputError(f"{path} exists and is no recording: choose another name") from None
    with Recorder() as recorder:
        yield
    recording = recorder.recording(f"the runs recorded in {path.name}")
    if not recording.solves:
        cause = "the learner solves no model, or --out already held its runs"
        raise InputError(f"nothing was recorded, since {cause}: change that, or drop --record")
    recording.save(path)
    print(f"Recorded {len(recording.solves):,} solves in {path}", file=sys.stderr)
