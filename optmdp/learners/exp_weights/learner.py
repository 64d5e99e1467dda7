"""Algorithm 2, exponential weights over policies whose mean features are learnt on the way."""

import math
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import ANY_FEEDBACK, Play, Plays, Task
from optmdp.learners.exp_weights.batches import BatchLength, Block
from optmdp.learners.exp_weights.class_learner import MAX_POLICIES, ClassLearner
from optmdp.learners.exp_weights.estimates import Draw, Estimates
from optmdp.learners.exp_weights.linear_bandit import SUPPORT, Arms, Weights
from optmdp.learners.exp_weights.occupancy import ClassEstimate, estimate_class
from optmdp.learners.exp_weights.policy_class import LinearClass
from optmdp.learners.exp_weights.responses import Responses
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import Constants, by_rule
from optmdp.learners.units.basis import Change
from optmdp.linalg.distributions import draw
from optmdp.mdp import Mixture
from optmdp.models.estom import TestFunctions, paper_radius
from optmdp.specs import NAMES_A_FILE, Ranges


class Round(NamedTuple):
    """What `Task.observer` is shown before each play. `history` goes on changing."""

    constants: "ExpWeights"
    history: History
    estimate: ClassEstimate
    design: Floats  # J
    played: Floats  # q'


class ExpWeights(ClassLearner):
    """Algorithm 2: a linear bandit whose arms are the policies' estimated mean features."""

    name: ClassVar[str] = "exp-weights"
    models: ClassVar[tuple[str, ...]] = (*ClassLearner.models, "best-policy")
    learns_from: ClassVar[tuple[str, ...]] = ANY_FEEDBACK
    ranges: ClassVar[Ranges] = dict.fromkeys(["eta", "gamma", "bonus"], ("0.1x", "10x"))

    policies: Annotated[Any, NAMES_A_FILE] = 256
    gamma: float = by_rule(ge=1e-9, le=1)
    bonus: float = by_rule(ge=0)
    optimism: float = by_rule(ge=0)
    radius: float = by_rule(ge=0)
    zeta: float = by_rule(ge=0)
    functions: int = by_rule(ge=1, le=1024)  # sampled from each of F1 and F2
    growth: float = by_rule(ge=1)  # EstOM runs when the data has grown by this factor
    batch: int = by_rule(ge=1)  # episodes drawn from one distribution; by the rule, at most
    baseline: bool = by_rule()  # subtract the recent mean from each episode's loss
    support: int = by_rule(ge=1)  # the most arms in a design that is solved exactly
    budget: float = by_rule(ge=0)  # the most episodes of initial exploration
    grow: bool = by_rule()  # add the best responses to the estimated losses

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        gamma = min(d**2 * math.sqrt(H / K), 0.5)
        return Constants(
            eta=gamma / (2 * d * H),
            gamma=gamma,
            bonus=10 * d**1.25 * H * math.sqrt(math.log(18 * d**1.5 * K**4)),
            optimism=1.0,
            radius=paper_radius(d, K, delta=K**-3.0),
            zeta=d / K,
            functions=16,
            growth=1.0,
            batch=1,
            baseline=False,
            support=MAX_POLICIES,
            budget=0.0,
            grow=False,
        )

    def practical_rule(self, task: Task) -> Constants:
        policies = len(task.policy_class or ())
        d, H, K = task.dimension, task.horizon, task.episodes
        layers = 1 if _pools(task) and self.pool is not False else H
        rank, complexity = min(d * layers, policies), math.log(policies + 1)
        gamma = min(math.sqrt(rank * complexity / K) / 4, 0.5)
        grow = isinstance(self.policies, int) and self.grow is not False
        batch = math.ceil(math.sqrt(K) / 2)
        # The terms that grow with eta are a variance and a batch's lag of about that size (see
        # `BatchLength`). A delay lengthens the lag.
        dearer = 1 + task.longest_delay / (2 * batch)
        return Constants(
            eta=5 * math.sqrt(complexity / (rank * K * dearer)),
            gamma=gamma,
            bonus=0.5,
            optimism=0.02,
            radius=paper_radius(d, K),
            zeta=0.0,
            functions=1,
            growth=1.5,
            batch=batch,
            baseline=True,
            support=SUPPORT,
            budget=gamma * K if grow and H > 1 else 0.0,
            grow=grow,
        )

    def learn(self, task: Task) -> Plays:
        policies, c = self.policy_class(task), self.settle(task)
        history, pool = History(task, self.memory), _pools(task)
        if not isinstance(self.policies, int) and self.grow:
            self.refuse_idle("grow", "to a class of your own, which stays as given")
        needed = float(task.dimension) ** 7 * task.horizon**5
        if self.preset == "paper" and task.episodes < needed:
            task.notes.append(f"Theorem 7's bound exceeds the trivial HK until K = {needed:.1e}")
        sizes = task.dimension, history.states.width, c.functions
        functions = TestFunctions.sample(*sizes, task.rng, whitened=c.scale)
        size, lengths, block = c.step_size(task), BatchLength(task), Block(task)
        weights, settled = Weights(len(policies), size), self.settled(task)
        responses = Responses(task, history, pool, spanners=len(policies))
        estimates = Estimates(task, c.baseline)
        design, adapts = np.zeros(0), c.adapt and not self.batch

        yield from responses.explore(c.budget)
        while True:  # a round: one estimate of the arms
            best = []
            if c.grow and history.episodes and isinstance(policies, LinearClass):
                best = policies.grow(responses.thetas(c.bonus), history.states)
            estimate = estimate_class(task, policies, history, functions, c.radius, c.zeta)
            if best:
                weights.admit(best, responses.totals(estimate, c.bonus), c.eta)
            points = estimate.features.sum(axis=1) if pool else estimate.points
            start = np.pad(design, (0, len(policies) - len(design))) if len(design) else None
            arms = Arms(points, task.solvers, start, c.baseline, c.support)
            design, due = arms.design, max(c.growth * history.episodes, history.episodes + 1)
            features = task.basis.keep(estimate.features, Change.sum)

            while history.episodes < due:  # a batch: one distribution on the arms
                c = next(settled)
                played = weights.mixed_with(design, c.gamma)
                if task.observer:
                    task.observer(Round(c, history, estimate, design, played))
                penalty = math.log(len(policies) + 1) / c.eta  # the regret bound's first term
                longest = min(c.batch, task.largest_batch)
                count = min(longest, lengths.length(penalty)) if adapts else longest
                choices = draw(played[None], task.rng.random(count))
                batch = yield Play(Mixture(policies, choices), count)

                drawn = Draw(arms, played, choices[: len(batch)])
                for costs, leverages, known in estimates.after(drawn, batch, features.value):
                    bonuses = c.bonus * estimate.widths + c.optimism * c.eta * leverages
                    bonuses *= known * task.scale.spread
                    lengths.record(weights.q, size.rate(c.eta), costs - bonuses / 2, known)
                    weights.charge(costs[0] + costs[1], bonuses, c.eta)

                if episodes := block.add(batch, least=longest / 2):
                    history.add(episodes)
                    if c.grow:
                        responses.add(episodes)
                        if responses.shortfall(features.value) > penalty:
                            break
            del estimate, features, points, arms, drawn  # a large class has no room for two


def _pools(task: Task) -> bool:
    """Whether all layers have one loss vector on the same features, so an arm can be their sum."""
    return task.shared_losses and task.shared_transitions
