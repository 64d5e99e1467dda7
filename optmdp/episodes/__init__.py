"""Episodes: a learner meets an MDP and an adversary, and its regret is measured."""

from optmdp.episodes.arena import Arena
from optmdp.episodes.driver import drive, start
from optmdp.episodes.loop import run
from optmdp.episodes.result import Curve, Result

__all__ = ["Arena", "Curve", "Result", "drive", "run", "start"]
