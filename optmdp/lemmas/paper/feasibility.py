"""Lemmas 5, 6 and 9: EstOM is feasible, and what it finds is close to the truth."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from optmdp.arrays import Floats
from optmdp.errors import SolveError
from optmdp.learners.uniform import Uniform
from optmdp.lemmas.base import Bound, Lemma, Trial
from optmdp.lemmas.data import Data, draw
from optmdp.lemmas.instance import Instance
from optmdp.mdp import from_arrays
from optmdp.mdp.checks import TOLERANCE
from optmdp.models import Status
from optmdp.models.estom import Estimate, EstOM, TestFunctions, paper_radius
from optmdp.models.estom.step import LayerProgram
from optmdp.solvers import Solution

FEW_SAMPLES = 10_000
LEARNER_SAMPLES = 200_000  # by default, the most episodes that a learner is run for
STATES, ACTIONS, MANY_SAMPLES = 6, 3, 10**11  # of a synthetic MDP

TRUTH, SOLVER = "the true witnesses satisfy (9)", "the solver finds a point"
MINIMUM, SYNTHETIC = "their minimum in each layer", "synthetic MDPs"


class EstomLemma(Lemma):
    """A claim on (7)-(9), for random policies of the class (5) and test functions of (6).

    By default it is tested on few samples and on K of them, with K so large that the bound bites.
    """

    trials: ClassVar[int] = 10
    effort: ClassVar[int | None] = 600
    caveat: ClassVar[str] = "with `--data uniform`, the transitions are synthetic: drawn as counts"
    on_synthetic: ClassVar[str] = ""  # the claim also tested on MDPs that the search chooses

    samples: float | None = Field(None, ge=1, le=1e14)  # n, and then K too
    policies: int = Field(4, ge=1, le=256)
    functions: int = Field(8, ge=1, le=256)  # from each of F1 and F2
    delta: float = Field(0.05, gt=0, lt=1)

    def sizes(self, instance: Instance) -> list[int]:
        """The numbers of samples n. The last is K."""
        if isinstance(instance.data, Data):
            return [instance.data.size]
        if self.samples:
            return [int(self.samples)]
        if type(instance.data) is not Uniform:
            return [FEW_SAMPLES, LEARNER_SAMPLES]
        d = instance.mdp.dimension
        return [FEW_SAMPLES, 10 ** math.ceil(math.log10(100 * d * paper_radius(d, 10**6)))]

    def premises(self, instance: Instance) -> Iterator[str]:
        if instance.mdp.horizon == 1:
            yield "a single layer has no transitions"
        yield from instance.departures(zeta=instance.mdp.dimension / self.sizes(instance)[-1])

    def failure_probability(self, instance: Instance) -> float:
        return self.delta / self.sizes(instance)[-1]

    def most_trials(self, instance: Instance) -> float:
        return 1 if isinstance(instance.data, Data) else math.inf

    def trial(self, trial: Trial) -> Iterator[Bound]:
        instance, mdp, sizes = trial.instance, trial.instance.mdp, self.sizes(trial.instance)
        if mdp.horizon == 1:
            yield Bound("(7)-(9)", [], 0)
            return
        if trial.wanted.endswith(SYNTHETIC):
            yield from self._on_synthetic(trial)
            return
        policies, functions = self._tested(trial, self.policies, trial.rng)
        radius = paper_radius(mdp.dimension, sizes[-1], self.delta)
        for size in sizes:
            data = trial.shared(draw, size)
            model = EstOM(data.experience(instance), policies, functions, radius, instance.zeta)
            yield from self._named(f"n = {size:,}", trial, data, model)
        if self.on_synthetic and type(instance.data) is Uniform and trial.wants(SYNTHETIC):
            yield from self._on_synthetic(trial)

    def _tested(self, trial: Trial, count: int, rng: Generator) -> tuple[Floats, TestFunctions]:
        mdp = trial.instance.mdp
        thetas = rng.normal(size=(count, mdp.horizon, mdp.dimension))
        functions = TestFunctions.sample(mdp.dimension, mdp.features.width, self.functions, rng)
        trial.policies += count
        trial.functions += count * len(functions)
        return trial.instance.argmin_policies(thetas), functions

    def _on_synthetic(self, trial: Trial) -> Iterator[Bound]:
        """The search chooses an MDP of the same d, the policy, the functions and who plays.

        The transitions that they meet are chance. There are so many that a small bias would show.
        """
        design, given = trial.design, trial.instance.mdp
        d, H = given.dimension, min(given.horizon, 3)
        features = design.dirichlet(np.full(d, 2 / d), (H, STATES, ACTIONS))
        psi = design.dirichlet(np.full(STATES, 0.5), (H - 1, d))
        mdp = from_arrays(features, psi, start=design.dirichlet(np.ones(STATES)))
        other = replace(trial, instance=Instance(mdp, 0.0))
        behaviour = design.dirichlet(np.ones(ACTIONS), (H, STATES))
        size = int(self.samples or MANY_SAMPLES)
        data = Data.of(other.instance.draw_counts(behaviour, size, trial.chance)[:-1])
        tested, radius = self._tested(other, 1, design), paper_radius(d, size, self.delta)
        model = EstOM(data.experience(other.instance), *tested, radius, 0.0)
        known = {"features": features, "psi": psi, "start": mdp.start, "behaviour": behaviour}
        bounds = self._named(SYNTHETIC, other, data, model)
        bound = next(bound for bound in bounds if bound.claim.startswith(self.on_synthetic))
        yield replace(bound, witness={**known, **bound.witness})

    def _named(self, place: str, trial: Trial, data: Data, model: EstOM) -> Iterator[Bound]:
        witness = {
            **data._asdict(),
            **vars(model.functions),
            "actions": model.batch.argmax(axis=-1),
        }
        for bound in self.bounds(trial, data, model):
            claim = f"{bound.claim}, {place}"
            yield replace(bound, claim=claim, witness={**witness, **bound.witness})

    @abstractmethod
    def bounds(self, trial: Trial, data: Data, model: EstOM) -> Iterator[Bound]: ...


class Feasibility(EstomLemma):
    """Lemma 5: (7)-(9) is feasible, at the true occupancy and witnesses."""

    name: ClassVar[str] = "5"
    on_synthetic: ClassVar[str] = TRUTH
    models: ClassVar[tuple[str, ...]] = ("estom",)

    def bounds(self, trial: Trial, data: Data, model: EstOM) -> Iterator[Bound]:
        instance, trivial = trial.instance, 4 * data.size  # each squared residual is at most 4
        layers = enumerate(instance.psi, start=1)
        witnesses = np.stack([psi @ model.function_values(h) for h, psi in layers], axis=1)
        truth = model.check(model.estimate(_true_occupancy(instance, model), witnesses))
        misses = [truth.distribution.max(), truth.flow.max() - model.zeta, truth.length.max() - 1]
        rounded = np.subtract(misses, TOLERANCE * instance.mdp.horizon)  # what an MDP may be off by
        yield Bound("the truth satisfies (7), (8) and the ball", rounded, 0, auxiliary=True)
        yield Bound(TRUTH, truth.excess, model.radius, trivial=trivial)

        radius = trial.scale * model.radius
        scaled = EstOM(model.experience, model.policies, model.functions, radius, model.zeta)
        solution = _solve(trial, scaled)
        # A solver that finds no point shows nothing. Only a proof refutes feasibility.
        least = math.inf if solution.status is Status.INFEASIBLE else 0.0
        most = solution.objective if solution.status is Status.OPTIMAL else math.inf
        yield Bound(SOLVER, solution.objective, model.radius, least, most, trivial)


class OccupancyError(EstomLemma):
    """Lemma 6: EstOM's occupancy is close to the true one on every test function."""

    name: ClassVar[str] = "6"
    on_synthetic: ClassVar[str] = MINIMUM
    effort: ClassVar[int | None] = 300
    models: ClassVar[tuple[str, ...]] = ("estom",)

    def bounds(self, trial: Trial, data: Data, model: EstOM) -> Iterator[Bound]:
        instance, solution = trial.instance, _solve(trial, model)
        true, estimated = _true_occupancy(instance, model), solution.x.occupancy
        layers = range(1, instance.mdp.horizon)
        errors = [np.vecmat((estimated - true)[:, h], model.function_values(h)) for h in layers]
        left = np.abs(errors).max(axis=-1).T  # (N, H - 1)
        most = abs(estimated - true).sum(axis=-1)[:, 1:]  # for all of F at once, since |f| <= 1
        # A solver's error is not the algorithm's. A fallback that the program itself chose is.
        solved = solution.status is Status.OPTIMAL
        inexact = solution.gap if solved else solution.certificate.details["distance"]
        least = left - inexact * np.array(layers)

        phi, inverse = instance.features[:-1], np.linalg.inv(data.covariances(instance))
        norms = np.sqrt(np.maximum(np.vecdot(phi @ inverse[:, None], phi), 0))
        on_true, on_estimate = (
            np.einsum("nhs,nhsa,hsa->nh", mu[:, :-1], model.batch[:, :-1], norms)
            for mu in (true, estimated)
        )
        forms = {
            "the bound through mu": on_true,
            "the bound through its estimate": on_estimate,
            MINIMUM: np.minimum(on_true, on_estimate),
        }
        for claim, terms in forms.items():
            right = _width(model) * terms.cumsum(axis=1) + 2 * model.zeta * instance.mdp.horizon
            yield Bound(claim, left, right, least, most, 2, witness={"occupancy": estimated})


class WitnessDiameter(EstomLemma):
    """Lemma 9: two witnesses that satisfy (9) are within C_bonus / H in the norm of Lambda_h."""

    name: ClassVar[str] = "9"
    effort: ClassVar[int | None] = 40

    def premises(self, instance: Instance) -> Iterator[str]:
        if instance.mdp.horizon == 1:
            yield "a single layer has no transitions"

    def failure_probability(self, instance: Instance) -> float:
        return 0.0

    def bounds(self, trial: Trial, data: Data, model: EstOM) -> Iterator[Bound]:
        """The two ends of a random chord through the least-squares witness, for each function."""
        mdp = trial.instance.mdp
        for h, covariance in enumerate(data.covariances(trial.instance)):
            step, root = model.step(h, mdp.start[None]), np.linalg.cholesky(covariance).T
            centre = step.layer.spectrum.minimise(step.moments, step.layer.ball)
            direction = np.linalg.solve(root, trial.rng.normal(size=centre.shape))
            direction -= np.linalg.solve(covariance, direction)  # unseen ones only meet the ball
            direction *= 2 * step.layer.ball / (np.linalg.norm(direction, axis=1) + 1e-300)[:, None]
            ends = [
                _last_feasible(step, centre, sign * direction, model.radius) for sign in (1, -1)
            ]
            yield Bound(
                "two witnesses are close",
                np.linalg.norm(root @ (ends[0] - ends[1]), axis=1),
                _width(model),
                trivial=2 * step.layer.ball * np.linalg.norm(root, 2),
                witness={"layer": h, "witnesses": np.stack(ends)},
            )


def _width(model: EstOM) -> float:
    """C_bonus / H = 10 d^(5/4) sqrt(log(18 d^(3/2) K / delta)), from the radius of (9)."""
    return 10 * math.sqrt(model.radius / 16)


def _true_occupancy(instance: Instance, model: EstOM) -> Floats:
    return np.stack([instance.mdp.occupancy(policy).sum(axis=-1) for policy in model.batch])


def _solve(trial: Trial, model: EstOM) -> Solution[Estimate]:
    solution = trial.solvers.solve(model, throw=False)
    if not math.isfinite(solution.gap):
        raise SolveError(f"{solution.solver} gave no answer to EstOM ({solution.solver_status})")
    return solution


def _last_feasible(step: LayerProgram, centre: Floats, direction: Floats, radius: float) -> Floats:
    """The last of centre + t direction, t < 1, that is in the ball and passes (9), by bisection."""
    xi = centre
    for halvings in range(1, 32):
        further = xi + direction / 2**halvings
        inside = np.linalg.norm(further, axis=1) <= step.layer.ball
        xi = np.where((inside & (step.excess(further) <= radius))[:, None], further, xi)
    return xi
