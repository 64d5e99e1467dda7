"""An `Agent`'s step against Vowpal Wabbit's SquareCB, its files, and `run_live` on CartPole."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import optmdp
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.peers import Peer

ROOT, RELEASE = Path(__file__).parents[2], "7d23d89"
VOWPAL_WABBIT = Peer("vowpalwabbit", ("vowpalwabbit", "numpy"))
STEPS, ACTIONS, DIMENSION = 30_000, 12, 7
GREEDS = [10, 100, 1000, 10_000, 100_000]  # SquareCB's gamma_scale; the first is its default


def bandit(seed=1):
    """New features at every step, a linear mean loss, and noise of a tenth of its range."""
    rng = np.random.default_rng(seed)
    features = rng.dirichlet(np.ones(DIMENSION), (STEPS, ACTIONS))
    means = features @ rng.random(DIMENSION)
    return features, means, (means + rng.uniform(-0.1, 0.1, means.shape)).tolist()


def play(learner, features, losses, **options):
    agent = optmdp.Agent(learner, dimension=DIMENSION, horizon=1, actions=ACTIONS, **options)
    actions, start = [], time.process_time()
    for phi, loss in zip(features, losses, strict=True):
        actions.append(action := agent.act(phi))
        agent.observe(loss[action])
    return {"seconds": time.process_time() - start, "actions": actions}


def agent_rows():
    features, means, losses = bandit()

    def regret(run):
        return (means[range(STEPS), run["actions"]] - means.min(axis=1)).sum()

    options = [f"--gamma_scale {greed}" for greed in GREEDS]
    peers = VOWPAL_WABBIT.call(
        "vowpal_squarecb.py", features=features, losses=losses, options=options
    )
    quickest = min(run["seconds"] for run in peers) / STEPS
    for learner in "logdet-ftrl", "tracker":
        play(learner, features[:300], losses[:300])
        ours = min((play(learner, features, losses) for _ in range(3)), key=lambda r: r["seconds"])
        yield Row(f"a step of `{learner}`", "SquareCB", ours["seconds"] / STEPS, quickest, 2)
        yield Row("its regret", "SquareCB's defaults", regret(ours), regret(peers[0]), 1, "")
        best = min(map(regret, peers))
        yield Row("its regret", "SquareCB, tuned on this run", regret(ours), best, None, "")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "journal"
            kept = play(learner, features, losses, journal=path)["seconds"]
            yield Row("the step with a journal", "SquareCB", kept / STEPS, quickest)
            loading = seconds(lambda path=path: optmdp.Agent.load(path))
            yield Row("loading that journal", "playing without one", loading, ours["seconds"], 1)


def live_step(checkout, *arguments):
    command = [sys.executable, Path(__file__).with_name("cartpole.py"), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.check_output(command, env=environment))


def live_rows():
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        for tilings, bins, episodes in (4, 4, 1000), (4, 6, 400):
            ours, theirs = (
                live_step(checkout, tilings, bins, episodes, "logdet-ftrl")
                for checkout in (ROOT, released)
            )
            job = f"a step of `run_live` on CartPole, H = 100, d = {2 * tilings * bins**2}"
            yield Row(f"{job}, K = {episodes:,}", "release 0.1.0", ours, theirs, 10)


def rows():
    yield from agent_rows()
    yield from live_rows()
