"""Realistic faults to plant in the library: a sign, a missing factor, a dropped term."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from optmdp.learners.exp_weights.linear_bandit import Arms
from optmdp.learners.logdet_ftrl import printed as algorithm_3
from optmdp.learners.optimism import exploration
from optmdp.learners.parts import epochs
from optmdp.learners.parts.history import History
from optmdp.lemmas import Instance, verify
from optmdp.lemmas.paper import bonuses, discretisation, estimates, geometry
from optmdp.lemmas.paper.barrier import Barrier
from optmdp.mdp import LinearMDP
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.models import LogdetStep
from optmdp.models.estom import Experience
from optmdp.models.estom.step import LayerProgram

COVERAGE = tuple(f"{number}:rho=0.9,eps_cov=0.25,episodes=100" for number in (13, 14, 15, 20))


class Fault(NamedTuple):
    owner: object
    name: str
    wrap: Callable  # is called in the place of the attribute, with that as its first argument
    lemmas: tuple  # which must all be violated
    trials: int = 2

    def verdicts(self, *lemmas):
        original = getattr(self.owner, self.name)
        with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
            patch.setattr(self.owner, self.name, lambda *a, **k: self.wrap(original, *a, **k))
            reports = verify(
                *(lemmas or self.lemmas), solver="native", trials=self.trials, search=0
            )
        return {report.lemma: report.verdict for report in reports}


def obme_answer(lemmas, matrix=1, vector=1):
    def wrap(obme, *arguments):
        bonus = obme(*arguments)
        return type(bonus)(matrix * bonus.matrix, vector * bonus.vector)

    return Fault(bonuses, "obme", wrap, lemmas)


def obme_input(lemmas, **changes):
    def wrap(obme, *arguments):
        names = "history", "sigma_inverse", "policy", "known", "beta", "alpha"
        return obme(
            *(changes.get(n, lambda x: x)(x) for n, x in zip(names, arguments, strict=True))
        )

    return Fault(bonuses, "obme", wrap, lemmas)


def dilation(lemmas, change):
    def wrap(backup, history, immediate, **options):
        if "carry" in options:
            options["carry"] = change(options["carry"])
        return backup(history, immediate, **options)

    return Fault(History, "backup", wrap, lemmas)


def estom_step(lemmas, visits=lambda x: x, values=lambda x: x, layer=lambda h: h):
    def wrap(init, step, experience, h, mass, f, *rest):
        init(step, experience, layer(h), visits(mass), np.ascontiguousarray(values(f)), *rest)

    return Fault(LayerProgram, "__init__", wrap, lemmas)


def times(owner, name, factor, lemmas, trials=2):
    return Fault(owner, name, lambda f, *a, **k: factor * f(*a, **k), lemmas, trials)


def step_costs(change):
    return Fault(LogdetPolicies, "apply", lambda f, o, s, costs: f(o, s, change(costs)), (45, 46))


def step_model(lemmas, features=lambda x: x, costs=lambda x: x):
    """In the model itself, so that its certificate agrees with the wrong answer."""

    def wrap(build, phi, c, *rest, **options):
        return build(features(np.asarray(phi)), costs(np.asarray(c)), *rest, **options)

    return Fault(LogdetStep, "from_costs", wrap, lemmas)


def ridge(module, lemmas, gram=1, trials=2):
    return Fault(module, "ridge_inverse", lambda f, g, r: f(gram * g, r), lemmas, trials)


def _even_occupancy(init, step, *arguments):
    """With test functions of 0, the optimum is the guess."""
    init(step, *arguments)
    step.guess = np.full_like(step.guess, 1 / step.guess.shape[-1])
    step.allowed, step.values, step.fits = step.guess > 0, 0 * step.values, 0 * step.fits


def estom_fits(factor):
    def wrap(init, step, *arguments):
        init(step, *arguments)
        step.fits = factor * step.fits

    return Fault(LayerProgram, "__init__", wrap, (6,))


def _any_action(visits):
    per_state = visits.reshape(len(visits), -1, 4 if visits.shape[1] == 80 else 3)
    return np.broadcast_to(per_state.mean(-1, keepdims=True), per_state.shape).reshape(visits.shape)


def _counts_as_ones(of, features, rows, counts=None, start=None):
    return of(features, rows, None, start)


def _flee(rewards, *arguments):
    return lambda *states: -rewards(*arguments)(*states)


def _negated_costs(estimate, *arguments):
    costs, leverages = estimate(*arguments)
    return -costs, leverages


OBME = {
    "w is 0": obme_answer((22, 23, 37), vector=0),
    "w is negated": obme_answer((22, 23, 37), vector=-1),
    "w is doubled": obme_answer((22, 37), vector=2),
    "the matrix is negated": obme_answer((37,), matrix=-1),
    "no dilation": dilation((22, 23), np.sign),
    "dilated twice": dilation((22,), np.square),
    "Z is ignored": obme_input((22,), known=np.ones_like),
    "Z is complemented": obme_input((22, 23), known=np.logical_not),
    "no beta term": obme_input((22, 23, 37), beta=np.zeros_like),
    "no alpha term": obme_input((22, 23), alpha=np.zeros_like),
    "Sigma is not inverted": obme_input((22,), sigma_inverse=np.linalg.inv),
    "the policy is uniform": obme_input((22,), policy=lambda p: np.full_like(p, 1 / p.shape[-1])),
}
ESTOM = {
    "the policy is ignored": estom_step((5, 6), visits=_any_action),
    "a tenth of the mass is lost": estom_step((5,), visits=lambda mass: 0.9 * mass),
    "the first layer's data is used throughout": estom_step((5, 6), layer=lambda h: 0),
    "f is negated": estom_step((5,), values=np.negative),
    "counts are ignored": Fault(Experience, "of", _counts_as_ones, (6,)),
    "the occupancy is uniform": Fault(LayerProgram, "__init__", _even_occupancy, (6,)),
    "the regression is negated": estom_fits(-1),
    "the regression is shrunk by a tenth": estom_fits(0.9),
    "(9) is halved": times(LayerProgram, "excess", 0.5, (9,)),
}
LOGDET_STEP = {
    "the costs are negated": step_costs(np.negative),
    "the costs are doubled": step_costs(lambda costs: 2 * costs),
    "the costs are dropped": step_costs(np.zeros_like),
    "the model negates its costs": step_model((45,), costs=np.negative),
    "the model halves its costs": step_model((45,), costs=lambda costs: costs / 2),
    "the model keeps one feature": step_model((45,), features=lambda phi: phi[..., :1]),
}
OTHERS = {
    "features are rounded too coarsely": Fault(
        discretisation, "discretise", lambda f, mdp, eps: f(mdp, 10 * eps), ("3.2:epsilon=0.01",)
    ),
    "Algorithm 2 follows the worst estimate": Fault(Arms, "estimate", _negated_costs, (7,), 1),
    "Q is halved": times(LinearMDP, "q_values", 0.5, (8,), 1),
    "Q is doubled": times(LinearMDP, "q_values", 2, (24,)),
    "exploration flees its goal": Fault(exploration, "Goal", _flee, COVERAGE),
    "backups lose a tenth": times(Instance, "expected_next", 0.9, (21,), 20),
    "leverages are a tenth too small": times(Barrier, "leverages", 0.9, (30,)),
    "the barrier's rank is one too large": Fault(
        Barrier, "__init__", lambda f, b, *a: f(b, *a) or setattr(b, "rank", b.rank + 1), (28,)
    ),
    "Sigma-hat is quartered": ridge(epochs, (31,), gram=0.25, trials=5),
    "Sigma-hat is a quarter of Sigma": ridge(geometry, (32,), gram=0.5, trials=50),
    "A and B are not symmetric": Fault(geometry, "_symmetric", lambda f, m: m, (33,), 5),
    "the divergence lacks its logdet": times(Barrier, "value", 0, (30, 34)),
    "Lambda is quartered": ridge(estimates, (44,), gram=0.25, trials=5),
    "FTRL is fed twice the estimate": times(algorithm_3, "estimate_q", 2, (45, 46)),
}
FAULTS = {"OBME": OBME, "EstOM": ESTOM, "the logdet step": LOGDET_STEP, "other parts": OTHERS}
