"""`optmdp run --record`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from optmdp.errors import InputError


@contextmanager
def recorded(
    path: Path | None, on_workers: bool, file: Path | None, flags: Mapping[str, Any]
) -> Iterator[None]:
    """Save the problems that are solved within, by this experiment, if there is a `path`."""
    if path is None:
        yield
        return
    from optmdp.comparison import Recorder
    from optmdp.experiments.runner import input_files
    from optmdp.experiments.store.outputs import check_not_input
    from optmdp.experiments.store.records import check_writable

    if on_workers:
        raise InputError("--record sees only the runs of this process: drop --jobs and --cluster")
    check_writable(path.parent)
    check_not_input(path, [*input_files(file, flags), file or Path()])
    with Recorder() as recorder:
        yield
    recording = recorder.recording(f"the runs recorded in {path.name}")
    if not recording.solves:
        cause = "the learner solves no model, or --out already held its runs"
        raise InputError(f"nothing was recorded, since {cause}: change that, or drop --record")
    recording.save(path)
    print(f"Recorded {len(recording.solves):,} solves in {path}", file=sys.stderr)
