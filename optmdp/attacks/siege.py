"""The runs of an attack on one learner, at one K after another."""

from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np

from optmdp.adversaries import ADVERSARIES, AdversaryLike, make_adversary
from optmdp.attacks.distil import distil
from optmdp.attacks.level import Level
from optmdp.attacks.openings import phases, waves
from optmdp.attacks.outcome import Attack
from optmdp.attacks.palette import Palette, shares_its_loss
from optmdp.attacks.patterns import Pattern, Rhythm, Steps
from optmdp.attacks.search import Race
from optmdp.episodes import Result, run
from optmdp.episodes.feedback import Feedback
from optmdp.errors import InputError
from optmdp.learners import Learner
from optmdp.mdp import MDP

FEW_SEEDS = 8  # for the built-in adversary, where runs are slow
MAX_NUMBERS = 2**26  # in a loss sequence
LEAST_BUDGET, USUAL_BUDGET = 20, 2000
USUAL_WORK = 90_000  # of a search by default, in the time of one change of policy
OPENING, VARYING = 0.3, 0.8  # the shares of the budget at which those stages end
HEIRS = 3  # sequences that a search hands on to the next K
# The search is over oblivious losses, which `reacting`'s are not, and `corrupted` needs a budget.
_BUILT_IN = [name for name in ADVERSARIES if name not in ("reacting", "corrupted")]
_SEARCH_SEEDS = 2**32  # and on, far from the seeds that the result is measured on


class Siege:
    """Each call of `conduct` attacks at one K, and starts from what the last call found."""

    def __init__(
        self, mdp: MDP, learner: Learner, solver: str, feedback: Feedback, longest: int, seed: int
    ) -> None:
        learner.check_feedback(feedback.name)
        self._mdp, self._learner, self._solver, self._feedback = mdp, learner, solver, feedback
        self._rng, self._seeds = np.random.default_rng(seed), count(_SEARCH_SEEDS * (1 + seed))
        # Waves keep the layers alike where the MDP does. Phases need not, if memory allows.
        self._palette = self._layered = Palette(mdp, shares_its_loss(mdp), self._rng)
        size, horizon = self._palette.low.size, mdp.finest.horizon
        if longest > (most := MAX_NUMBERS // size):
            found = f"{longest:,} episodes of {mdp.name} are past the limit of {most:,}"
            raise InputError(f"{found}, as the sequence is kept in memory: attack fewer")
        if self._palette.shared and horizon > 1 and longest * horizon <= most:
            self._layered = Palette(mdp, False, self._rng)
        self._heirs: list[Pattern] = []  # the last search's winner, and the leaders of other lines
        self._rhythm = Rhythm(1, 0)  # the learner's, at the latest K

    def conduct(
        self, episodes: int, budget: int | None, seeds: int, progress: Callable[[float], object]
    ) -> Attack:
        self._episodes, self._progress, self._runs, self._planned = episodes, progress, 0, 10**9
        fixed = Steps.through(
            self._palette, [Level.of(self._palette.targets[0], 0, 1)], np.zeros(episodes), ""
        )
        ends = self._ends_of_plays(fixed)
        rhythm = Rhythm.of(ends)
        inherited, self._rhythm = list(self._stretched(rhythm)), rhythm
        plays = len(self._ends_of_plays(inherited[0]) if inherited else ends)
        numbers = episodes * (self._palette.low.size + self._layered.low.size) // 2
        work = 25 + plays + numbers // 20_000
        affordable = USUAL_WORK // work
        budget = budget or min(USUAL_BUDGET, max(LEAST_BUDGET, affordable))
        names = _BUILT_IN if self._mdp.finest.theta is not None else []
        contest = len(names) + (budget // 20 if names else 0)
        slow = affordable < 2 * LEAST_BUDGET
        rival_seeds = (FEW_SEEDS if slow else seeds) if names else 0
        self._planned = self._runs + contest + budget + seeds + rival_seeds

        built_ins = Race[str](lambda name: self._run(name, next(self._seeds)).regret)
        for name in names:
            built_ins.enter(name)
        built_in = built_ins.winner(contest) if names else None
        pattern = self._search(budget, inherited, built_in)

        losses = pattern.losses()
        results = [self._run(losses, seed) for seed in range(seeds)]
        rivals = [self._run(built_in, seed) for seed in range(rival_seeds)] if built_in else []
        return Attack.of(self._mdp, losses, str(pattern), budget, results, rivals)

    def _search(self, budget: int, inherited: list[Pattern], built_in: str | None) -> Pattern:
        rng, rhythm = self._rng, self._rhythm
        race = Race[Pattern](lambda p: self._run(p.losses(), next(self._seeds)).regret)
        for pattern in inherited:
            race.enter(pattern)
        if built_in and self._palette.has_own:
            race.enter(self._as_pattern(built_in))
        for pattern, runs in self._distilled(budget):
            race.runs += runs
            race.enter(pattern)
        some_waves = waves(self._palette, self._episodes, rhythm, rng)
        while race.runs < max(OPENING * budget, 0.75 * LEAST_BUDGET):
            race.enter(next(some_waves))
            palette = self._layered if rng.random() < 0.75 else self._palette
            race.enter(phases(palette, self._episodes, rng))
        race.climb(lambda pattern: pattern.varied(rng, rhythm), rng, VARYING * budget)
        winner = race.winner(budget)
        self._heirs = list(dict.fromkeys([winner, *race.leaders()]))[:HEIRS]
        return winner

    def _stretched(self, rhythm: Rhythm) -> Iterator[Pattern]:
        """The heirs at this K, with times that grow like K, its root, or the learner's epochs."""
        for heir in self._heirs:
            for power in 1, 0.5:
                yield heir.stretched(self._episodes, (self._episodes / heir.episodes) ** power, 0)
            factor = rhythm.epoch / self._rhythm.epoch
            yield heir.stretched(self._episodes, factor, rhythm.start - factor * self._rhythm.start)

    def _distilled(self, budget: int) -> Iterator[tuple[Pattern, int]]:
        """Against the uniform policy, and then against mixtures that lean to one target policy."""
        palette, copies = self._palette, min(12, 1 + budget // 80)
        leaning = [(palette.uniform + mean) / 2 for mean in palette.means[: budget // 60]]
        for reference in [palette.uniform, *leaning]:
            seeds = list(islice(self._seeds, copies))
            setting = self._mdp, self._learner, self._solver, self._episodes
            yield distil(*setting, seeds, palette, reference, self._feedback), copies
            self._runs += copies

    def _as_pattern(self, name: str) -> Pattern:
        """A built-in adversary is a blend of two losses, from which the search may start too."""
        finest, palette = self._mdp.finest, self._palette
        sequence = make_adversary(name).losses(self._mdp, self._episodes, self._rng)
        ends = sequence.features(finest, finest.features).values
        corners = palette.between(*(palette.fitted(ends[..., end].copy()) for end in (1, 0)))
        levels = [Level.of(corners, 1, 0), Level.of(corners, 0, 1)]
        shares = np.concatenate([block[:, 0, 1] for block in sequence.blocks])
        return Steps.through(palette, levels, shares, f"after {name}")

    def _ends_of_plays(self, pattern: Pattern) -> list[int]:
        """The episodes at which the learner changes its policy, in one run."""
        ends: list[int] = []
        self._run(pattern.losses(), next(self._seeds), ends.append)
        return ends

    def _run(
        self, adversary: AdversaryLike, seed: int, played: Callable[[int], object] | None = None
    ) -> Result:
        setting = self._mdp, adversary, self._learner, self._solver, self._episodes
        result = run(*setting, seed, played, self._feedback)
        self._runs += 1
        self._progress(min(0.99, self._runs / self._planned))
        return result
