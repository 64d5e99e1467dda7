"""The episode loop."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from optmdp import defaults
from optmdp.adversaries import AdversaryLike, default_episodes, make_adversary
from optmdp.episodes.arena import Arena
from optmdp.episodes.blas_threads import one_blas_thread
from optmdp.episodes.driver import check_fit, drive, start
from optmdp.episodes.feedback import Feedback, make_feedback
from optmdp.episodes.result import Curve, Result
from optmdp.learners import Learner, make_learner
from optmdp.mdp import MDP, make_mdp
from optmdp.mdp.policies.saved import final_policy
from optmdp.mdp.sampled import Sampled, as_played
from optmdp.solvers import Backend, Solvers
from optmdp.specs import whole_number

MAX_EPISODES = 10**10
LARGE_CLASS_GAP = 0.1  # of the uniform policy's regret
STANDARD_ERRORS = 3  # in the stated error of a sampled dynamic regret

# The MDP of the run in progress. A recorder reads it, to keep the truth beside an estimate's data.
PLAYED: ContextVar[MDP | None] = ContextVar("played", default=None)


def run(
    mdp: str | Path | MDP = defaults.MDP,
    adversary: AdversaryLike = defaults.ADVERSARY,
    learner: str | Learner = defaults.LEARNER,
    solver: str | Backend | Solvers = "auto",
    episodes: float | None = None,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
    feedback: str | Feedback = "bandit",
) -> Result:
    """Play `learner` on `mdp` against `adversary`, and measure its exact regret.

    Each is a spec or an object. `episodes` is by default 100,000, or all of a shorter loss file.
    `progress` is called with the number of episodes played so far. `feedback` says how much of the
    losses the learner is shown: "bandit", "total", "delayed:by=D" or "full".
    """
    adversary, learner = make_adversary(adversary), make_learner(learner)
    feedback = make_feedback(feedback)
    learner.check_feedback(feedback.name)
    episodes = default_episodes(adversary) if episodes is None else episodes
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seed = whole_number("seed", seed, 0, 2**63)
    solvers = solver if isinstance(solver, Solvers) else Solvers(solver, learner.models)
    with one_blas_thread():
        mdp = as_played(make_mdp(mdp))
        check_fit(learner, mdp)
        started = perf_counter()
        arena = Arena(mdp, adversary, episodes, seed, feedback)
        plays, task, _ = learning = start(learner, arena.task(solvers))
        context = copy_context()
        context.run(PLAYED.set, mdp)
        last = context.run(drive, plays, arena, progress)
        policies = learning.policy_class
        class_gap = arena.ledgers[0].class_gap(policies) if policies else None

    result = Result(
        mdp=mdp.name,
        adversary=str(adversary),
        learner=str(learner),
        solver=str(solvers),
        feedback=str(feedback),
        episodes=episodes,
        seed=seed,
        seconds=perf_counter() - started,
        class_gap=class_gap,
        parameters=task.parameters,
        solved=solvers.usage(),
        phases=dict(arena.seconds),
        notes=[*mdp.finest.notes, *arena.dealer.sequence.notes, *task.notes, *solvers.notes()],
        policy=last and final_policy(last.policy, mdp),
        **_measured(arena),
    )
    result.notes.extend(_cautions(result, arena))
    return result


def _measured(arena: Arena) -> dict[str, Any]:
    """The fields of a result that come from the ledgers."""
    (ledger, *coarser), rewards = arena.ledgers, arena.dealer.sequence.rewards
    names = "regret", "uniform_regret", "dynamic_regret", "uniform_dynamic_regret"
    curves = {name: np.array(getattr(ledger, name)) for name in names}

    def disagreement(name: str) -> float | None:
        gaps = [abs(getattr(other, name)[-1] - getattr(ledger, name)[-1]) for other in coarser]
        return max(gaps, default=None)

    def value(total_loss: float) -> float:
        loss = total_loss / arena.episodes
        return rewards.total_reward(loss, arena.mdp.finest.horizon) if rewards else loss

    dynamic_error = disagreement("dynamic_regret")
    if ledger.dynamic.estimated:
        dynamic_error = (dynamic_error or 0.0) + STANDARD_ERRORS * ledger.dynamic.variance**0.5
    return {name: float(curve[-1]) for name, curve in curves.items()} | {
        "curve": Curve(arena.checkpoints, **curves),
        "regret_error": disagreement("regret"),
        "dynamic_regret_error": dynamic_error,
        "value": value(ledger.loss),
        "best_value": value(ledger.best_loss),
        "uniform_value": value(ledger.uniform_loss),
    }


def _cautions(result: Result, arena: Arena) -> Iterator[str]:
    """What a reader of the numbers could otherwise miss."""
    if not result.uniform_dynamic_regret:
        yield "the uniform policy is optimal here: check the start state, horizon and losses"
    elif np.isnan(result.ratio):
        yield "the losses cancel, so the ratio would mean nothing: read regret or dynamic regret"
    elif (share := (result.class_gap or 0) / result.uniform_regret) > LARGE_CLASS_GAP:
        yield (
            f"the class gap is large: its best policy has {share:.2f} of the uniform policy's "
            "regret, so try more policies"
        )
    if arena.dealer.sequence.watch:
        yield (
            "the adversary reacts: regret is on the losses that this learner provoked, and the "
            "paper's theorems do not cover it"
        )
    if isinstance(arena.mdp, Sampled):
        yield "regret is measured on a sample of the states: exact=true uses them all"
