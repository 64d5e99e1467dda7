"""Drive a learner, or a part of one, by hand."""

from optmdp.adversaries import make_adversary
from optmdp.episodes import Arena
from optmdp.mdp import make_mdp
from optmdp.solvers import Solvers


def arena_and_task(mdp, episodes, adversary="stationary", seed=0, solver="auto"):
    arena = Arena(make_mdp(mdp), make_adversary(adversary), episodes, seed)
    return arena, arena.task(Solvers(solver, ["logdet-step"]))
