"""`optmdp.attack`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, overload

import numpy as np

from optmdp import defaults
from optmdp.attacks.growth import Growth
from optmdp.attacks.outcome import Attack
from optmdp.attacks.siege import FEW_SEEDS, LEAST_BUDGET, Siege
from optmdp.episodes.feedback import Feedback, make_feedback
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.experiments.plan.plug_ins import homes_of, importing
from optmdp.learners import Learner, make_learner
from optmdp.mdp import MDP, make_mdp
from optmdp.mdp.sampled import as_played
from optmdp.specs import whole_number

FRESH_SEEDS = 32
MAX_BUDGET = 10**5


@overload
def attack(
    mdp: str | Path | MDP = ...,
    learner: str | Learner = ...,
    episodes: float | str = ...,
    *,
    feedback: str | Feedback = ...,
    solver: str = ...,
    budget: int | None = ...,
    seeds: int = ...,
    seed: int = ...,
    progress: Callable[[float], object] = ...,
) -> Attack: ...


@overload
def attack(
    mdp: str | Path | MDP = ...,
    learner: str | Learner = ...,
    episodes: list[Any] | tuple[Any, ...] = ...,
    *,
    feedback: str | Feedback = ...,
    solver: str = ...,
    budget: int | None = ...,
    seeds: int = ...,
    seed: int = ...,
    progress: Callable[[float], object] = ...,
) -> Growth: ...


def attack(
    mdp: str | Path | MDP = defaults.ATTACK_MDP,
    learner: str | Learner = defaults.LEARNER,
    episodes: float | str | Iterable[float | str] = defaults.ATTACK_EPISODES,
    *,
    feedback: str | Feedback = "bandit",
    solver: str = "auto",
    budget: int | None = None,
    seeds: int = FRESH_SEEDS,
    seed: int = 0,
    progress: Callable[[float], object] = lambda _: None,
) -> Attack | Growth:
    """Search for the oblivious loss sequence that gives `learner` the most regret on `mdp`.

    Args:
        episodes: K, for which the result is an `Attack`. For a list of several it is a `Growth`,
            with an `Attack` for each from the least to the greatest.
        feedback: What the learner is shown of the losses, in the search and the measurement alike.
        budget: The runs that the search may take at each K. By default from 20 to 2,000: the
            fewer, the larger the problem and the more often the learner changes its policy.
        seeds: The result is measured on the seeds 0 to `seeds` - 1, which the search never sees.
        seed: Decides the search.
        progress: Is called with the share of the runs done so far.
    """
    several = np.iterable(episodes) and not isinstance(episodes, str)
    lengths = lengths_of(episodes if several else [episodes])
    seeds = whole_number("seeds", seeds, FEW_SEEDS, 10**4)
    seed = whole_number("seed", seed, 0, 2**30)
    if budget is not None:
        budget = whole_number("budget", budget, LEAST_BUDGET, MAX_BUDGET)
    specs = [(spec, Path()) for spec in (mdp, learner, solver) if isinstance(spec, str)]
    found = Growth()

    def advanced(share: float) -> None:
        progress((len(found) + share) / len(lengths))

    with importing(homes_of(specs)):
        victim, played = make_learner(learner), as_played(make_mdp(mdp))
        siege = Siege(played, victim, solver, make_feedback(feedback), lengths[-1], seed)
        for length in lengths:
            found.append(siege.conduct(length, budget, seeds, advanced))
    return found if several else found[0]


def lengths_of(episodes: Any) -> list[int]:
    """The distinct K of a list, in rising order."""
    lengths = sorted({whole_number("episodes", each, 1, MAX_EPISODES) for each in episodes})
    if not lengths:
        raise InputError("episodes is empty: give one K or more")
    return lengths
