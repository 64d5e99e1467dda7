"""The logdet step against a primal-dual Newton method in JAX: cold, to a gap of 1e-9, on one core.

Our time includes finding the span and certifying the answer. The features have full rank, so JAX
needs no span, and its answers are certified outside its time.
"""

from unittest import mock

import numba
import numpy as np

from optmdp.models import LogdetStep
from optmdp.solvers import solve
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.peers import Peer

JAX = Peer("jax", ("jax",))
SIZES = [(5, 9), (7, 12), (8, 16), (10, 30), (14, 50)]
BATCH = 1000


def row(dimension, actions, rng):
    features, costs = (
        rng.normal(size=(BATCH, actions, dimension)),
        10 * rng.random((BATCH, actions)),
    )
    job = {"features": features, "costs": costs, "accuracy": 1e-9, "chunks": [8, 50, BATCH]}
    theirs = JAX.call("jax_newton.py", **job)
    assert LogdetStep.from_costs(features, costs).certify(theirs["p"]).gap < 1.01e-9
    ours = seconds(lambda: solve(LogdetStep.from_costs(features, costs), "native"), 9)
    name = f"a step in a batch of {BATCH:,}, (d, A) = ({dimension}, {actions})"
    return Row(name, f"JAX ({theirs['how']})", ours / BATCH, theirs["seconds"] / BATCH, 6)


def rows():
    rng = np.random.default_rng(0)
    with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        for size in SIZES:
            yield row(*size, rng)
