"""The episode loop."""

from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

from optmdp import defaults
from optmdp.adversaries import AdversaryLike, make_adversary
from optmdp.episodes.arena import Arena
from optmdp.episodes.driver import drive, start
from optmdp.episodes.result import Curve, Result
from optmdp.learners import Learner, make_learner
from optmdp.mdp import MDP, make_mdp
from optmdp.mdp.sampled import Sampled, as_played
from optmdp.solvers import Backend, Solvers
from optmdp.specs import whole_number

MAX_EPISODES = 10**10
LARGE_CLASS_GAP = 0.1  # of the uniform policy's regret


def run(
    mdp: str | Path | MDP = defaults.MDP,
    adversary: AdversaryLike = defaults.ADVERSARY,
    learner: str | Learner = defaults.LEARNER,
    solver: str | Backend | Solvers = "auto",
    episodes: float = defaults.EPISODES,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Play `learner` on `mdp` against `adversary`, and measure its exact regret.

    Each is a spec or an object. `progress` is called with the number of episodes played so far.
    """
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seed = whole_number("seed", seed, 0, 2**63)
    adversary, learner = make_adversary(adversary), make_learner(learner)
    solvers = solver if isinstance(solver, Solvers) else Solvers(solver, learner.models)
    mdp = as_played(make_mdp(mdp))

    started = perf_counter()
    arena = Arena(mdp, adversary, episodes, seed)
    task = arena.task(solvers)
    drive(start(learner, task), arena, progress)

    ledger, *coarser = arena.ledgers
    regret = ledger.regret[-1]
    class_gap = None if task.policy_class is None else ledger.class_gap(task.policy_class)
    result = Result(
        mdp=mdp.name,
        adversary=str(adversary),
        learner=str(learner),
        solver=str(solvers),
        episodes=episodes,
        seed=seed,
        regret=regret,
        uniform_regret=ledger.uniform_regret[-1],
        seconds=perf_counter() - started,
        class_gap=class_gap,
        regret_error=max((abs(other.regret[-1] - regret) for other in coarser), default=None),
        parameters=task.parameters,
        solved=solvers.usage(),
        phases=dict(arena.seconds),
        notes=task.notes + solvers.notes(),
        curve=Curve(arena.checkpoints, np.array(ledger.regret), np.array(ledger.uniform_regret)),
    )
    result.notes.extend(_cautions(result, mdp))
    return result


def _cautions(result: Result, mdp: MDP) -> Iterator[str]:
    """What a reader of the numbers could otherwise miss."""
    if np.isnan(result.ratio):
        yield "the uniform policy is optimal here: check the start state, horizon and losses"
    elif (share := (result.class_gap or 0) / result.uniform_regret) > LARGE_CLASS_GAP:
        yield (
            f"the class gap is large: its best policy has {share:.2f} of the uniform policy's "
            "regret, so try more policies"
        )
    if isinstance(mdp, Sampled):
        yield "regret is measured on a sample of the states: exact=true uses them all"
