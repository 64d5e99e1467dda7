"""Run inside Vowpal Wabbit's own environment: SquareCB's CPU seconds and actions on a bandit.

Each example is parsed once, and serves both to predict and to learn. That takes two thirds of the
time of passing the text twice. Numbers are written with five digits, for speed.
"""

import json
import sys
import time
from bisect import bisect
from itertools import accumulate

import numpy as np
from vowpalwabbit import Workspace


def of_actions(features):
    """How the features (A, d) of a step are written."""
    line = "|a " + " ".join(f"f{i}:%.5g" for i in range(features.shape[2]))
    return lambda phi: [line % tuple(row) for row in phi.tolist()]


def of_context(contexts, actions):
    """How a context (p,) is written: once, and without its zeros if they are many."""
    names = [f"|a a{action}" for action in range(actions)]
    terms = [f"f{i}:%.5g" for i in range(contexts.shape[1])]
    line = "shared |s " + " ".join(terms)

    def sparse(x):
        [places] = x.nonzero()
        line = "shared |s " + " ".join([terms[i] for i in places.tolist()])
        return [line % tuple(x[places].tolist()), *names]

    return sparse if (contexts == 0).mean() > 0.3 else lambda x: [line % tuple(x.tolist()), *names]


def play(features, losses, options):
    shared = features.ndim == 2
    text = of_context(features, len(losses[0])) if shared else of_actions(features)
    options += " --quadratic sa --ignore_linear s" if shared else ""
    workspace, actions = Workspace(f"--cb_explore_adf --squarecb --quiet {options}"), []
    uniforms = np.random.default_rng(0).random(len(features)).tolist()
    start = time.process_time()
    for phi, loss, uniform in zip(features, losses, uniforms, strict=True):
        examples = workspace.parse(text(phi))
        chances = workspace.predict(examples)
        sums = list(accumulate(chances))
        action = bisect(sums, uniform * sums[-1])
        examples[shared + action].set_label_string(f"0:{loss[action]}:{chances[action]}")
        workspace.learn(examples)
        workspace.finish_example(examples)
        actions.append(action)
    return {"seconds": time.process_time() - start, "actions": actions}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    features = np.array(job["features"])
    print(json.dumps([play(features, job["losses"], options) for options in job["options"]]))
