"""What a logdet program asks beyond its points and costs: its regulariser and its constraints."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from optmdp.arrays import Bools
from optmdp.models.logdet.constraints import Limits, Rows
from optmdp.models.logdet.tape import Tape, plain_tape

if TYPE_CHECKING:
    from optmdp.models.logdet.variants.variant import Variant


class Statement:
    """For n problems with the `available` actions (n, A).

    `given` has the user's A_ub and A_eq, as "ub" and "eq". `changed` is the subclass that overrides
    `regulariser` or `constraints`, if one does.
    """

    def __init__(self, available: Bools, given: dict[str, Rows], changed: type | None) -> None:
        self.given, self._shape = given, available.shape
        self.plain = not given and changed is None
        self.variant: Variant | None = None
        self.tape: Tape | None = plain_tape(available.shape[1])  # None if it cannot be compiled
        self.obstacle = ""  # the reason for that
        self._own_rows: list[Rows] = []
        if changed is not None:
            from optmdp.models.logdet.variants.recording import NotCompiled
            from optmdp.models.logdet.variants.variant import Variant

            self.variant = Variant(changed, available.shape[1])
            try:
                self.tape, self._own_rows = self.variant.compiled(available)
            except NotCompiled as error:
                self.tape, self.obstacle = None, str(error)
                self.variant.check_conic(available)

    @cached_property
    def limits(self) -> Limits:
        """The given constraints, and then a compiled variant's."""
        return Limits([*self.given.values(), *self._own_rows], *self._shape)

    @cached_property
    def given_limits(self) -> Limits | None:
        """The given ones alone, for a conic solver, which gets a variant's as they were written."""
        return Limits([*self.given.values()], *self._shape) if self.given else None
