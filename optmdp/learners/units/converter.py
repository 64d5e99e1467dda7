"""What stands between a problem and a learner, whatever units it asks for."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from optmdp.learners.base import Batch, Play, Plays, Task
from optmdp.learners.units.basis import Basis
from optmdp.mdp import Features, Mixture, Policy
from optmdp.mdp.limits import policies_kept
from optmdp.mdp.policies.mapped import MappedPolicies, MappedPolicy


class Converter:
    """Makes the learner's `task` of the `problem`, once. This one changes no units."""

    def __init__(self, problem: Task) -> None:
        self.problem, self.task = problem, replace(problem, loss_range=None)
        # One loss vector for all layers stays one only if they all have the same map.
        self._by_layer = problem.states is not None and not problem.shared_losses
        self._members: MappedPolicies | None = None

    def plays(self, learn: Callable[[Task], Plays]) -> Plays:
        """The plays of `learn`. They act on the problem's own features, and take its batches."""
        while True:
            with closing(learn(self.task)) as plays:
                play = next(plays)
                while (batch := self._inward((yield self._outward(play)))) is not None:
                    play = plays.send(batch)

    def policies(self, members: Sequence[Policy]) -> Sequence[Policy]:
        """Some of the learner's policies, acting on the problem's features."""
        known, change = self._members, self.task.basis.feature_map
        if change is None:
            return members
        if known is None or known.members is not members or known.change is not change:
            kept = policies_kept(self.problem.states)
            known = self._members = MappedPolicies(members, change, kept)
        return known

    def _inward(self, batch: Batch) -> Batch | None:
        """The batch in the learner's units, or None if the learner must start again."""
        return batch

    def _outward(self, play: Play) -> Play:
        (policy, episodes), change = play, self.task.basis.feature_map
        if isinstance(policy, Mixture):
            return Play(Mixture(self.policies(policy.members), policy.choices), episodes)
        if not isinstance(policy, Policy):  # the arena says what is wrong with it
            return play
        if self.task.states:  # its steps are solved now, in the learner's own time
            policy.table(self.task.states)
        return Play(MappedPolicy(policy, change) if change else policy, episodes)

    def _use(self, basis: Basis) -> None:
        """Tell the learner of the problem's features in this basis."""
        task, problem, change = self.task, self.problem, basis.feature_map
        task.basis, task.dimension = basis, change.dimension if change else problem.dimension
        task.states, task.sample = (t and self._image(t) for t in (problem.states, problem.sample))

    def _image(self, table: Features) -> Features:
        change = self.task.basis.feature_map
        return change(table) if change else table
