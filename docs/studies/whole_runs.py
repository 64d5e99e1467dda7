"""Whole runs of the paper's two algorithms, on each installed backend that takes their models.

python docs/studies/whole_runs.py               # 5 seeds on every backend
python docs/studies/whole_runs.py 20 scs osqp   # 20 seeds on these
"""

import sys
import time
from itertools import product

import optmdp
from optmdp.learners import make_learner
from optmdp.models import model_class
from optmdp.solvers.catalogue import survey

LEARNERS = [
    "exp-weights:policies=8",
    "exp-weights:policies=4,preset=paper,growth=1.5",
    "logdet-ftrl:tau=10",
]
MDPS = [
    "random:states=6,seed={seed}",
    "random:states=3,actions=8,dimension=3,horizon=2,seed={seed}",
    "riverswim:states=4,horizon=5",
    "lock:horizon=3,seed={seed}",
]


def pairs(learners):
    """Each learner with each backend that takes one of its models."""
    backends = [(name, backend) for name, backend in survey() if backend]
    return [
        (learner, name)
        for learner, (name, backend) in product(learners, backends)
        if any(backend.solves(model_class(model)) for model in make_learner(learner).models)
    ]


def runs(learner, solver, mdps, seeds, episodes):
    """For each run: its MDP and seed, the problems that this solver solved, and any error."""
    for mdp, seed in product(mdps, seeds):
        spec = mdp.format(seed=seed)
        try:
            result = optmdp.run(spec, "switching", learner, solver, episodes, seed=seed)
        except optmdp.SolveError as error:
            yield spec, seed, 0, str(error)
        else:
            solved = sum(row["problems"] for row in result.solved if row["solver"] == solver)
            yield spec, seed, solved, None


def main(seeds=5, *solvers):
    print("| learner | backend | finished | problems | seconds |\n|---|---|--:|--:|--:|")
    failures = []
    for learner, solver in pairs(LEARNERS):
        if solvers and solver not in solvers:
            continue
        started = time.process_time()
        done = list(runs(learner, solver, MDPS, range(int(seeds)), episodes=100))
        failed = [f"{learner} on {mdp}, seed {seed}: {why}" for mdp, seed, _, why in done if why]
        counts = f"{len(done) - len(failed)} of {len(done)} | {sum(run[2] for run in done):,}"
        seconds = time.process_time() - started
        print(f"| `{learner}` | {solver} | {counts} | {seconds:.1f} |", flush=True)
        failures += failed
    return "\n".join(failures) or 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
