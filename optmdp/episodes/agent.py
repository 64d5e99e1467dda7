"""A learner in the user's own loop: `act`, then `observe`, step after step."""

import numpy as np
from numpy.typing import ArrayLike

from optmdp import defaults
from optmdp.arrays import Bools, Floats, finite_array
from optmdp.episodes.arena import policies_of
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.learners import Batch, Learner, Play, Task, make_learner
from optmdp.mdp import Features, Policy, checks
from optmdp.mdp.simulator import draw
from optmdp.solvers import Backend, Solvers
from optmdp.specs import whole_number


class Agent:
    """Each step is `action = agent.act(features)`, then `agent.observe(loss)`.

    An episode ends after `horizon` steps. If episodes may end sooner, give `terminal_loss`, the
    loss of each step that is left: the learner then sees an absorbing state, on a coordinate of
    its own. `episodes` is K, from which learners set their constants.
    """

    def __init__(
        self,
        learner: str | Learner = defaults.LEARNER,
        *,
        dimension: int,
        horizon: int,
        actions: int,
        episodes: float,
        terminal_loss: float | None = None,
        solver: str | Backend = "auto",
        seed: int = 0,
    ) -> None:
        sizes = {"dimension": dimension, "horizon": horizon, "actions": actions}
        dimension, horizon, actions = (whole_number(*size, 1, 10**9) for size in sizes.items())
        checks.check_size(horizon, 1, actions, dimension)
        self._shape = actions, dimension
        self._terminal_loss = None if terminal_loss is None else _loss(terminal_loss)
        self.learner = make_learner(learner)
        self._rng, for_learner = np.random.default_rng(whole_number("seed", seed, 0, 2**63)).spawn(
            2
        )
        self.task = Task(
            dimension + (terminal_loss is not None),
            horizon,
            actions,
            whole_number("episodes", episodes, 1, MAX_EPISODES),
            None,
            for_learner,
            Solvers(solver, self.learner.models),
        )
        self.played = 0  # whole episodes
        self.layer = 0  # of the next step
        self.total_loss = 0.0
        self._acted = False
        self._plays = self.learner.learn(self.task)
        self._begin(None)

    @property
    def policy(self) -> Policy:
        """The policy of the present episode, or of the last. It takes `task.dimension` features."""
        return self._policies[self._choices[min(self._episode, len(self._choices) - 1)]]

    def act(self, features: ArrayLike, available: ArrayLike | None = None) -> int:
        """Choose an action, given this state's features (A, d) and which actions it has, (A,)."""
        if self._acted:
            raise InputError("act was called twice: call observe(loss) after each action")
        if self.played == self.task.episodes:
            raise InputError(f"all {self.played:,} episodes are played: give the agent more")
        row = self._row(checks.shaped("features", features, self._shape), available)
        key = self._choices[self._episode], self.layer, row
        if (probabilities := self._answers.get(key)) is None:
            phi, mask = self._states[self.layer][row]
            state = Features.of(phi[None, None], mask[None, None])
            layers = slice(self.layer, self.layer + 1)
            probabilities = self._answers[key] = self.policy.probabilities(state, layers)[0, 0]
        action = int(draw(probabilities, np.array(self._rng.random())))
        self._steps[:, self.layer, self._episode], self._acted = (row, action), True
        return action

    def observe(self, loss: float, done: bool = False) -> None:
        """Report the last action's loss, in [0, 1], and whether the episode ended with it."""
        if not self._acted:
            raise InputError("observe was called before act: call act(features) first")
        loss, rest = _loss(loss), slice(self.layer + 1, None)
        if done and self.layer + 1 < self.task.horizon:
            if self._terminal_loss is None:
                found = f"an episode ended after {self.layer + 1} of {self.task.horizon} steps"
                raise InputError(f"{found}: give the agent terminal_loss, the loss of a step left")
            self._losses[rest, self._episode] = self._terminal_loss
        self._losses[self.layer, self._episode] = loss
        self._acted, self.layer = False, self.layer + 1
        if done or self.layer == self.task.horizon:
            self.total_loss += float(self._losses[:, self._episode].sum())
            self.layer, self._episode, self.played = 0, self._episode + 1, self.played + 1
            if self._episode == len(self._choices) and self.played < self.task.episodes:
                self._begin(self._batch())

    def _begin(self, batch: Batch | None) -> None:
        """Hand over the last play's batch, and make room for the next."""
        try:
            play: Play = next(self._plays) if batch is None else self._plays.send(batch)
        except StopIteration:
            found = f"{self.learner} stopped after {self.played} episodes"
            raise InputError(f"{found}: keep yielding plays") from None
        self._policies, self._choices = policies_of(play, self.task.episodes - self.played)
        self._episode, horizon = 0, self.task.horizon
        self._steps = np.zeros((2, horizon, len(self._choices)), np.int64)  # rows and actions
        self._losses = np.zeros((horizon, len(self._choices)))
        self._answers: dict[tuple[int, int, int], Floats] = {}
        self._rows: list[dict[bytes, int]] = [{} for _ in range(horizon)]
        # Row 0 of each layer is the absorbing state, where steps that never happen are recorded.
        absorbing = np.zeros((self.task.actions, self.task.dimension))
        absorbing[0, -1] = 1
        first = absorbing, np.arange(self.task.actions) == 0
        self._states: list[list[tuple[Floats, Bools]]] = [[first] for _ in range(horizon)]

    def _row(self, phi: Floats, available: ArrayLike | None) -> int:
        """The state's row in this play's table. A state met again is not checked or stored again."""
        mask = np.ones(len(phi), bool)
        if available is not None:
            mask = finite_array("available", available, "(A,)") > 0
        rows, key = self._rows[self.layer], phi.tobytes() + mask.tobytes()
        if key not in rows:
            if mask.shape != phi.shape[:1] or not mask.any():
                raise InputError(
                    f"available must be {len(phi)} flags, of which one at least is true"
                )
            if (norms := np.sqrt(np.vecdot(phi, phi)) * mask).max() > 1 + checks.TOLERANCE:
                raise InputError(
                    f"the feature of action {norms.argmax()} in episode {self.played}, layer "
                    f"{self.layer} has norm {norms.max():.6g}: scale all features to at most 1"
                )
            padded = np.zeros((len(phi), self.task.dimension))
            padded[:, : phi.shape[1]] = phi
            rows[key] = len(self._states[self.layer])
            self._states[self.layer].append((padded, mask))
        return rows[key]

    def _batch(self) -> Batch:
        size = max(map(len, self._states))
        states = [
            state for layer in self._states for state in layer + layer[:1] * (size - len(layer))
        ]
        values, available = (np.array(part) for part in zip(*states, strict=True))
        shape = self.task.horizon, size, self.task.actions
        table = Features.of(values.reshape(*shape, -1), available.reshape(shape))
        return Batch(table, self._steps[0], self._steps[1], self._losses)


def _loss(given: float) -> float:
    try:
        loss = float(given)
    except (TypeError, ValueError):
        loss = float("nan")
    if not -checks.TOLERANCE <= loss <= 1 + checks.TOLERANCE:
        raise InputError(f"the loss is {given}: give one number in [0, 1]")
    return loss
