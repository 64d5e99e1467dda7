"""Which `act` or `observe` may come next in an episode, and why another may not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optmdp.agent.events import NO_KEY, Episode, Key, as_given
from optmdp.agent.settings import Settings, one_number
from optmdp.errors import InputError
from optmdp.learners import Learner


@dataclass(frozen=True)
class Turns:
    """`begun` is the open episode that has the call's key, if there is one."""

    learner: Learner
    settings: Settings

    def check_may_act(self, key: Key, begun: Episode | None) -> None:
        """While some episode is open."""
        if begun is None:
            self.learner.check_feedback("delayed")
            if not self.learner.learns_from_logs:
                found = f"{self.learner} must see each episode out before the next begins"
                raise InputError(f"{found}: observe its loss first, or take tracker")
        elif key is NO_KEY and begun.awaited:
            remedy = "call observe(loss) first, or abandon(), or give each episode a key"
            raise InputError(f"act was called twice: {remedy}")
        elif begun.ended:
            found = f"the episode {as_given(key)!r} has taken all its steps, and awaits a loss"
            raise InputError(f"{found}: give each episode a key of its own")

    def check_may_end(self, steps: int) -> None:
        if self.settings.terminal_loss is None:
            found = f"an episode ended after {steps} of {self.settings.horizon} steps"
            raise InputError(f"{found}: give the agent terminal_loss, the loss of a step left")

    def losses(self, loss: Any, awaited: int) -> tuple[float, ...]:
        """A loss for each of the `awaited` steps, or one total for them all."""
        if awaited == 1:
            return (one_number("the loss", loss),)
        if (loss := np.asanyarray(loss, object)).size == 1:
            self.learner.check_feedback("total")
            return (one_number("the loss", loss),)
        if loss.shape != (awaited,):
            found = f"the loss has shape {loss.shape}, and {awaited} steps await theirs"
            raise InputError(f"{found}: give their total, or one for each")
        return tuple(one_number("a loss", each) for each in loss)

    def nothing_awaited(self, key: Key, begun: Episode | None) -> InputError:
        if key is NO_KEY:
            remedy = "call act(features) first, or give the episode's key"
            return InputError(f"observe was called before act: {remedy}")
        name = f"the episode {as_given(key)!r}"
        if begun:
            return InputError(f"{name} has had the loss of each step so far: call act first")
        return InputError(
            f"{name} is unknown: it never began, has had all its losses, or was given up after "
            f"patience={self.settings.patience:,} later episodes"
        )
