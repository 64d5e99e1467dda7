"""Seconds an episode for gymnax to step FrozenLake at random: jitted, vmapped, at its best batch.

It runs in the peer's environment, with the job as JSON on standard input.
"""

import json
import sys
import time
from functools import partial

import gymnax
import jax

job = json.load(sys.stdin)
lake, parameters = gymnax.make("FrozenLake-misc", is_slippery=job["slippery"])


def episode(key, plan):
    """The return of one episode. Without a plan, each step draws its own action."""

    def step(state, drawn):
        key, action = drawn
        if plan is None:
            key, for_action = jax.random.split(key)
            action = lake.action_space(parameters).sample(for_action)
        _, state, reward, *_ = lake.step(key, state, action, parameters)
        return state, reward

    keys = jax.random.split(key, job["horizon"] + 1)
    return jax.lax.scan(step, lake.reset(keys[0], parameters)[1], (keys[1:], plan))[1].sum()


@partial(jax.jit, static_argnums=2)
def episodes(key, plans, batch):
    return jax.vmap(episode)(jax.random.split(key, batch), plans).sum()


def seconds(batch, drawn_ahead):
    keys = list(jax.random.split(jax.random.key(0), 1 + 200_000 // batch))
    plans = jax.random.randint(keys[0], (batch, job["horizon"]), 0, 4) if drawn_ahead else None
    times = []
    for _ in range(4):  # the first compiles
        start = time.process_time()
        jax.block_until_ready([episodes(key, plans, batch) for key in keys])
        times.append((time.process_time() - start) / (len(keys) * batch))
    return min(times)


ways = {"drawing": False, "drawn ahead": True}
best = {way: min(seconds(n, ahead) for n in (1024, 8192, 65536)) for way, ahead in ways.items()}
print(json.dumps(best))
