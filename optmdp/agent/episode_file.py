"""The file of episodes, which serves as a journal, a saved agent and a log to start from.

It begins with the line `optmdp episodes 1`, whose number is the format's version. Records follow:
a mark, the payload's length and its CRC-32, then the payload. All numbers are little-endian.

The first payload is the header, in JSON. Each further one is an episode, as a row of steps. A step
is an offset (int64), the action (int32), its probability and the loss (doubles). If the offset is
-1 the state follows, as in `optmdp.agent.steps`; otherwise that state is written earlier, so
many bytes after the header. An episode of no steps is one that was abandoned.
"""

import json
import mmap
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from optmdp.agent.steps import Episode, State, state_size
from optmdp.errors import InputError

VERSION = 1
_FORMAT = b"optmdp episodes "
_MARK = b"\xe9ep\x1e"
_FRAME, _STEP = struct.Struct("<4sII"), struct.Struct("<qidd")
_CHUNK = 2**24  # bytes that are copied at a time
_REMEMBERED_STATES, _REMEMBERED_BYTES = 2048, 2**26  # a writer forgets them all at either limit


class Reader:
    """The header and the episodes of a file's bytes. A torn last record is left out."""

    def __init__(self, data: bytes | mmap.mmap, name: str) -> None:
        self._data, self.name = data, name
        line, _, _ = data[:32].partition(b"\n")
        if not (line.startswith(_FORMAT) and line[len(_FORMAT) :].isdigit()):
            raise self.unreadable("is not a saved agent or a journal")
        if int(line[len(_FORMAT) :]) > VERSION:
            raise InputError(f"{name} is in a later release's format: upgrade optmdp")
        if (payload := self._payload(len(line) + 1)) is None:
            raise self.unreadable("is cut short or damaged")
        self.start = self.end = len(line) + 1 + _FRAME.size + len(payload)  # of the episodes read
        self.size, self.count = len(data), 0
        try:
            self.header: dict[str, Any] = json.loads(payload)
            self.settings: dict[str, Any] = dict(self.header["settings"])
            self.logged, self.saved = int(self.header["logged"]), self.header["saved"]
            self.shape = int(self.settings["actions"]), int(self.settings["dimension"])
            self._horizon, self._state_size = int(self.settings["horizon"]), state_size(*self.shape)
            self.episode_size = self._horizon * (_STEP.size + self._state_size)  # at most
            whole = not self.saved or self.size == self.start + self.saved["bytes"]
        except (ValueError, KeyError, TypeError):
            raise self.unreadable("has a header that cannot be read") from None
        if not whole:
            raise self.unreadable("is cut short or damaged")

    def __iter__(self) -> Iterator[Episode]:
        """The finished episodes. In a saved agent, the open one lies after them."""
        self.end, self.count = self.start, 0
        stop = self.start + self.saved["finished"] if self.saved else self.size
        while self.end < stop:
            if (payload := self._payload(self.end)) is None:
                if self.saved or self._whole_record_after(self.end):
                    raise self.unreadable(f"is damaged after episode {self.count:,}")
                return
            self.end, self.count = self.end + _FRAME.size + len(payload), self.count + 1
            yield self._episode(payload)

    def open_episode(self) -> Episode:
        """The steps so far of the episode in which an agent was saved."""
        payload = self._payload(self.start + self.saved["finished"]) if self.saved else b""
        if payload is None:
            raise self.unreadable("is damaged in its last episode")
        return self._episode(payload)

    def finished(self) -> Iterator[bytes]:
        """The bytes of the episodes that were read."""
        for first in range(self.start, self.end, _CHUNK):
            yield self._data[first : min(first + _CHUNK, self.end)]

    def _payload(self, at: int) -> bytes | None:
        if at + _FRAME.size > len(self._data):
            return None
        mark, length, checksum = _FRAME.unpack_from(self._data, at)
        payload = self._data[at + _FRAME.size : at + _FRAME.size + length]
        whole = mark == _MARK and len(payload) == length and zlib.crc32(payload) == checksum
        return payload if whole else None

    def _whole_record_after(self, at: int) -> bool:
        while (at := self._data.find(_MARK, at + 1)) >= 0:
            if self._payload(at) is not None:
                return True
        return False

    def _episode(self, payload: bytes) -> Episode:
        steps: Episode = []
        at, size = 0, self._state_size
        while at + _STEP.size <= len(payload) and len(steps) < self._horizon:
            offset, action, probability, loss = _STEP.unpack_from(payload, at)
            at += _STEP.size
            if offset < 0:
                state, at = payload[at : at + size], at + size
            else:
                state = self._data[self.start + offset : self.start + offset + size]
            if len(state) != size or not 0 <= action < self.shape[0]:
                break
            steps.append((state, action, probability, loss))
        else:
            if at == len(payload):
                return steps
        raise self.unreadable("has an episode that does not fit its header")

    def unreadable(self, fault: str) -> InputError:
        remedy = "give a whole file from agent.save, or from an Agent's journal"
        return InputError(f"{self.name} {fault}: {remedy}")


@contextmanager
def reading(path: str | Path) -> Iterator[Reader]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    with file, mapped(file) as data:
        yield Reader(data, str(path))


def in_memory(settings: dict[str, Any], episodes: Sequence[Episode]) -> Reader:
    """A reader of a new agent's file, with the logged episodes that it starts from."""
    header = {"settings": settings, "logged": len(episodes), "saved": None}
    return Reader(head_of(header) + records_of(episodes, 0, {}), "the log")


def head_of(header: dict[str, Any]) -> bytes:
    return b"%s%d\n%s" % (_FORMAT, VERSION, _framed(json.dumps(header).encode()))


def records_of(episodes: Sequence[Episode], at: int, offsets: dict[State, int]) -> bytes:
    """The records that are to lie from `at` on. `offsets` says where states were written."""
    records = []
    for episode in episodes:
        parts: list[bytes] = []
        at += _FRAME.size
        for state, action, probability, loss in episode:
            at += _STEP.size
            if (offset := offsets.setdefault(state, at)) != at:
                parts.append(_STEP.pack(offset, action, probability, loss))
                continue
            parts += _STEP.pack(-1, action, probability, loss), state
            at += len(state)
            if len(offsets) > _REMEMBERED_STATES or len(offsets) * len(state) > _REMEMBERED_BYTES:
                offsets.clear()
        records.append(_framed(b"".join(parts)))
    return b"".join(records)


def _framed(payload: bytes) -> bytes:
    return _FRAME.pack(_MARK, len(payload), zlib.crc32(payload)) + payload


@contextmanager
def mapped(file: IO[bytes]) -> Iterator[bytes | mmap.mmap]:
    """The file's bytes, without reading them into memory."""
    file.flush()
    if os.fstat(file.fileno()).st_size == 0:
        yield b""
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
