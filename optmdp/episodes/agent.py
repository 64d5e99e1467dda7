"""A learner in the user's own loop: `act`, then `observe`, step after step."""

from bisect import bisect_right

import numpy as np
from numpy.typing import ArrayLike

from optmdp import defaults
from optmdp.arrays import Bools, Floats, Ints
from optmdp.episodes.arena import policies_of
from optmdp.episodes.driver import ask, start
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.learners import Batch, Learner, Task, make_learner
from optmdp.mdp import Features, Policy, checks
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
        self._plays = start(self.learner, self.task)
        self._record = self._next_play(None)

    @property
    def policy(self) -> Policy:
        """The policy of the present episode, or of the last. It takes `task.dimension` features."""
        record = self._record
        return record.policies[int(record.choices[min(record.episode, len(record.choices) - 1)])]

    def act(self, features: ArrayLike, available: ArrayLike | None = None) -> int:
        """Choose an action, given this state's features (A, d) and which actions it has, (A,)."""
        if self._acted:
            raise InputError("act was called twice: call observe(loss) after each action")
        if self.played == self.task.episodes:
            raise InputError(f"all {self.played:,} episodes are played: give the agent more")
        record, phi = self._record, checks.shaped("features", features, self._shape)
        mask = None if available is None else checks.shaped("available", available, phi.shape[:1])
        row = record.row(self.layer, phi, mask)
        cumulative = record.distribution(self.layer, row)
        action = bisect_right(cumulative, self._rng.random() * cumulative[-1])
        record.states[self.layer, record.episode] = row
        record.actions[self.layer, record.episode] = action
        self._acted = True
        return action

    def observe(self, loss: float, done: bool = False) -> None:
        """Report the last action's loss, in [0, 1], and whether the episode ended with it."""
        if not self._acted:
            raise InputError("observe was called before act: call act(features) first")
        record, loss, steps = self._record, _loss(loss), self.layer + 1
        if done and steps < self.task.horizon:
            if self._terminal_loss is None:
                found = f"an episode ended after {steps} of {self.task.horizon} steps"
                raise InputError(f"{found}: give the agent terminal_loss, the loss of a step left")
            record.losses[steps:, record.episode] = self._terminal_loss
        record.losses[self.layer, record.episode] = loss
        self._acted, self.layer = False, steps
        if done or steps == self.task.horizon:
            self.total_loss += float(record.losses[:, record.episode].sum())
            self.layer, self.played = 0, self.played + 1
            record.episode += 1
            if record.episode == len(record.choices) and self.played < self.task.episodes:
                self._record = self._next_play(record.batch())

    def _next_play(self, batch: Batch | None) -> "_Record":
        play = ask(self._plays, batch)
        assert play is not None
        return _Record(self.task, *policies_of(play, self.task.episodes - self.played))


class _Record:
    """The episodes of one play. A state met again is not checked, stored or solved for again."""

    def __init__(self, task: Task, policies: list[Policy], choices: Ints) -> None:
        self.policies, self.choices, self.episode = policies, choices, 0
        self.states, self.actions = np.zeros((2, task.horizon, len(choices)), np.int64)
        self.losses = np.zeros((task.horizon, len(choices)))
        self._distributions: dict[tuple[int, int, int], list[float]] = {}
        self._rows: list[dict[bytes, int]] = [{} for _ in range(task.horizon)]
        # Row 0 of each layer is the absorbing state, where the steps that never happen are left.
        absorbing = np.zeros((task.actions, task.dimension))
        absorbing[0, -1] = 1
        self._absorbing: tuple[Floats, Bools] = absorbing, np.arange(task.actions) == 0
        self._table = [[self._absorbing] for _ in range(task.horizon)]

    def row(self, layer: int, phi: Floats, available: Floats | None) -> int:
        rows, key = self._rows[layer], phi.tobytes()
        key += b"" if available is None else available.tobytes()
        if key not in rows:
            mask = np.ones(len(phi), bool) if available is None else available > 0
            if not mask.any():
                raise InputError("no action is available: give the state at least one")
            if (norms := np.sqrt(np.vecdot(phi, phi)) * mask).max() > 1 + checks.TOLERANCE:
                found = f"the feature of action {norms.argmax()} has norm {norms.max():.6g}"
                raise InputError(f"{found}: divide all features by the largest norm they can have")
            padded = np.zeros_like(self._absorbing[0])
            padded[:, : phi.shape[1]] = phi
            rows[key] = len(self._table[layer])
            self._table[layer].append((padded, mask))
        return rows[key]

    def distribution(self, layer: int, row: int) -> list[float]:
        """The cumulative probabilities of the state's actions, in the present episode."""
        choice = int(self.choices[self.episode])
        if (key := (choice, layer, row)) not in self._distributions:
            phi, mask = self._table[layer][row]
            state = Features.of(phi[None, None], mask[None, None])
            probabilities = self.policies[choice].probabilities(state, slice(layer, layer + 1))
            self._distributions[key] = probabilities.cumsum().tolist()
        return self._distributions[key]

    def batch(self) -> Batch:
        size = max(map(len, self._table))
        layers = [layer + [self._absorbing] * (size - len(layer)) for layer in self._table]
        values, masks = (
            np.array([[s[part] for s in layer] for layer in layers]) for part in (0, 1)
        )
        return Batch(Features.of(values, masks), self.states, self.actions, self.losses)


def _loss(given: float) -> float:
    try:
        loss = float(given)
    except (TypeError, ValueError):
        loss = float("nan")
    if not -checks.TOLERANCE <= loss <= 1 + checks.TOLERANCE:
        raise InputError(f"the loss is {given}: give one number in [0, 1]")
    return loss
