"""Draw the worst regret that `attack` finds against K, for the paper's algorithms and some rivals.

python docs/studies/rates.py docs/images/rates.png
"""

import argparse
import time

import optmdp
from optmdp.attacks.growth import slope_in_words

MDP = "lock:horizon=3"
EPISODES = [1_000, 3_000, 10_000, 30_000, 100_000]
# The runs of a search, and the fresh seeds. Each K gets the same, so that effort tilts no slope.
EFFORT = {
    "logdet-ftrl": (60, 16),
    "exp-weights": (60, 16),
    "psrl": (60, 16),
    "po-lsbe": (60, 16),
    "tracker": (20, 8),  # a run may take ten times as long
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("figure", help="a .png or .pdf file")
figure = parser.parse_args().figure

growth = optmdp.Growth()
for learner, (budget, seeds) in EFFORT.items():
    started = time.process_time()
    curve = optmdp.attack(MDP, learner, EPISODES, budget=budget, seeds=seeds)
    print(f"{learner}: {slope_in_words(curve)}, in {time.process_time() - started:.0f} s")
    for found in curve:
        numbers = f"{found.episodes:9,} {found.regret:9,.0f} ± {found.margin:<7,.0f}"
        print(f"{numbers} the worst of {found.budget} runs: {found.sequence}", flush=True)
    growth += curve
    growth.save(figure)
