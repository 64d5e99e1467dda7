"""Line 3 of Algorithm 3: which exploration runs, and what the user is told of it."""

import math

from optmdp.learners.base import Plays, Task
from optmdp.learners.logdet_ftrl.options import LogdetOptions
from optmdp.learners.optimism import exploration
from optmdp.learners.parts.history import History

# The options that each kind of exploration does not read.
_IDLE = {
    "pooled": ["minimiser"],
    "covertraj": [],
    "full": ["budget"],
    "none": ["minimiser", "budget", "eps_cov"],
}


def explore(task: Task, history: History, given: LogdetOptions) -> Plays:
    """Algorithm 5, with notes on where it leaves the theorem."""
    c = given.settle(task)
    if given.preset == "paper":
        _note_precondition(task)
    for option in _IDLE[c.exploration]:
        given.refuse_idle(option, f"with exploration={c.exploration}")
    before = history.episodes
    task.parameters["exploration_episodes"] = task.episodes  # if the run ends before it does
    if c.exploration == "pooled":
        yield from exploration.cover_pooled(task, history, c.rho, c.eps_cov, before + c.budget)
    elif c.exploration != "none":
        budget = None if c.exploration == "full" else c.budget
        schedule = exploration.cover_schedule(task, c.rho, c.eps_cov, budget)
        if budget is not None:
            task.notes.append(
                f"CoverTraj runs a short schedule, capped at {budget:,.0f} episodes: "
                "exploration=full runs the theorem's, which outlasts any K that can be run"
            )
        minimiser = exploration.find_minimiser(c.minimiser)
        yield from exploration.cover_layers(task, history, c.rho, schedule, minimiser)
    task.parameters["exploration_episodes"] = history.episodes - before
    known = exploration.KnownStates(task, history.inverse, c.rho)(history.states)
    if task.horizon > 1 and not known[1:].any():
        task.notes.append(
            "exploration left the known set empty, so the bonus is not carried back to "
            "earlier layers: raise rho or budget"
        )


def _note_precondition(task: Task) -> None:
    d, H, K = task.dimension, task.horizon, task.episodes
    if math.sqrt(K) < 16200 * d**1.5 * H * math.log(d * K**4):
        task.notes.append(
            "K is below Theorem 8's precondition, sqrt(K) >= 16200 d^1.5 H log(d K^4): "
            "the paper's constants keep the policy close to uniform here"
        )
