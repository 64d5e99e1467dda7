"""The file of episodes, which serves as a journal, a saved agent and a log to start from.

It begins with the line `optmdp episodes 2`, whose number is the format's version. Records follow:
a mark, the payload's length and its CRC-32, then the payload. All numbers are little-endian. The
first payload is the header, in JSON. The mark's third letter says what each further one is:

    a  an `Act`: a distance (int64), the layer and the action (int32), its probability (double),
       the state, the key. If the distance is not 0, the state is left out, and stands that many
       bytes before this record.
    r  a `Report`: `done` (a byte), the number of losses (int32), the losses (doubles), the key.
    d  a `Drop`: the key.
    c  the names of the columns, in JSON.
    p  a whole episode, which is all that version 1 has, as a row of steps. A step is an offset
       (int64), the action (int32), its probability and the loss (doubles). If the offset is -1 the
       state follows; otherwise it stands that many bytes after the header. In a saved agent the
       last such record is the open episode, whose last loss is NaN if it is awaited.
"""

import json
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from typing import IO, Any

from optmdp.agent.events import NO_KEY, Act, Drop, Event, OpenEpisodes, Report
from optmdp.agent.settings import Settings
from optmdp.errors import InputError
from optmdp.mdp.policies.labels import Columns

FORMAT, VERSION = b"optmdp episodes ", 2
_ACT, _REPORT, _DROP, _COLUMNS, _WHOLE = (b"\xe9e%c\x1e" % letter for letter in b"ardcp")
_FRAME, _CHOICE, _COUNT = struct.Struct("<4sII"), struct.Struct("<qiid"), struct.Struct("<?i")
_LONE_LOSS, _WHOLE_STEP = struct.Struct("<?id"), struct.Struct("<qidd")
STATE_AT = _FRAME.size + _CHOICE.size  # where its state starts in an act's record
CHUNK = 2**24  # bytes that are copied at a time


class Reader:
    """The header and the events of a file's bytes. A torn last record is left out."""

    def __init__(self, data: bytes | mmap.mmap, name: str) -> None:
        self._data, self.name, self.size = data, name, len(data)
        line, _, _ = data[:32].partition(b"\n")
        if not (line.startswith(FORMAT) and line[len(FORMAT) :].isdigit()):
            raise self.unreadable("is not a saved agent or a journal")
        if int(line[len(FORMAT) :]) > VERSION:
            raise InputError(f"{name} is in a later release's format: upgrade optmdp")
        if (payload := self._payload(len(line) + 1)) is None:
            raise self.unreadable("is cut short or damaged")
        self.start = self.end = len(line) + 1 + _FRAME.size + len(payload)  # of the events read
        try:
            self.header: dict[str, Any] = json.loads(payload)
            self.settings = Settings.checked(**self.header["settings"])
            self.logged, self.saved = int(self.header["logged"]), self.header["saved"]
            self.columns = _names(self.header.get("columns"))  # or those read so far
            whole = not self.saved or self.size == self.start + self.saved["bytes"]
            self._stop = self.start + int(self.saved["finished"]) if self.saved else self.size
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except (ValueError, KeyError, TypeError):
            raise self.unreadable("has a header that cannot be read") from None
        if not whole:
            raise self.unreadable("is cut short or damaged")
        self._state_size = self.settings.state_size

    def no_episodes(self) -> OpenEpisodes:
        """What its events are to be applied to."""
        settings = self.settings
        return OpenEpisodes(settings.horizon, settings.patience, bool(self.header.get("cut")))

    def __iter__(self) -> Iterator[Event]:
        self.end, data = self.start, self._data
        try:
            while (at := self.end) < self._stop:
                if (payload := self._payload(at)) is None:
                    if self.saved or self._whole_record_after(at):
                        raise self.unreadable(f"is damaged at byte {at:,}")
                    return
                self.end, mark = at + _FRAME.size + len(payload), data[at : at + 4]
                if mark == _ACT:
                    yield self._act(payload, at)
                elif mark == _REPORT:
                    done, count = _COUNT.unpack_from(payload)
                    losses = struct.unpack_from(f"<{count}d", payload, _COUNT.size)
                    yield Report(payload[_COUNT.size + 8 * count :], losses, done)
                elif mark == _DROP:
                    yield Drop(payload)
                elif mark == _COLUMNS:
                    self.columns = _names(json.loads(payload))
                else:
                    yield from self._whole_episode(payload, finished=True)
            yield from self._open_episode()
        except (struct.error, json.JSONDecodeError):
            raise self.unreadable("has a record that does not fit its header") from None

    def records(self) -> Iterator[bytes]:
        """The bytes of the events that were read, as they may follow any header."""
        for first in range(self.start, self.end, CHUNK):
            yield self._data[first : min(first + CHUNK, self.end)]
        yield from map(record_of, self._open_episode())

    def unreadable(self, fault: str) -> InputError:
        remedy = "give a whole file from agent.save, or from an Agent's journal"
        return InputError(f"{self.name} {fault}: {remedy}")

    def _payload(self, at: int) -> bytes | None:
        if at + _FRAME.size > self.size:
            return None
        mark, length, checksum = _FRAME.unpack_from(self._data, at)
        payload = self._data[at + _FRAME.size : at + _FRAME.size + length]
        return payload if len(payload) == length and _checksum(mark, payload) == checksum else None

    def _whole_record_after(self, at: int) -> bool:
        while (at := self._data.find(_WHOLE[:2], at + 1)) >= 0:
            if self._data[at + 3 : at + 4] == _WHOLE[3:] and self._payload(at) is not None:
                return True
        return False

    def _act(self, payload: bytes, at: int) -> Act:
        back, layer, action, probability = _CHOICE.unpack_from(payload)
        end = _CHOICE.size + (0 if back else self._state_size)
        state = (
            self._data[at - back : at - back + self._state_size]
            if back
            else payload[_CHOICE.size : end]
        )
        return self._checked(Act(payload[end:], layer, state, action, probability))

    def _checked(self, act: Act) -> Act:
        if len(act.state) != self._state_size or not 0 <= act.action < self.settings.actions:
            raise struct.error
        return act

    def _whole_episode(self, payload: bytes, finished: bool) -> Iterator[Event]:
        at, layer, size = 0, 0, self._state_size
        while at < len(payload):
            offset, action, probability, loss = _WHOLE_STEP.unpack_from(payload, at)
            at += _WHOLE_STEP.size
            if offset < 0:
                state, at = payload[at : at + size], at + size
            else:
                state = self._data[self.start + offset : self.start + offset + size]
            yield self._checked(Act(NO_KEY, layer, state, action, probability))
            if not isnan(loss):
                yield Report(NO_KEY, (loss,), finished and at == len(payload))
            layer += 1

    def _open_episode(self) -> Iterator[Event]:
        """That of an agent which was saved in version 1."""
        if self._stop < self.size:
            if (payload := self._payload(self._stop)) is None:
                raise self.unreadable("is damaged in its last episode")
            yield from self._whole_episode(payload, finished=False)


@contextmanager
def reading(path: str | Path) -> Iterator[Reader]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    with file, mapped(file) as data:
        yield Reader(data, str(path))


@contextmanager
def mapped(file: IO[bytes]) -> Iterator[bytes | mmap.mmap]:
    """The file's bytes, without reading them into memory."""
    file.flush()
    if os.fstat(file.fileno()).st_size == 0:
        yield b""
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def head_of(header: dict[str, Any]) -> bytes:
    return b"%s%d\n%s" % (FORMAT, VERSION, _framed(_WHOLE, json.dumps(header).encode()))


def record_of(event: Event, back: int = 0) -> bytes:
    """An act's state is left out if it stands `back` bytes before the record."""
    if type(event) is Act:
        key, layer, state, action, probability = event
        choice = _CHOICE.pack(back, layer, action, probability)
        return _framed(_ACT, choice + key if back else choice + state + key)
    if type(event) is Report:
        key, losses, done = event
        layout = _LONE_LOSS if len(losses) == 1 else struct.Struct(f"<?i{len(losses)}d")
        return _framed(_REPORT, layout.pack(done, len(losses), *losses) + key)
    return _framed(_DROP, event.key)


def record_of_columns(columns: Columns) -> bytes:
    return _framed(_COLUMNS, json.dumps(columns).encode())


def _framed(mark: bytes, payload: bytes) -> bytes:
    return _FRAME.pack(mark, len(payload), zlib.crc32(payload, _SEEDS[mark])) + payload


# Each checksum starts from a number of its mark's, so that it covers the mark too.
_SEEDS = {mark: seed for seed, mark in enumerate([_WHOLE, _ACT, _REPORT, _DROP, _COLUMNS])}


def _checksum(mark: bytes, payload: bytes) -> int | None:
    return zlib.crc32(payload, _SEEDS[mark]) if mark in _SEEDS else None


def _names(columns: Any) -> Columns | None:
    return tuple(map(str, columns)) if columns else None
