"""An MDP and an adversary, in which a learner's plays happen and are accounted for."""

from collections import defaultdict
from time import perf_counter

import numpy as np

from optmdp.adversaries import Adversary, Played
from optmdp.arrays import Floats, Ints
from optmdp.episodes.dynamic_regret import DynamicComparator
from optmdp.episodes.feedback import Feedback, make_feedback
from optmdp.episodes.losses import LossDealer, observe, with_noise
from optmdp.episodes.regret import Ledger, checkpoints
from optmdp.errors import InputError
from optmdp.learners import Batch, Play, Task
from optmdp.mdp import MDP, Mixture, Policy
from optmdp.solvers import Solvers


class Arena:
    """One seed is split among the adversary, transitions, noise, learner and feedback."""

    def __init__(
        self,
        mdp: MDP,
        adversary: Adversary,
        episodes: int,
        seed: int,
        feedback: str | Feedback = "bandit",
    ) -> None:
        *streams, for_feedback = np.random.default_rng(seed).spawn(5)
        for_adversary, self._for_transitions, self._for_noise, self._for_learner = streams
        self._feedback = make_feedback(feedback)
        self._feedback.check(adversary)
        self._channel = self._feedback.channel(mdp, episodes, for_feedback)
        self.mdp, self.episodes, self.played = mdp, episodes, 0
        self.dealer = LossDealer(mdp, adversary, episodes, for_adversary)
        self.checkpoints = checkpoints(episodes)
        self.ledgers = []
        for finite in mdp.quadratures():
            g = self.dealer.features(finite, finite.features)
            dynamic = DynamicComparator(
                finite, g, self.dealer.sequence.blend, self.checkpoints, seed
            )
            self.ledgers.append(Ledger(finite, g, dynamic))
        self.seconds: dict[str, float] = defaultdict(float)
        self._noisy, self._pending = adversary.noise, self.checkpoints.tolist()[::-1]
        self._waiting: Floats = np.empty((0, 0, 0))  # loss vectors dealt but not yet played

    def task(self, solvers: Solvers) -> Task:
        """What the learner may know."""
        finite = self.mdp.quadratures()[0]
        sizes = finite.dimension, finite.horizon, finite.actions, self.episodes
        return Task(
            *sizes,
            self.mdp.table,
            self._for_learner,
            solvers,
            shared_transitions=self.mdp.shared_transitions,
            shared_losses=self.dealer.sequence.shared,
            sample=finite.features if self.mdp.table is None else None,
            loss_range=(lambda: self.dealer.loss_range) if self._feedback.shows_range else None,
            feedback=self._feedback.name,
            longest_delay=self._feedback.longest_delay,
        )

    def play(self, play: Play) -> Batch:
        """Run the episodes that `play` asks for, or as many as are left."""
        started = perf_counter()
        policies, choices = policies_of(play, self.episodes - self.played)
        if self.mdp.table is not None:
            for policy in policies:
                policy.table(self.mdp.table)
        tabulated = perf_counter()
        paths = self.mdp.rollout(policies, choices, self._for_transitions)
        simulated = perf_counter()

        noise_range = self.dealer.loss_range if self._noisy else None  # it may read ahead
        g = self.dealer.features(self.mdp, paths.table)
        losses, done = np.empty(paths.states.shape), 0
        total = np.zeros((len(losses), g.dimension)) if self._feedback.shows_all else None
        while done < len(choices):
            vectors = self._vectors(min(len(choices) - done, self._pending[-1] - self.played))
            observe(g, paths, done, vectors, losses)
            if total is not None:
                total += vectors.sum(axis=0)
            for ledger in self.ledgers:
                ledger.charge(policies, choices[done:], vectors)
            if watch := self.dealer.sequence.watch:
                these = np.arange(done, done + len(vectors))
                steps = paths.states[:, these], paths.actions[:, these]
                watch(Played(policies, choices[these], paths.table, *steps))
            done, self.played = done + len(vectors), self.played + len(vectors)
            if self.played == self._pending[-1]:
                self._pending.pop()
                for ledger in self.ledgers:
                    ledger.checkpoint()
        if noise_range:
            losses = with_noise(losses, noise_range, self._for_noise)

        self.seconds["tabulation"] += tabulated - started
        self.seconds["simulation"] += simulated - tabulated
        self.seconds["regret"] += perf_counter() - simulated
        means = None if total is None else self.dealer.listed.dot(total / done)
        return self._channel(Batch(*paths, losses), means)

    def _vectors(self, most: int) -> Floats:
        """theta for the next episodes: at least one, and at most `most`."""
        if not len(self._waiting):
            self._waiting = self.dealer.deal()
            for ledger in self.ledgers:
                ledger.dynamic.meet(self._waiting)
        vectors, self._waiting = self._waiting[:most], self._waiting[most:]
        return vectors


def policies_of(play: Play, left: int) -> tuple[list[Policy], Ints]:
    """The distinct policies of a play, and which of them each episode follows."""
    if not isinstance(play, Play) or not isinstance(play.episodes, int | np.integer):
        raise InputError("a learner must yield Play(policy, episodes), with a whole number")
    policy, episodes = play
    if episodes < 1:
        raise InputError(f"the learner asked for {episodes} episodes: ask for at least 1")
    if isinstance(policy, Policy):
        return [policy], np.zeros(min(episodes, left), np.int64)
    if not isinstance(policy, Mixture):
        raise InputError("a learner must play a Policy: wrap a function with Policy.of")
    if len(policy.choices) != episodes:
        raise InputError(f"a Mixture played for {episodes} episodes needs as many choices")
    policies, choices = policy.distinct()
    return policies, choices[:left]
