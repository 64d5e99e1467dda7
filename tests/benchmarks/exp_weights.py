"""EstOM and Algorithm 2, against what a researcher would write first."""

import subprocess
import sys

import numpy as np
import pyomo.environ as pyo

import optmdp
from optmdp.learners.exp_weights.linear_bandit import Arms
from optmdp.linalg.distributions import draw
from optmdp.models import EstOM
from optmdp.models.contract import Outcome
from optmdp.models.estom.model import QUADRATIC
from optmdp.solvers import Solvers, solve
from optmdp.solvers.refinement import Refinement
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.runs import stepping
from tests.learners.exp_weights.test_linear_bandit import fixed_weights
from tests.models.estom.cases import deterministic, sample_experience

POLICIES, SAMPLE = 1024, 16  # outside solvers are timed on a sample, as their cost is per policy


def rebuilt(model):
    """The same reduced program, built and solved anew for each policy and layer, unchecked."""

    def afresh(program):
        built = program.build()
        pyo.SolverFactory("highs").solve(built)
        variables = built.component_objects(pyo.Var)
        values = {v.name: np.array([entry.value for entry in v.values()]) for v in variables}
        return Outcome(values | {"xi": values["xi"].reshape(-1, len(model.functions))}, "")

    return model.solve_with(QUADRATIC, Refinement(afresh, 1e-4), 1e-4)


def numpy_episodes(points, design, widths, losses, eta, gamma, rng):
    """Lines 6 to 9, on points that were put on their span beforehand."""
    totals = np.zeros(len(points))
    for _ in range(1000):
        q = np.exp(-eta * (totals - totals.min()))
        q = (1 - gamma) * q / q.sum() + gamma * design
        played = rng.choice(len(q), p=q)
        solved = points @ np.linalg.inv((points.T * q) @ points)
        bonuses = widths + eta * np.einsum("nd,nd->n", solved, points)
        totals += solved @ points[played] * losses[played] - bonuses


def our_episodes(arms, widths, losses, eta, gamma, rng):
    weights = fixed_weights(len(widths))
    for _ in range(1000):
        played = weights.mixed_with(arms.design, gamma)
        choices = draw(played[None], rng.random(1))
        costs, leverages = arms.estimate(played, choices, losses[choices])
        weights.charge(costs, widths + eta * leverages, eta)


def peak_mebibytes(learner):
    script = (
        f"import optmdp, resource; optmdp.run('random', learner='{learner}', episodes=100);"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)"
    )
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True).stdout)


def rows():
    mdp, rng = optmdp.make_mdp("random"), np.random.default_rng(0)
    experience = sample_experience(mdp, np.full(mdp.features.shape, 0.25), 1000, rng)
    tables = deterministic(mdp, rng, POLICIES)
    few, baseline = EstOM(experience, tables[:SAMPLE]), "Pyomo rebuilt for each policy and layer"
    theirs = seconds(lambda: rebuilt(few))
    ours = seconds(lambda: solve(EstOM(experience, tables), "native"), repeats=5)
    job = f"native EstOM, {POLICIES:,} policies, checked"
    yield Row(job, f"{baseline}, scaled from {SAMPLE}", ours, theirs * POLICIES / SAMPLE, 500)
    ours = seconds(lambda: solve(EstOM(experience, tables[:SAMPLE]), "highs"))
    yield Row(f"EstOM on HiGHS, {SAMPLE} policies, checked", baseline, ours, theirs, 2)

    points = np.array([mdp.features.sum(mdp.occupancy(table)).ravel() for table in tables])
    arms, baseline = Arms(points, Solvers()), "NumPy, lines 6-9 alone"
    rest = np.full(POLICIES, 0.01), points @ mdp.theta.ravel(), 1e-3, 0.05, rng
    spanned = arms.coordinates.T.copy()
    theirs = seconds(lambda: numpy_episodes(spanned, arms.design, *rest)) / 1000
    ours = seconds(lambda: our_episodes(arms, *rest)) / 1000
    yield Row(f"lines 6-9, one episode, {POLICIES:,} policies", baseline, ours, theirs, 3)
    ours = seconds(lambda: optmdp.run(mdp, "stationary", "exp-weights", episodes=1e5), 2) / 1e5
    yield Row("an episode of a whole practical run, K = 1e5", baseline, ours, theirs, 3)

    lake, theirs = optmdp.make_mdp("FrozenLake-v1:horizon=8"), stepping("FrozenLake-v1", 8)
    ours = seconds(lambda: optmdp.run(lake, "switching", "exp-weights", episodes=1e5), 2) / 1e5
    yield Row("an episode of FrozenLake, K = 1e5", "stepping Gymnasium", ours, theirs, 2)

    ours = peak_mebibytes("exp-weights:policies=1e5")
    yield Row("peak memory with 1e5 policies", "the limit", ours, 2048, 1, "MiB")
