"""Episodes that look wild, and wait until others like them have shown that they are not."""

import numpy as np

from optmdp.arrays import Bools, Ints
from optmdp.learners.base import Batch


class Doubtful:
    """The `episodes` that wait, if any, and their `numbers` in the run."""

    def __init__(self) -> None:
        self.episodes: Batch | None = None
        self.numbers: Ints = np.empty(0, np.int64)

    def add(self, batch: Batch, numbers: Ints) -> Batch:
        """Returns all that are now waiting."""
        self.episodes = batch if self.episodes is None else self.episodes.followed_by(batch)
        self.numbers = np.append(self.numbers, numbers)
        return self.episodes

    def release(self, admitted: Bools) -> Batch:
        """Give up those that are admitted."""
        episodes = self.episodes
        assert episodes is not None
        self.numbers = self.numbers[~admitted]
        self.episodes = episodes[np.flatnonzero(~admitted)] if len(self.numbers) else None
        return episodes[np.flatnonzero(admitted)] if len(self.numbers) else episodes
