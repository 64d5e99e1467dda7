"""Where an agent keeps its events, so that it can be saved, restarted and mended."""

import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from weakref import WeakSet, finalize

from optmdp.agent import episode_file
from optmdp.agent.episode_file import CHUNK, Reader, head_of, mapped, reading, record_of
from optmdp.agent.events import Act, Event, State
from optmdp.errors import InputError, OptmdpError
from optmdp.files import cannot_write, write_whole
from optmdp.mdp.limits import room_for_numbers
from optmdp.mdp.policies.labels import Columns

if sys.platform != "win32":
    import fcntl

_IN_MEMORY = 2**17  # bytes that a temporary journal gathers before it writes them
_REMEMBERED_STATES, _REMEMBERED_BYTES = 2048, 2**26  # a writer forgets them all at either limit
_NAMED: "WeakSet[NamedJournal]" = WeakSet()


class _Part(NamedTuple):
    """Records that lie in a file, from `start` to `end`."""

    file: IO[bytes]
    start: int
    end: int


class Journal(ABC):
    """Records are first held in memory, which cannot fail, and then written."""

    def __init__(self, read: Reader) -> None:
        self._header: dict[str, Any] = read.header | {"saved": None, "columns": read.columns}
        # What is written and what is held, as one value, so that an interrupt cannot change half.
        self._tip: tuple[tuple[_Part, ...], bytearray] = (), bytearray()
        self._position = 0  # in bytes, from any origin
        self._places: dict[State, int] = {}  # the positions of some states
        self._most_places = min(_REMEMBERED_STATES, _REMEMBERED_BYTES // read.settings.state_size)

    def hold(self, event: Event) -> None:
        held = self._tip[1]
        if type(event) is not Act:
            held += record_of(event)
            return
        places, position = self._places, self._position + len(held)
        if (place := places.get(event.state)) is not None:
            held += record_of(event, position - place)
            return
        held += record_of(event)
        if len(places) >= self._most_places:
            places.clear()
        places[event.state] = position + episode_file.STATE_AT

    def name_columns(self, columns: Columns) -> None:
        self._tip[1].extend(episode_file.record_of_columns(columns))
        self._header["columns"] = columns

    def write_or_forget(self, event: Event) -> None:
        """Hold it and write, but do not keep it if that fails."""
        size = len(self._tip[1])
        self.hold(event)
        try:
            self.write()
        except OptmdpError:
            self._places.clear()
            del self._tip[1][size:]
            raise

    @abstractmethod
    def write(self) -> None:
        """Write what is held. If that fails, it is still held."""

    @abstractmethod
    def check_ours(self) -> None:
        """Raise if this agent may not add to it."""

    @abstractmethod
    def after_fork(self) -> None:
        """In the child, which shares its parent's open files."""

    @abstractmethod
    def close(self) -> None: ...

    def saved(self) -> Iterator[bytes]:
        """A copy that says how long it is, so that a cut one is told from a whole one."""
        parts, held = self._tip
        size = sum(part.end - part.start for part in parts) + len(held)
        yield head_of(self._header | {"saved": {"finished": size, "bytes": size}})
        for file, start, end in parts:
            with mapped(file) as data:
                if len(data) < end:
                    raise OptmdpError("the journal was cut while the agent kept it: load it again")
                yield from (data[at : min(at + CHUNK, end)] for at in range(start, end, CHUNK))
        yield bytes(held)

    def _append(self, earlier: tuple[_Part, ...], last: _Part) -> None:
        """Write what is held at the end of the `last` part, where its file stands."""
        (file, start, end), held, position = last, self._tip[1], self._position
        try:
            done = file.write(held)
            while done < len(held):
                done += file.write(held[done:])
            self._position += done
            self._tip = (*earlier, _Part(file, start, end + done)), bytearray()
        except BaseException:
            if self._tip[1] is held:
                self._position = position
                file.truncate(end)
                file.seek(end)
            raise

    def _owning(self, file: IO[bytes]) -> IO[bytes]:
        finalize(self, file.close)
        return file


class NamedJournal(Journal):
    """A file that outlives the process. One agent writes to it: in a process, the latest."""

    def __init__(self, path: Path, read: Reader, resume: bool) -> None:
        """Start with the events that were read. To `resume` is to go on in that very file."""
        super().__init__(read)
        self.path, self._refusal = path, ""
        self._lock: IO[bytes] | None = None
        start, end = read.start, read.end
        if not resume:
            write_whole(path, chain([head := head_of(self._header)], read.records()))
            start, end = len(head), path.stat().st_size
        self._size = read.size if resume else end  # as it was found, with any torn record
        self._tip = (_Part(self._owning(path.open("rb")), start, end),), bytearray()
        others = list(_NAMED)
        _NAMED.add(self)
        for other in others:
            if other._is_at(self):
                was_writing = other._lock is not None
                other._give_up("a newer agent has taken over the journal")
                if was_writing:
                    self.check_ours()

    def check_ours(self) -> None:
        if self._lock is not None:
            return
        if self._refusal:
            remedy = "to play on without it, use a copy.deepcopy of this agent"
            raise OptmdpError(f"{self._refusal} {self.path}: {remedy}")
        [(found, start, end)], held = self._tip
        try:
            self._check_unchanged(found, self._size)
            lock = self._locked()
            file = self._owning(self.path.open("r+b", buffering=0))
            self._check_unchanged(found, self._size)
            file.write(b"%s%d" % (episode_file.FORMAT, episode_file.VERSION))  # 1 is part of 2
            file.truncate(end)
            self._size = file.seek(end)
        except OSError as error:
            raise cannot_write(self.path, error) from None
        self._tip, self._lock = ((_Part(file, start, end),), held), self._owning(lock)

    def write(self) -> None:
        [part] = self._tip[0]
        try:
            self._check_unchanged(part.file, part.end)
            self._append((), part)
        except OSError as error:
            raise cannot_write(self.path, error) from None

    def after_fork(self) -> None:
        self._give_up("a forked process may not write to its parent's journal")

    def close(self) -> None:
        self._give_up("the agent has closed its journal")

    def _locked(self) -> IO[bytes]:
        """The lock is advisory, so no reader waits for it. It lasts until this file is closed."""
        lock = self.path.open("r+b")
        if sys.platform != "win32":
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
                found = f"another process is writing to the journal {self.path}"
                raise OptmdpError(f"{found}: stop it, or give each agent its own") from None
        return lock

    def _check_unchanged(self, file: IO[bytes], size: int) -> None:
        """Events would be lost in a file that has another writer, or no longer has a name."""
        status = os.fstat(file.fileno())
        if status.st_size != size:
            found = f"another agent has written to the journal {self.path}"
            raise OptmdpError(f"{found}: load it again, and give each agent its own")
        if not status.st_nlink:
            found = f"the journal {self.path} was deleted or replaced"
            raise OptmdpError(f"{found}: save the agent, and load it with a new journal")

    def _is_at(self, other: "NamedJournal") -> bool:
        [ours], [theirs] = self._tip[0], other._tip[0]
        return os.path.sameopenfile(ours.file.fileno(), theirs.file.fileno())

    def _give_up(self, reason: str) -> None:
        lock, self._lock, self._refusal = self._lock, None, self._refusal or reason
        if lock is not None:
            lock.close()


class TemporaryJournal(Journal):
    """Files without a name, which may lie in memory, and so keep within its limit.

    Whenever the newer half of that room is full, the older half is dropped.
    """

    def __init__(self, read: Reader) -> None:
        super().__init__(read)
        self._half = 8 * room_for_numbers() / 2
        self._older = 0  # how many of the parts are in the older half
        self._writing = False  # to the last part
        for records in read.records():
            self._tip[1].extend(records)
            self._write()

    def check_ours(self) -> None:
        """It always is."""

    def write(self) -> None:
        if len(self._tip[1]) >= _IN_MEMORY:
            self._write()
            if sum(part.end for part in self._tip[0][self._older :]) >= self._half:
                self._roll()

    def after_fork(self) -> None:
        self._writing = False  # the parent's parts are only read, and a new one follows them

    def close(self) -> None:
        """Its files go when the agent does."""

    def _write(self) -> None:
        parts, held = self._tip
        try:
            if len(held) >= _IN_MEMORY and self._writing:
                self._append(parts[:-1], parts[-1])
            elif len(held) >= _IN_MEMORY:
                self._append(parts, _Part(self._owning(TemporaryFile(buffering=0)), 0, 0))  # noqa: SIM115
                self._writing = True
        except OSError as error:
            raise cannot_write("the agent's temporary file", error) from None

    def _roll(self) -> None:
        parts, held = self._tip
        self._places.clear()  # so that no later record refers to an earlier one
        dropped, kept = parts[: self._older], parts[self._older :]
        if dropped:
            self._header |= {"cut": True, "logged": 0}
        self._tip, self._older, self._writing = (kept, held), len(kept), False
        for part in dropped:
            part.file.close()
        if not (dropped or self._header.get("cut")):
            warnings.warn(
                f"the agent's temporary journal has {self._half / 1e9:g} GB. From twice that on, "
                "it keeps only the latest episodes for save: to keep all, save the agent now, and "
                "load it with a journal",
                stacklevel=5,
            )


def is_journal(path: Path) -> bool:
    if path.is_file():
        with suppress(InputError), reading(path) as read:
            return not read.saved
    return False
