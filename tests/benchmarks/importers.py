"""Reading and planning on tables beside other tools, and learning among very many states."""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mdptoolbox import example
from mdptoolbox.mdp import FiniteHorizon
from scipy import sparse

import optmdp
from optmdp.mdp import from_table, make_mdp
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.peers import Peer

HORIZON = 20
QUANTECON = Peer("quantecon", ("quantecon",))


def random_table(states, actions, successors):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(states), successors)
    columns = rng.integers(states, size=(actions, len(rows)))
    mass = np.full(len(rows), 1 / successors)
    moves = [sparse.csr_matrix((mass, (rows, to)), (states, states)) for to in columns]
    return moves, rng.random((states, actions))


def toolbox(transitions, rewards):
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return FiniteHorizon(transitions, rewards, 1, HORIZON)


def tables(label, transitions, rewards):
    def ours():
        return from_table(transitions, rewards, horizon=HORIZON)

    def theirs():
        planner = toolbox(transitions, rewards)
        planner.run()
        return planner

    mdp, planner = ours(), theirs()
    assert abs(mdp.optimal_return() - planner.V[0, 0]) < 1e-9
    whole = seconds(lambda: ours().optimal_return()), seconds(theirs, 1)
    yield Row(f"check and plan, {label}", "pymdptoolbox", *whole)
    again = seconds(mdp.optimal_return), seconds(planner.run)
    yield Row(f"plan again, {label}", "pymdptoolbox", *again)


def dense_planning(states, actions):
    """Both give every layer's values and best actions, from a table that they have checked."""
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(states), (states, actions))
    rewards = rng.random((states, actions))
    mdp = from_table(transitions.swapaxes(0, 1), rewards, horizon=HORIZON)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "table.npz", Q=transitions, R=rewards)
        peer = QUANTECON.call("quantecon_planning.py", path=str(path), horizon=HORIZON, repeats=20)
    assert abs(mdp.optimal_return() - peer["value"]) < 1e-9
    job = f"plan on a dense table, S={states}, A={actions}"
    return Row(job, "QuantEcon's backward induction", seconds(mdp.plan, 20), peer["seconds"], 0.8)


def csv_file():
    moves, rewards = random_table(31_250, 4, 8)
    parts = [
        pd.DataFrame({"state": m.row, "action": a, "next_state": m.col, "probability": m.data})
        for a, m in enumerate(matrix.tocoo() for matrix in moves)
    ]
    frame = pd.concat(parts).sort_values(["state", "action"])
    frame["reward"] = rewards[frame.state, frame.action]
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        ours = seconds(lambda: make_mdp(f"{path}:horizon=3"), 5)
        theirs = seconds(lambda: pd.read_csv(path), 5)
    return Row("an MDP from 1e6 rows of CSV", "pandas, only parsing them", ours, theirs, 0.4)


def many_states():
    optmdp.run("random:states=20000", episodes=100)  # loads the kernels
    many, circle = (
        optmdp.run(mdp, "stationary", episodes=1e5)
        for mdp in ("random:states=100000", "continuous")
    )
    job, baseline = "logdet-ftrl with 1e5 states, K=1e5", "the same on continuous"
    yield Row(f"{job}: learner", baseline, many.phases["learner"], circle.phases["learner"], 0.5)
    yield Row(f"{job}: whole run", baseline, many.seconds, circle.seconds, 0.5)


def rows():
    yield from tables("dense forest, S=1000", *example.forest(S=1000))
    moves, rewards = random_table(256, 4, 4096)
    yield from tables("full, S=256, A=4", np.array([m.toarray() for m in moves]), rewards)
    yield from tables("sparse, S=3000, A=4", *random_table(3000, 4, 8))
    yield dense_planning(256, 4)
    yield dense_planning(1000, 8)
    yield csv_file()
    yield from many_states()
