"""Run inside JAX's own environment: a primal-dual Newton method on a batch of logdet steps.

It is Mehrotra's predictor and corrector, jitted and vmapped, in float64. The time is the best over
two ways to factorise and several chunk sizes, without compilation.
"""

import json
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

jax.config.update("jax_enable_x64", True)


def lapack(matrix):
    """The maps b -> L^-1 b and b -> L^-T b, for the Cholesky factor L."""
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    forward = partial(solve_triangular, factor, lower=True)
    return forward, partial(forward, trans=1)


def inlined(matrix):
    """The same through L^-1, by elimination that XLA can fuse. Faster on the smallest matrices."""
    size = len(matrix)
    rest, rows = jnp.hstack([matrix, jnp.eye(size)]), []
    for _ in range(size):
        row = rest[0] * jax.lax.rsqrt(rest[0, 0])
        rows.append(row[-size:])
        rest = rest[1:, 1:] - row[1 : len(rest), None] * row[1:]
    inverse = jnp.stack(rows)
    return partial(jnp.matmul, inverse), partial(jnp.matmul, inverse.T)


# What a variant adds to -log det. Each is a sum over the actions, so its Hessian is diagonal.
TERMS = {
    "Tsallis 2/3": lambda p: -3 * jnp.sum(p ** (2 / 3)),
    "entropy to a prior": lambda p: 4 * jnp.sum(p * jnp.log(p * jnp.arange(1, len(p) + 1))),
    "cubes and a barrier": lambda p: jnp.sum(20 * p**3 - jnp.log(p + 0.01) / 2),
}


def step(factorise, accuracy, term, features, costs):
    actions = len(costs)
    z, c = jnp.vstack([features.T, jnp.ones(actions)]), costs - costs.min()

    def measure(p):
        white = factorise((z * p) @ z.T)[0](z)
        gradient = c - (white * white).sum(axis=0) + (jax.grad(term)(p) if term else 0)
        return white, gradient, gradient @ p - gradient.min()

    def reach(x, change):
        return 1 / jnp.maximum((-change / x).max(), 1e-9)

    def iterate(state):
        p, slack, white, gradient, _, count = state
        curvature = jax.jvp(jax.grad(term), (p,), (jnp.ones(actions),))[1] if term else 0
        forward, back = factorise((white.T @ white) ** 2 + jnp.diag(slack / p + curvature))
        ones, descent = back(forward(jnp.stack([jnp.ones(actions), -gradient], axis=1))).T

        def direction(free, target):
            dp = free - ones * free.sum() / ones.sum()
            return dp, target - slack - slack / p * dp

        dp, ds = direction(descent, 0)
        length = jnp.minimum(1, jnp.minimum(reach(p, dp), reach(slack, ds)))
        mean = p @ slack / actions
        centring = ((p + length * dp) @ (slack + length * ds) / actions / mean) ** 3
        target = (jnp.maximum(centring * mean, accuracy / actions / 10) - dp * ds) / p
        dp, ds = direction(descent + back(forward(target)), target)
        keep = 1 - jnp.minimum(mean, 0.01)
        p = p + jnp.minimum(1, keep * reach(p, dp)) * dp
        slack = slack + jnp.minimum(1, keep * reach(slack, ds)) * ds
        return p, slack, *measure(p), count + 1

    p = 1 / (c + len(z))
    p /= p.sum()
    white, gradient, gap = measure(p)
    state = p, gradient - gradient.min() + 1, white, gradient, gap, 0
    state = jax.lax.while_loop(lambda s: (s[4] > accuracy) & (s[5] < 50), iterate, state)
    return state[0], state[5]


if __name__ == "__main__":
    job = json.load(sys.stdin)
    data, best = (jnp.array(job["features"]), jnp.array(job["costs"])), {"seconds": np.inf}
    for factorise in (lapack, inlined)[: 1 + (data[1].shape[1] <= 16)]:
        for chunk in job["chunks"]:
            one = partial(step, factorise, job["accuracy"], TERMS.get(job.get("term")))
            run = jax.jit(partial(jax.lax.map, lambda pair, f=one: f(*pair), batch_size=chunk))
            p, iterations = jax.block_until_ready(run(data))
            for _ in range(3):
                start = time.process_time()
                jax.block_until_ready(run(data))
                if (seconds := time.process_time() - start) < best["seconds"]:
                    how = f"{factorise.__name__}, chunks of {chunk}, {iterations.mean():.1f} steps"
                    best = {"seconds": seconds, "p": p.tolist(), "how": how}
    print(json.dumps(best))
