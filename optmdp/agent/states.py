"""An agent's states: from what its user gives to bytes, and from those to a learner's `Batch`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from optmdp.agent.events import Episode, State
from optmdp.agent.settings import Settings
from optmdp.arrays import Bools, Floats
from optmdp.compiled import inner_kernel
from optmdp.errors import InputError
from optmdp.learners import Batch
from optmdp.linalg.contexts import in_blocks
from optmdp.mdp import Features, Policy
from optmdp.mdp.checks import MAX_MAGNITUDE
from optmdp.mdp.policies import labels
from optmdp.mdp.policies.labelled import LabelledPolicy
from optmdp.mdp.policies.labels import Columns
from optmdp.mdp.policies.mapped import PaddedPolicy

_DOUBLE = np.dtype(np.float64)


def unpack(states: Sequence[State], settings: Settings) -> tuple[Floats, Bools]:
    """The features or contexts of n states, and their available actions (n, A), read-only."""
    rows = np.frombuffer(b"".join(states), np.uint8).reshape(len(states), settings.state_size)
    features, available = np.split(rows, [-settings.actions], axis=1)
    return features.view("<f8").reshape(-1, *settings.shape), available.view(bool)


class States:
    """A learner is given contexts `in_blocks` if it can read them so, and all else dense.

    With a `terminal_loss`, an episode that ends early stays in an absorbing state. That has one
    action, whose feature is a last coordinate or block, which no other state uses.
    """

    def __init__(self, settings: Settings, reads_blocks: bool) -> None:
        self._settings, self._shape, actions = settings, settings.shape, settings.actions
        self._absorbs = settings.terminal_loss is not None
        self.context = (settings.context or 0) * reads_blocks  # as the learner is told
        self._own = settings.dimension or actions * (self._shape[0] + 1)
        self.dimension = self._own + self._absorbs * (self.context + 1)
        self.available = self._all = np.ones(actions, bool)  # of the state last read
        self._width = self.context + 1 if self.context else self.dimension
        # The state last read: as given, and with room for an intercept or the absorbing state.
        self._given = np.zeros(self._shape)
        self._rows = np.atleast_2d(self._given)
        self._padded = (
            np.ones((actions, self._shape[0] + 1))
            if settings.context
            else np.zeros((actions, self.dimension))
        )

    def read(self, features: Any, available: Any, columns: Columns | None) -> State:
        """Check a user's state, and hold it for `probabilities`."""
        settings = self._settings
        if not (type(features) is np.ndarray and features.dtype == _DOUBLE):
            columns = columns or labels.columns_of(features)
            features = labels.numbers(
                features, columns, None if settings.context else settings.choices
            )
        if features.shape != self._shape and features.shape != self._rows.shape:
            raise InputError(f"features has shape {features.shape}: give {self._shape}")
        self.available = self._all
        if available is not None:
            self.available = labels.flags(available, self._all.shape, settings.choices)
        self._rows[:] = features
        if not _copy(self._rows, self._all if settings.context else self.available, self._padded):
            labels.tame(self._given, None if settings.context else self.available, columns)
        return self._given.tobytes() + self.available.tobytes()

    def probabilities(self, policy: Policy, layer: int) -> Floats:
        """A learner's policy (A,) at the state last read."""
        if self.context:
            return policy.at_context(layer, self._padded, self.available)
        features: Floats = self._padded
        if self._settings.context:
            features = np.zeros((len(self.available), self.dimension))
            features[:, : self._own] = in_blocks(self._given, self.available).dense()
        return policy.at_state(layer, features, self.available)

    def tell_no_actions_apart(self) -> bool:
        """Whether the state last read has several actions, all with the same features."""
        rows = self._rows[self.available] if self._settings.dimension else self._rows
        return len(rows) > 1 and bool((rows == rows[0]).all())

    def for_user(self, policy: Policy, columns: Columns | None) -> Policy:
        """A learner's policy, acting on what `act` takes."""
        settings = self._settings
        if self._absorbs and not self.context:
            policy = PaddedPolicy(policy, self._own)
        if not (settings.context or settings.choices or columns):
            return policy
        dense = bool(settings.context and not self.context)
        return LabelledPolicy(
            policy, settings.actions, settings.context, columns, settings.choices, dense
        )

    def batch(self, episodes: Sequence[Episode], with_losses: bool) -> Batch:
        """Without their losses, these are NaN."""
        settings, absorbs = self._settings, self._absorbs
        shape = settings.horizon, len(episodes)
        states, actions = np.zeros((2, *shape), np.int64)
        losses = np.full(shape, (settings.terminal_loss or 0.0) if with_losses else np.nan)
        going, layers = list(range(len(episodes))), []  # the episodes that reach the layer
        for h in range(max(len(episode.steps) for episode in episodes)):
            going = [k for k in going if len(episodes[k].steps) > h] if absorbs else going
            steps, place = [episodes[k].steps[h] for k in going], (h, going if absorbs else ...)
            rows: dict[State, int] = {}
            states[place] = [rows.setdefault(step.state, len(rows) + absorbs) for step in steps]
            actions[place] = [step.action for step in steps]
            if with_losses:
                losses[place] = [episodes[k].losses[h] for k in going]
            layers.append(list(rows))
        totals = None
        if with_losses and any(episode.summed for episode in episodes):
            totals = np.array([bool(episode.summed) for episode in episodes])
            losses[:, totals] = losses[:, totals].mean(axis=0)
        return Batch(self._table(layers), states, actions, losses, _totals=totals)

    def _table(self, layers: list[list[State]]) -> Features:
        settings, absorbs = self._settings, self._absorbs
        pairs = settings.horizon, absorbs + max(map(len, layers)), settings.actions
        width = self._width
        values, offsets = np.zeros((*pairs, width)), np.zeros(pairs, np.int64)
        available = np.zeros(pairs, bool)
        available[..., 0] = True  # rows that no state takes are padding, or the absorbing state
        values[..., 0, -1], offsets[..., 0] = absorbs, self.dimension - width
        for h, states in enumerate(layers):
            given, flags = unpack(states, settings)
            place = h, slice(absorbs, absorbs + len(flags))
            if settings.context:
                blocks = in_blocks(given, flags)
                given = blocks.values if self.context else blocks.dense()
            offsets[place] = blocks.offsets if self.context else 0
            values[place][..., -1], available[place] = 0, flags
            values[place][..., : given.shape[-1]] = given
        values[~available] = 0
        return Features(values, offsets, available, self.dimension)


@inner_kernel
def _copy(rows: Floats, available: Bools, padded: Floats) -> bool:
    """Fill the first columns of `padded`, with 0 for missing actions. False at a wild number.

    There is a row for each action, or one for all.
    """
    tame = True
    for a in range(len(padded)):
        row = min(a, len(rows) - 1)
        for i in range(rows.shape[1]):
            padded[a, i] = rows[row, i] if available[a] else 0.0
            tame &= abs(padded[a, i]) <= MAX_MAGNITUDE
    return tame
