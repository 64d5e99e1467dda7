"""An agent's policy as its user calls it: on contexts, or on columns and actions with names."""

import json
from typing import Any

from optmdp.arrays import Bools, Floats
from optmdp.errors import InputError
from optmdp.linalg.contexts import in_blocks
from optmdp.linalg.features import Features
from optmdp.mdp.policies import labels
from optmdp.mdp.policies.labels import Choices, Columns
from optmdp.mdp.policies.mapped import MappedPolicy
from optmdp.mdp.policies.policy import Arrays, Policy


class LabelledPolicy(MappedPolicy):
    """`inner`, for this many `actions`. If it is `dense`, it cannot read a context's blocks."""

    def __init__(
        self,
        inner: Policy,
        actions: int,
        context: int | None,
        columns: Columns | None,
        choices: Choices | None,
        dense: bool,
    ) -> None:
        def written_out(states: Features, _: slice) -> Features:
            if context and (states.width, states.shape[-1]) != (context + 1, actions):
                found = f"this policy is for {actions} actions, and contexts of p = {context}"
                raise InputError(f"{found}: give it those")
            return Features.of(states.dense(), states.available) if dense else states

        super().__init__(inner, written_out)
        self.actions, self.context, self._dense = actions, context, dense
        self.columns = tuple(columns) if columns else None
        self.choices = tuple(choices) if choices else None

    def __call__(self, layer: int, features: Any, available: Any = None) -> Floats:
        """pi(. | s) as (n, A) for n contexts or states, and as (A,) for one."""
        values = labels.numbers(features, self.columns, None if self.context else self.choices)
        if alone := values.ndim == (1 if self.context else 2):
            values = values[None]
        wanted = (self.context,) if self.context else (self.actions, *values.shape[2:3])
        if values.shape[1:] != wanted or not values.size:
            shape = f"(n, {self.context})" if self.context else f"(n, {self.actions}, d)"
            raise InputError(f"features has shape {values.shape[alone:]}: give {shape}")
        real = labels.flags(available, (len(values), self.actions)[alone:], self.choices)
        real = real.reshape(len(values), -1)
        states = table_of(labels.tame(values, None if self.context else real, self.columns), real)
        probabilities: Floats = self.probabilities(states, slice(layer, layer + 1))[0]
        return probabilities[0] if alone else probabilities

    def arrays(self) -> Arrays | None:
        inner = self.inner.arrays()
        given = self.actions, self.context, self.columns, self.choices, self._dense
        return inner and inner | {"labels": json.dumps(given)}


def table_of(values: Floats, available: Bools) -> Features:
    """The table (1, n, A) of contexts (n, p) or features (n, A, d)."""
    return (in_blocks if values.ndim == 2 else Features.of)(values[None], available[None])
