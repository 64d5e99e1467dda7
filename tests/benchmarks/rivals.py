"""LSVI-UCB against rlberry's, and every learner against merely stepping Gymnasium."""

from functools import partial

import optmdp
from optmdp.comparison import record
from optmdp.learners import LEARNERS
from optmdp.mdp import make_mdp
from optmdp.solvers import solve
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.peers import Peer
from tests.benchmarks.runs import stepping

# rlberry needs an older Gymnasium than ours. Its video and statistics packages are left out.
NEEDS = "gymnasium<0.30 multimethod==1.10 adastop dill docopt matplotlib numba pandas pyyaml scipy"
RLBERRY = Peer("rlberry", (*NEEDS.split(), "tqdm"), ("rlberry==0.7.3", "rlberry-scool==0.7.3"))


def against_rlberry(spec, episodes):
    """Both refit after every episode. Ours also measures its exact regret."""
    mdp = make_mdp(spec)
    theirs = RLBERRY.call(
        "rlberry_lsvi.py",
        features=mdp.features.dense()[0],
        transitions=mdp.transition_matrix(0),
        rewards=1 - mdp.losses[0],
        horizon=mdp.horizon,
        episodes=episodes,
    )
    ours = seconds(lambda: optmdp.run(mdp, "stationary", "lsvi-ucb:growth=0", episodes=episodes))
    name = f"`lsvi-ucb`, refitting every episode, on `{spec}`, K = {episodes:,}"
    return Row(name, "rlberry's LSVI-UCB", ours, theirs, target=100)


def projection(spec):
    """One step from the middle of a run, on a model that both backends have compiled before."""
    model = record(spec, "stationary", "uob-reps", episodes=10_000, keep=3).solves[1].model
    ours, theirs = (seconds(partial(solve, model, name, "low")) for name in ("native", "clarabel"))
    return Row(f"the occupancy projection on `{spec}`", "CVXPY with Clarabel", ours, theirs)


def rows():
    yield projection("riverswim")
    horizon, episodes = 8, 100_000
    mdp = make_mdp(f"FrozenLake-v1:horizon={horizon}")
    baseline = stepping("FrozenLake-v1", horizon)
    for learner in LEARNERS:
        run = partial(optmdp.run, mdp, "switching", learner)
        run(episodes=1000)  # loads the kernels
        each = seconds(partial(run, episodes=episodes), repeats=1) / episodes
        job = f"`{learner}` on `{mdp.name}`, an episode of {episodes:,} ({1 / each:,.0f} a second)"
        yield Row(job, "stepping Gymnasium", each, baseline)
    # rlberry's time grows as (H K)^2 A, so this small MDP is the case that suits it best.
    yield against_rlberry("riverswim:states=2,horizon=2", 2000)
