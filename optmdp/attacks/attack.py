"""`optmdp.attack`."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

from optmdp import defaults
from optmdp.adversaries import ADVERSARIES, AdversaryLike, make_adversary
from optmdp.arrays import Floats
from optmdp.attacks.distil import distil
from optmdp.attacks.outcome import Attack
from optmdp.attacks.palette import Palette
from optmdp.attacks.patterns import Pattern, Rhythm, Steps, openings
from optmdp.attacks.search import Race
from optmdp.episodes import Result, run
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.experiments.plan.plug_ins import homes_of, importing
from optmdp.learners import Learner, make_learner
from optmdp.mdp import MDP, make_mdp
from optmdp.mdp.sampled import as_played
from optmdp.specs import whole_number

FRESH_SEEDS = 32
FEW_SEEDS = 8  # for the built-in adversary, where runs are slow
MAX_NUMBERS = 2**26  # in a loss sequence
LEAST_BUDGET, USUAL_BUDGET, MAX_BUDGET = 20, 2000, 10**5
USUAL_WORK = 90_000  # of a search by default, in the time of one change of policy
OPENING, VARYING = 0.25, 0.8  # the shares of the budget at which those stages end
_SEARCH_SEEDS = 2**32  # and on, far from the seeds that the result is measured on


def attack(
    mdp: str | Path | MDP = defaults.ATTACK_MDP,
    learner: str | Learner = defaults.LEARNER,
    episodes: float | str = defaults.ATTACK_EPISODES,
    *,
    solver: str = "auto",
    budget: int | None = None,
    seeds: int = FRESH_SEEDS,
    seed: int = 0,
    progress: Callable[[float], object] = lambda _: None,
) -> Attack:
    """Search for the oblivious loss sequence that gives `learner` the most regret on `mdp`.

    Args:
        budget: The runs that the search may take. By default from 20 to 2,000: the fewer, the
            larger the problem and the more often the learner changes its policy.
        seeds: The result is measured on the seeds 0 to `seeds` - 1, which the search never sees.
        seed: Decides the search.
        progress: Is called with the share of the runs done so far.
    """
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    seeds = whole_number("seeds", seeds, FRESH_SEEDS, 10**4)
    seed = whole_number("seed", seed, 0, 2**30)
    if budget is not None:
        budget = whole_number("budget", budget, LEAST_BUDGET, MAX_BUDGET)
    specs = [(spec, Path()) for spec in (mdp, learner, solver) if isinstance(spec, str)]
    with importing(homes_of(specs)):
        victim, played = make_learner(learner), as_played(make_mdp(mdp))
        return _Siege(played, victim, solver, episodes, seed, progress).conduct(budget, seeds)


class _Siege:
    """All the runs of one attack."""

    def __init__(
        self,
        mdp: MDP,
        learner: Learner,
        solver: str,
        episodes: int,
        seed: int,
        progress: Callable[[float], object],
    ) -> None:
        self._mdp, self._learner, self._solver, self._episodes = mdp, learner, solver, episodes
        self._rng, self._seeds = np.random.default_rng(seed), count(_SEARCH_SEEDS * (1 + seed))
        self._progress, self._runs, self._planned = progress, 0, 10**9
        self._palette = Palette(mdp, self._rng)
        if episodes > (most := MAX_NUMBERS // self._palette.low.size):
            found = f"{episodes:,} episodes of {mdp.name} are past the limit of {most:,}"
            raise InputError(f"{found}, as the sequence is kept in memory: attack fewer")

    def conduct(self, budget: int | None, seeds: int) -> Attack:
        rhythm, plays = self._rhythm()
        work = 25 + plays + self._episodes * self._palette.low.size // 20_000
        budget = budget or min(USUAL_BUDGET, max(LEAST_BUDGET, USUAL_WORK // work))
        names = list(ADVERSARIES) if self._mdp.finest.theta is not None else []
        contest = len(names) + (budget // 20 if names else 0)
        slow = 2 * work * LEAST_BUDGET > USUAL_WORK
        rival_seeds = (FEW_SEEDS if slow else seeds) if names else 0
        self._planned = 1 + contest + budget + seeds + rival_seeds

        built_ins = Race[str](lambda name: self._run(name, next(self._seeds)).regret)
        for name in names:
            built_ins.enter(name)
        built_in = built_ins.winner(contest) if names else None
        pattern = self._search(budget, rhythm, built_in)

        losses = self._losses(pattern)
        results = [self._run(losses, seed) for seed in range(seeds)]
        rivals = [self._run(built_in, seed) for seed in range(rival_seeds)] if built_in else []
        return Attack.of(self._mdp, losses, str(pattern), budget, results, rivals)

    def _search(self, budget: int, rhythm: Rhythm, built_in: str | None) -> Pattern:
        palette, rng = self._palette, self._rng
        race = Race[Pattern](lambda p: self._run(self._losses(p), next(self._seeds)).regret)
        if built_in and palette.own:
            race.enter(self._as_pattern(built_in))
        for pattern, runs in self._distilled(budget):
            race.runs += runs
            race.enter(pattern)
        guesses = openings(palette, self._episodes, rhythm, rng)
        while race.runs < max(OPENING * budget, 0.75 * LEAST_BUDGET):
            race.enter(next(guesses))
        race.climb(lambda pattern: pattern.varied(rng, rhythm, palette), rng, VARYING * budget)
        return race.winner(budget)

    def _distilled(self, budget: int) -> Iterator[tuple[Pattern, int]]:
        """Against the uniform policy, and then against mixtures that lean to one target policy."""
        palette, copies = self._palette, min(12, 1 + budget // 80)
        leaning = [(palette.uniform + mean) / 2 for mean in palette.means[: budget // 60]]
        for reference in [palette.uniform, *leaning]:
            seeds = list(islice(self._seeds, copies))
            setting = self._mdp, self._learner, self._solver, self._episodes
            yield distil(*setting, seeds, palette, reference), copies
            self._runs += copies

    def _rhythm(self) -> tuple[Rhythm, int]:
        """The learner's usual play, from one run on a fixed loss, and how many plays that took."""
        ends: list[int] = []
        fixed = Steps(np.array(self._palette.favouring[:1]), self._episodes, *np.zeros((2, 1)))
        self._run(self._losses(fixed), next(self._seeds), ends.append)
        lengths = np.diff(ends, prepend=0).tolist()
        epoch, times = Counter(lengths).most_common(1)[0]
        if times * epoch < self._episodes / 4:  # it keeps no beat
            return Rhythm(int(np.median(np.repeat(lengths, lengths))), 0), len(ends)
        return Rhythm(epoch, ends[len(ends) - 1 - lengths[::-1].index(epoch)] % epoch), len(ends)

    def _as_pattern(self, name: str) -> Pattern:
        """A built-in adversary is a blend of two losses, from which the search may start too."""
        finest = self._mdp.finest
        sequence = make_adversary(name).losses(self._mdp, self._episodes, self._rng)
        ends = sequence.features(finest, finest.features).values
        levels = np.array([self._palette.fitted(ends[..., end].copy()) for end in (0, 1)])
        shares = np.concatenate([block[:, 0, 1] for block in sequence.blocks])
        return Steps.through(levels, shares, f"after {name}")

    def _losses(self, pattern: Pattern) -> Floats:
        vectors = pattern.vectors()
        return vectors[:, 0] if self._palette.shared else vectors

    def _run(
        self, adversary: AdversaryLike, seed: int, played: Callable[[int], object] | None = None
    ) -> Result:
        result = run(
            self._mdp, adversary, self._learner, self._solver, self._episodes, seed, played
        )
        self._runs += 1
        self._progress(min(0.99, self._runs / self._planned))
        return result
