"""Run inside QuantEcon's own environment: backward induction, in the faster of its dense forms."""

import json
import sys
import time
import warnings

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction

if __name__ == "__main__":
    job = json.load(sys.stdin)
    arrays = np.load(job["path"])
    Q, R = arrays["Q"], arrays["R"]
    states, actions = np.indices(R.shape).reshape(2, -1)
    with warnings.catch_warnings(action="ignore"):  # that a discount of 1 needs a finite horizon
        by_state = DiscreteDP(R, Q, 1)
        by_pair = DiscreteDP(R.ravel(), Q.reshape(R.size, -1), 1, states, actions)
    times = []
    for problem in [by_state] * job["repeats"] + [by_pair] * job["repeats"]:
        start = time.process_time()
        values, _ = backward_induction(problem, job["horizon"])
        times.append(time.process_time() - start)
    print(json.dumps({"seconds": min(times), "value": values[0, 0]}))
