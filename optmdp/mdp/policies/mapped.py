"""Policies that change the features before another policy acts on them."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.linalg.contexts import Standardiser
from optmdp.linalg.feature_map import FeatureMap
from optmdp.linalg.features import Features
from optmdp.mdp.policies.policy import ALL_LAYERS, Arrays, CostPolicy, Policy


class MappedPolicy(Policy):
    """`inner`, acting on the features that `change` makes of those given."""

    def __init__(self, inner: Policy, change: Callable[[Features, slice], Features]) -> None:
        def probabilities(states: Features, layers: slice) -> Floats:
            if layers == ALL_LAYERS:  # the learner may have tabulated it already
                return inner.table(change(states, layers))
            return inner.probabilities(change(states, layers), layers)

        super().__init__(probabilities)
        self.inner, self.change = inner, change

    def at_state(self, layer: int, features: Floats, available: Bools) -> Floats:
        if not isinstance(self.change, FeatureMap):
            return super().at_state(layer, features, available)
        return self.inner.at_state(layer, self.change.at_state(layer, features), available)

    def at_context(self, layer: int, rows: Floats, available: Bools) -> Floats:
        change, inner = self.change, self.inner
        if isinstance(change, Standardiser) and isinstance(inner, CostPolicy) and inner.is_quick:
            return inner.at_context(layer, change.at_context(rows), available)
        return super().at_context(layer, rows, available)

    def arrays(self) -> Arrays | None:
        change, inner = self.change, self.inner.arrays()
        if inner and isinstance(change, Standardiser):
            return inner | change.arrays()
        if inner is None or not isinstance(change, FeatureMap) or {"map", "padded"} & set(inner):
            return None
        parts = {name: getattr(change, name) for name in ("constant", "limits", "centre", "radius")}
        return inner | {"map": change.matrices} | {k: v for k, v in parts.items() if v is not None}


class PaddedPolicy(MappedPolicy):
    """`inner` has one coordinate more than `dimension`, which is 0 unless it is given."""

    def __init__(self, inner: Policy, dimension: int) -> None:
        def pad(states: Features, _: slice) -> Features:
            if states.dimension != dimension:
                return states
            return Features.of(np.pad(states.dense(), [(0, 0)] * 3 + [(0, 1)]), states.available)

        super().__init__(inner, pad)
        self._dimension = dimension

    def arrays(self) -> Arrays | None:
        inner = self.inner.arrays()
        return inner and inner | {"padded": self._dimension}


class MappedPolicies(Sequence[Policy]):
    """A member that is played again is the same object, so the run need not evaluate it again."""

    def __init__(
        self, members: Sequence[Policy], change: FeatureMap | Standardiser, kept: int
    ) -> None:
        self.members, self.change = members, change
        self._mapped = lru_cache(kept)(partial(MappedPolicy, change=change))

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: Any) -> Any:
        return self._mapped(self.members[index])
