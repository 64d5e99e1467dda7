"""Draw the worst regret that `attack` finds against K, for the paper's algorithms and some rivals.

python docs/studies/rates.py docs/images/rates.png
"""

import argparse
import time

import optmdp
from optmdp.attacks.growth import slope_in_words

MDP = "lock:horizon=3"
EPISODES = [1_000, 3_000, 10_000, 30_000, 100_000]
LEARNERS = ["logdet-ftrl", "exp-weights", "log-barrier", "psrl", "psrl:forget=0.01", "tracker"]
BUDGET, SEEDS = 60, 16  # the same at each K, so that the search's effort tilts no slope

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("figure", help="a .png or .pdf file")
figure = parser.parse_args().figure

growth = optmdp.Growth()
for learner in LEARNERS:
    started = time.process_time()
    curve = optmdp.attack(MDP, learner, EPISODES, budget=BUDGET, seeds=SEEDS)
    print(f"{learner}: {slope_in_words(curve)}, in {time.process_time() - started:.0f} s")
    for found in curve:
        numbers = f"{found.episodes:9,} {found.regret:9,.0f} ± {found.margin:<7,.0f}"
        print(f"{numbers} the worst of {found.budget} runs: {found.sequence}", flush=True)
    growth += curve
    growth.save(figure)
