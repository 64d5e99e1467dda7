"""The figures of docs/logdet-ftrl.md on hard losses, and on what the proof's conditions cost.

From the repository's root: `python -m docs.studies.worst_case [PART ...]`. The parts are rooms,
tables, dense and conditions. Regrets are over H K^(3/4).
"""

import math
import sys

import numpy as np

import optmdp
from tests import hard_losses as hard
from tests.hard_losses import scaled_regret

K = 300_000
GROWING = 10**4, 10**5, 10**6
FIXED = ["random", "lock", "riverswim", "FrozenLake-v1:horizon=20", "CliffWalking-v1:horizon=20"]


def show(title, values):
    print(f"{title}:", *(f"{value:.2f}" for value in values), flush=True)


def worst(problems, K, learner="logdet-ftrl"):
    return max(scaled_regret(problem, K, learner, seed) for seed, problem in enumerate(problems))


def random_rooms(actions, count):
    """Rooms with H = 2 and 3, any toll, and phases that last from 0.1% to 30% of the run."""
    rng = np.random.default_rng(actions)
    for number in range(count):
        changes = np.cumsum(10 ** rng.uniform(-3, -0.5, 2))
        yield hard.room(actions, changes, rng.uniform(0.05, 0.9), horizon=2 + number % 2)


def rooms():
    print("At K = 1e4, 1e5, 3e5 and 1e6")
    sizes = 10**4, 10**5, K, 10**6
    for actions in 16, 32, 64, 128:
        show(
            f"worst of 12 rooms, A = {actions}",
            [worst(random_rooms(actions, 12), n) for n in sizes],
        )
    show("spike", [worst([hard.spike(n)] * 4, n) for n in sizes])
    show("cheap state", [worst([hard.cheap_state()] * 4, n) for n in sizes])
    shapes = [(period, corridor) for period in (1, 2.5) for corridor in (0.54, 0.65)]
    show("swinging room", [worst((hard.swinging_room(n, *s) for s in shapes), n) for n in sizes])
    show("turns", [worst((hard.taking_turns(n, p) for p in (0.8, 1.6, 3, 6)), n) for n in sizes])
    for actions in 2, 16:
        gains = [hard.hidden_gain(actions, change) for change in np.linspace(0.15, 0.75, 7)]
        show(f"hidden gain, A = {actions}", [worst(gains, n) for n in sizes])


def tables():
    problems = [hard.random_table(seed) for seed in range(50)]
    show("worst of 50 tables, K = 1e4, 1e5, 3e5", [worst(problems, n) for n in (10**4, 10**5, K)])


def dense():
    print("At K = 1e4, 1e5 and 1e6")
    alike = [
        hard.alike_actions(size, change)
        for size in np.geomspace(0.02, 0.2, 9)
        for change in (0.03, 0.2)
    ]
    show("alike actions", [worst(alike, n) for n in GROWING])
    on_tables = "logdet-ftrl:beta={}".format
    show(
        "with the tables' beta",
        [worst(alike, n, on_tables(0.05 / (3 * n) ** 0.5)) for n in GROWING],
    )
    shapes = [(4, 0.1, 0.03), (4, 0.3, 0.1), (8, 0.5, 0.2), (16, 0.99, 0.4)]
    blurred = [hard.blurred(hard.room(A, (0.01, 0.02), toll), size) for A, size, toll in shapes]
    show("blurred rooms", [worst(blurred, n) for n in GROWING])
    found = sorted(map(hard.random_dense, range(60)), key=lambda p: scaled_regret(p, 10**5))[-5:]
    show("the 5 worst of 60 random problems at 1e5", [worst(found, n) for n in GROWING])


def proof_options(d, H, K):
    """For each condition of the proof, options that meet it with the proof's own factor."""
    tau, beta = math.ceil(K**0.5 / 2), d**0.5 * K**-0.25
    return {
        "none": "",
        "gamma": f"gamma={5 * d * math.log(6 * d * H * K**4) / tau}",
        "beta": f"beta={beta}",
        "eta against beta": f"eta={0.75 * 0.025 / tau / d**0.5 / H**2}",
        "eta against the bonus": f"eta={1 / (3328 * H**2 * (1 + 2.25) / d**0.5)}",
        "rho": f"rho={1 / (30 * d * H * math.log(12 * d * K**4) ** 0.5)}",
    }


def conditions():
    print("Geometric mean of the ratio on fixed losses at K = 1e5, with one condition met")
    logs = {}
    for mdp in map(optmdp.make_mdp, FIXED):
        for name, options in proof_options(mdp.dimension, mdp.horizon, 10**5).items():
            learner = f"logdet-ftrl:{options}".rstrip(":")
            ratio = optmdp.run(mdp, "stationary", learner, episodes=10**5).ratio
            logs.setdefault(name, []).append(math.log(ratio))
    for name, values in logs.items():
        print(f"{name}: {math.exp(np.mean(values)):.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rooms, tables, dense, conditions)}
    for name in sys.argv[1:] or parts:
        parts[name]()
