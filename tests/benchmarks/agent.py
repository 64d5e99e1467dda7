"""An `Agent`'s step against Vowpal Wabbit's SquareCB, its files, and `run_live` on CartPole."""

import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import optmdp
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.peers import Peer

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


def tile_coding(tilings, bins):
    """Offset grids over the pole's angle and its speed, with a block of tiles for each action."""
    size, limits = tilings * bins**2, np.array([0.21, 2.0])
    shifts = (np.arange(tilings)[:, None] + 0.5) / tilings - 0.5
    firsts, strides = np.arange(tilings) * bins**2, np.array([1, bins])

    def features(observation):
        cells = ((observation[2:] / limits + 1) * (bins / 2) + shifts).clip(0, bins - 1)
        tiles, phi = cells.astype(int) @ strides + firsts, np.zeros((2, 2 * size))
        phi[0, tiles] = phi[1, size + tiles] = tilings**-0.5
        return phi

    return features


def live_step(learner, features, horizon, episodes, **options):
    """Seconds a step, with the environment's and the features' own."""
    environment, start = gymnasium.make("CartPole-v1"), time.process_time()
    result = optmdp.run_live(
        environment, features, horizon=horizon, episodes=episodes, learner=learner, **options
    )
    return (time.process_time() - start) / result.returns.sum()


def live_rows():
    for tilings, bins, horizon in (4, 4, 100), (4, 6, 100):
        features, job = tile_coding(tilings, bins), f"d = {2 * tilings * bins**2}, H = {horizon}"
        live_step("logdet-ftrl", features, horizon, 12)
        floor = live_step("uniform", features, horizon, 500)
        for shared in False, True:
            flags = {"shared_transitions": shared, "shared_losses": shared}
            ours = live_step("logdet-ftrl", features, horizon, 1000, **flags)
            name = f"a step of `run_live` on CartPole, {job}" + shared * ", layers shared"
            yield Row(name, "the same with `uniform`", ours, floor)


def rows():
    yield from agent_rows()
    yield from live_rows()
