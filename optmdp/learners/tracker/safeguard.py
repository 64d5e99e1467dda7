"""A check on what following the forecasts has earned.

The filter that forecasts best need not choose best: where all losses ride on a moving level, the
latest loss is a good forecast, and an opponent can still make it point to the worse action.
"""

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.linalg.transitions import backup

SLOW = 1  # the filter to fall back on
TOLERANCE = 0.7  # the debt that is borne, as a multiple of H k^(3/4) units


class Safeguard:
    """The debt is the sum of the losses, less what a slow filter's best policies promised."""

    def __init__(self, task: Task, history: History, forecaster: Forecaster) -> None:
        self._scale, self._history, self._forecaster = task.scale, history, forecaster
        self._debt = 0.0
        self._promised: float | None = None

    def choose(self, batch: Batch, inverse: Floats) -> int:
        """The filter to follow after this batch: the best one, unless the debt is too large."""
        forecaster, k, horizon = self._forecaster, self._history.episodes, len(batch.losses)
        if self._promised is not None:
            self._debt += batch.losses.sum() - len(batch) * self._promised
        self._promised = self._least_loss(forecaster.slow_part(SLOW), inverse)
        borne = TOLERANCE * max(forecaster.unit, forecaster.error) * horizon * k**0.75
        return min(forecaster.best, SLOW) if self._debt > borne else forecaster.best

    def _least_loss(self, theta: Floats, inverse: Floats) -> float:
        """The best policy's loss in an episode. The ridge shrinks later losses to the least met."""
        history, levels = self._history, self._scale.least
        losses = history.states.dot(theta) - levels[..., None]
        values = backup(history.states, history.transitions, losses, inverse=inverse).values
        return float(history.starts @ values[0]) / history.episodes + len(theta) * float(
            levels.mean()
        )
