"""Time and memory when one size grows tenfold. A ratio of 0.1 is linear growth."""

import time
import tracemalloc

import optmdp
from tests.benchmarks.harness import Row, seconds

USUAL = {"episodes": 30_000, "states": 40, "actions": 5, "dimension": 6, "horizon": 4}
# The growth that the job itself needs: K^(1/2) epochs, and d^2 for a dense quadratic form.
NEEDED = {"episodes": 10, "states": 10, "actions": 10, "dimension": 100, "horizon": 10}


def cost(learner, episodes, **sizes):
    mdp = optmdp.make_mdp("random:" + ",".join(f"{key}={size}" for key, size in sizes.items()))

    def job():
        optmdp.run(mdp, learner=learner, episodes=episodes)

    duration = seconds(job, repeats=2)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return duration, peak / 2**20


def grown(job, usual, larger, needed):
    yield Row(f"time, {job}", "the usual size", larger[0], usual[0], 1 / needed)
    yield Row(f"memory, {job}", "the usual size", larger[1], usual[1], 1 / needed, "MiB")


def rows():
    usual = cost("logdet-ftrl", **USUAL)
    for key, size in USUAL.items():
        larger = cost("logdet-ftrl", **USUAL | {key: 10 * size})
        yield from grown(
            f"`logdet-ftrl`, {key} {size:,} to {10 * size:,}", usual, larger, NEEDED[key]
        )
    few, many = (
        cost(f"exp-weights:policies={n}", **USUAL | {"episodes": 5000}) for n in (1024, 10240)
    )
    yield from grown("`exp-weights`, policies 1,024 to 10,240", few, many, 10)

    dense = optmdp.make_mdp("random:dimension=64,horizon=10,actions=32,states=1000")
    started = time.process_time()
    optmdp.run(dense, "stationary", episodes=1e5)
    job = "1e5 episodes at d = 64, H = 10, A = 32, 1,000 states"
    yield Row(job, "ten minutes", time.process_time() - started, 600, 1)
