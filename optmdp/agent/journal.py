"""Where an agent keeps its episodes, so that it can be saved, restarted and mended."""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from optmdp.agent.episode_file import Reader, head_of, mapped, reading, records_of
from optmdp.agent.steps import Episode, State
from optmdp.errors import InputError, OptmdpError
from optmdp.files import cannot_write, write_whole

_IN_MEMORY = 2**17  # bytes that a journal without a path gathers before it writes them


class _Tip(NamedTuple):
    """How far a journal has got. It is one value, so that an interrupt cannot change half of it."""

    end: int  # in bytes
    written: int  # episodes
    waiting: list[Episode]


class Journal:
    """Where an agent's episodes are kept: at `path`, or else in a temporary file."""

    def __init__(self, path: Path | None, read: Reader, resume: bool) -> None:
        """Start with the episodes that were read. To `resume` is to go on in that very file."""
        head = head_of(read.header | {"saved": None})
        self.path, self._start = path, read.start if resume else len(head)
        self._tip = _Tip(self._start + read.end - read.start, read.count, [])
        self._found = read.size if resume else self._tip.end  # its size, with any torn record
        self._at_once = 1 if path else 1 + _IN_MEMORY // read.episode_size
        self._offsets: dict[State, int] = {}
        self._file: IO[bytes] | None = None
        self._unwritten: Iterable[bytes] = []  # what a temporary file will begin with
        parts = chain([head], read.finished())
        if path is None and self._tip.end <= _IN_MEMORY:
            self._unwritten = list(parts)
        elif path is None:
            self._unwritten = parts
            self._opened()
        elif not resume:
            write_whole(path, parts)

    def keep(self, number: int, episode: Episode) -> None:
        """Add the episode of this number, once. At a path, it then outlives the process."""
        self.hold(number, episode)
        if len(self._tip.waiting) >= self._at_once:
            self._write()

    def hold(self, number: int, episode: Episode) -> None:
        """Add it without writing, which cannot fail."""
        _, written, waiting = self._tip
        if written + len(waiting) == number:
            waiting.append(episode)

    @contextmanager
    def episodes(self) -> Iterator[Iterator[Episode]]:
        with self._reading() as read:
            yield chain(islice(read, self._tip.written), self._tip.waiting)

    def _write(self) -> None:
        """Write the episodes that wait. If that fails, they go on waiting."""
        end, count, waiting = self._tip
        try:
            file = self._opened()
            if self.path:
                self._check_alone(file)
            try:
                if self._found != end:
                    self._cut(file, end)
                records = records_of(waiting, end - self._start, self._offsets)
                done = file.write(records)
                while done < len(records):
                    done += file.write(records[done:])
                self._found = end + done
                self._tip = _Tip(end + done, count + len(waiting), [])
            except BaseException:
                self._cut(file, self._tip.end)
                raise
        except OSError as error:
            raise cannot_write(self.path or "the agent's temporary file", error) from None

    def _check_alone(self, file: IO[bytes]) -> None:
        """Episodes would be lost in a file that has another writer, or no longer has a name."""
        if file.seek(0, os.SEEK_END) != self._found:
            found = f"another agent has written to the journal {self.path}"
            raise OptmdpError(f"{found}: load it again, and give each agent its own")
        if not os.fstat(file.fileno()).st_nlink:
            found = f"the journal {self.path} was deleted or replaced"
            raise OptmdpError(f"{found}: save the agent, and load it with a new journal")

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        """The episodes that were written. Those that wait come after them."""
        if self.path and self._file is None:
            with reading(self.path) as read:
                yield read
        else:
            with mapped(self._opened()) as data:
                yield Reader(data, str(self.path))

    def save(self, path: Path, open_episode: Episode) -> None:
        """Write a copy that says how long it is, so that a cut one is told from a whole one."""
        if _is_journal(path):
            raise InputError(f"{path} is a journal, which saving would replace: save elsewhere")
        with self._reading() as read:
            if read.size < self._tip.end:
                raise read.unreadable("was cut while the agent kept it")
            read.end = self._tip.end
            waiting = records_of(self._tip.waiting, read.end - read.start, {})
            finished = read.end - read.start + len(waiting)
            last = records_of([open_episode], finished, {})
            saved = {"finished": finished, "bytes": finished + len(last)}
            head = head_of(read.header | {"saved": saved})
            write_whole(path, chain([head], read.finished(), [waiting, last]))

    def _cut(self, file: IO[bytes], end: int) -> None:
        self._offsets.clear()
        file.truncate(end)
        self._found = file.seek(end)

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            file = self.path.open("r+b", buffering=0) if self.path else TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, file.close)
            file.writelines(self._unwritten)
            self._file = file  # last, so that an interrupt leaves no half-written file in use
        return self._file


def _is_journal(path: Path) -> bool:
    if path.is_file():
        with suppress(InputError), reading(path) as read:
            return not read.saved
    return False
