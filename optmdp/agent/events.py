"""What happens to an agent. All that it knows follows from these events, in their order."""

import json
from collections import OrderedDict
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from optmdp.errors import InputError

# The bytes of a state's features or context as doubles, then a byte for each action: 1 if it has
# it. In this form a state is written as it is, and one that is met again is recognised at once.
State: TypeAlias = bytes
Key: TypeAlias = bytes  # an episode's key as JSON
NO_KEY = b""
MAX_KEY = 1000  # bytes


class Act(NamedTuple):
    key: Key
    layer: int
    state: State
    action: int
    probability: float


class Report(NamedTuple):
    """The losses of the steps that await theirs: one each, or one total for them all."""

    key: Key
    losses: tuple[float, ...]
    done: bool  # whether the episode has ended


class Drop(NamedTuple):
    key: Key


Event: TypeAlias = Act | Report | Drop


def key_of(episode: Any) -> Key:
    if episode is None:
        return NO_KEY
    key = b"%d" % episode if type(episode) is int else json.dumps(_plain(episode)).encode()
    if len(key) > MAX_KEY:
        raise InputError(f"the episode's key is too long: give one of {MAX_KEY} bytes as JSON")
    return key


def as_given(key: Key) -> Any:
    def with_tuples(value: Any) -> Any:
        return tuple(map(with_tuples, value)) if isinstance(value, list) else value

    return with_tuples(json.loads(key)) if key else None


def _plain(episode: Any) -> Any:
    if isinstance(episode, str | UUID):
        return str(episode)
    if isinstance(episode, Integral):
        return int(episode)
    if isinstance(episode, tuple):
        return list(map(_plain, episode))
    raise InputError(
        f"episode is {episode!r:.40}: give text, an integer, a UUID or a tuple of them"
    )


class Episode:
    """Its `steps`, and the `losses` of the first few.

    A total stands on the last step that it is for. The others have the loss 0, and are `summed`.
    """

    __slots__ = "ended", "losses", "number", "position", "steps", "summed"

    def __init__(self, number: int) -> None:
        self.number = number  # among those begun
        self.position = -1  # among those that have ended
        self.steps: list[Act] = []
        self.losses: list[float] = []
        self.summed: tuple[int, ...] = ()
        self.ended = False  # whether it takes no more actions

    @property
    def awaited(self) -> int:
        return len(self.steps) - len(self.losses)


class OpenEpisodes:
    """An episode is open from its first action to its last loss, or until `patience` more begin.

    If the earliest events were `cut` off, any that refer to them are passed over.
    """

    def __init__(self, horizon: int, patience: int, cut: bool) -> None:
        self._horizon, self._patience, self._cut = horizon, patience, cut
        self.by_key: OrderedDict[Key, Episode] = OrderedDict()  # the oldest first
        self.begun = 0

    def apply(self, event: Event) -> Episode | None:
        """Returns the episode that it happened to."""
        episode = self.by_key.get(event.key)
        if type(event) is Act:
            if episode is None and event.layer == 0:
                episode = self._begin(event.key)
            if episode and event.layer == len(episode.steps) and not episode.ended:
                episode.steps.append(event)
                episode.ended = len(episode.steps) == self._horizon
                return episode
        elif type(event) is Report:
            if episode and (awaited := episode.awaited) and len(event.losses) in (1, awaited):
                if awaited > len(event.losses):
                    episode.summed += tuple(range(len(episode.losses), len(episode.steps) - 1))
                    episode.losses += [0.0] * (awaited - 1)
                episode.losses += event.losses
                if event.done or episode.ended:
                    episode.ended = True
                    del self.by_key[event.key]
                return episode
        elif episode:
            return self.by_key.pop(event.key)
        if not self._cut:
            raise InputError("the file's steps and losses do not fit together: give a whole file")
        return None

    def _begin(self, key: Key) -> Episode:
        by_key = self.by_key
        if by_key and next(iter(by_key.values())).number + self._patience < self.begun:
            by_key.popitem(last=False)
        by_key[key] = episode = Episode(self.begun)
        self.begun += 1
        return episode
