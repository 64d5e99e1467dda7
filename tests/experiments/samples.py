"""Small inputs, and ways to compare what comes of them."""

from pathlib import Path

from optmdp.experiments import Watcher, run_experiment

SMALL = {"mdp": "random:states=3", "adversary": "stationary", "learner": "uniform", "episodes": 50}

TABLE = """idstatefrom,idaction,idstateto,probability,reward
0,0,0,1,{reward}
0,1,1,1,0
1,0,1,1,1
1,1,0,1,0
"""

# Plays at random, so that its regret depends on the seed. Its options make it misbehave.
PLUG_IN = """
import os, pathlib, signal, time
import numpy as np
from optmdp.learners import Learner, Play
from optmdp.mdp import Policy
from my_constants import TILT

class Dice(Learner):
    raises: bool = False
    dies: str = "never"
    stalls: bool = False

    def learn(self, task):
        if self.raises and not os.path.exists("mended"):
            raise ZeroDivisionError("on purpose")
        if self.dies == "always" or (self.dies == "once" and not os.path.exists("died")):
            pathlib.Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        while self.stalls and not os.path.exists("go"):
            pathlib.Path(f"stalled-{os.getpid()}").touch()
            time.sleep(0.05)
        while True:
            weights = task.rng.dirichlet(np.arange(1, task.actions + 1) ** TILT)
            yield Play(Policy.of(lambda h, phi, w=weights: np.tile(w, (len(phi), 1))), 10)
"""


def write_plug_in(folder=Path(), tilt=1):
    (folder / "my_learners.py").write_text(PLUG_IN)
    (folder / "my_constants.py").write_text(f"TILT = {tilt}\n")


def numbers(results):
    """Every point of every curve, by run."""
    return {record.key: record.result.curve.regret.tolist() for record in results}


class Counter(Watcher):
    def started(self, missing, saved):
        self.missing = len(missing)

    def finished(self, record):
        pass


def count_runs(file=None, **options):
    """How many runs had to be done, and the results."""
    counter = Counter()
    results = run_experiment(file, watcher=counter, **({} if file else SMALL) | options)
    return counter.missing, results
