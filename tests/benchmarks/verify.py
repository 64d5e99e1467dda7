"""`optmdp verify`, beside the script that a researcher would write for Lemma 5."""

import cvxpy as cp
import numpy as np

from optmdp.lemmas import verify
from optmdp.mdp import make_mdp
from tests.benchmarks.harness import Row, seconds

POLICIES, FUNCTIONS = 4, 8


def draw(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def plain_slack(mdp, samples, rng):
    """The true witnesses' slack in one trial: vectorised episodes, and one compiled CVXPY problem.

    It leaves out (7), (8) and the solver's point, which `verify` also checks.
    """
    phi, d, states = mdp.features.dense(), mdp.dimension, np.zeros(samples, int)
    root, moments, xi = cp.Parameter((d, d)), cp.Parameter(d), cp.Variable(d)
    error = cp.sum_squares(root @ xi) - 2 * moments @ xi
    least, slack = cp.Problem(cp.Minimize(error), [cp.norm(xi) <= d**0.5]), 0.0
    for h in range(mdp.horizon - 1):
        psi = mdp.psi.dense(h, d, mdp.states)
        x = phi[h, states, rng.integers(mdp.actions, size=samples)]
        states = draw(rng, x @ psi)
        gram, inflow = x.T @ x / samples, np.zeros((mdp.states, d))
        np.add.at(inflow, states, x / samples)
        root.value = np.linalg.cholesky(gram + 1e-12 * np.eye(d)).T
        for theta in rng.normal(size=(POLICIES, d)):
            chosen = phi[h + 1, np.arange(mdp.states), (phi[h + 1] @ theta).argmin(axis=1)]
            first = (chosen @ rng.uniform(-1, 1, (d, FUNCTIONS))).clip(-1, 1)
            second = np.sqrt(chosen**2 @ rng.random((d, FUNCTIONS)))
            for f in np.hstack([first, second]).T:
                moments.value, true = f @ inflow, psi @ f
                excess = true @ gram @ true - 2 * moments.value @ true - least.solve("CLARABEL")
                slack = max(slack, samples * excess)
    return slack


def rows():
    rng = np.random.default_rng(0)
    for spec, samples in [("random", 10**4), ("random", 10**6), ("random:dimension=16", 10**5)]:
        mdp, lemma = make_mdp(spec), f"5:samples={samples}"
        ours = seconds(lambda m=mdp, lemma=lemma: verify(lemma, mdp=m, trials=1, search=0))
        theirs = seconds(lambda m=mdp, n=samples: plain_slack(m, n, rng), repeats=2)
        yield Row(f"a trial of Lemma 5, {spec}, n = {samples:,}", "NumPy, CVXPY", ours, theirs, 2)

    ours, theirs = (
        seconds(lambda s=solver: verify(28, 34, 45, 46, solver=s, trials=1, search=0), repeats=2)
        for solver in ("native", "scs")
    )
    yield Row("a trial of Lemmas 28, 34, 45 and 46", "the same on SCS", ours, theirs, 2)
    yield Row("every lemma, by default", "a minute", seconds(verify, repeats=1), 60.0, 1)
