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


def play(features, losses, options):
    workspace, actions = Workspace(f"--cb_explore_adf --squarecb --quiet {options}"), []
    line = "|a " + " ".join(f"f{i}:%.5g" for i in range(features.shape[2]))
    uniforms = np.random.default_rng(0).random(len(features)).tolist()
    start = time.process_time()
    for phi, loss, uniform in zip(features, losses, uniforms, strict=True):
        examples = workspace.parse([line % tuple(row) for row in phi.tolist()])
        chances = workspace.predict(examples)
        sums = list(accumulate(chances))
        action = bisect(sums, uniform * sums[-1])
        examples[action].set_label_string(f"0:{loss[action]}:{chances[action]}")
        workspace.learn(examples)
        workspace.finish_example(examples)
        actions.append(action)
    return {"seconds": time.process_time() - start, "actions": actions}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    features = np.array(job["features"])
    print(json.dumps([play(features, job["losses"], options) for options in job["options"]]))
